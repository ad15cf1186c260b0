#include "host/draw/diagram.hpp"
#include "host/draw/labels.hpp"
#include "host/draw/style.hpp"
#include "host/draw/summary.hpp"
#include "host/graph/message.hpp"

namespace dagmill::picture {
namespace {

// Graphviz expands backslash escapes and HTML entities even inside quotes.
std::string quote(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\' || c == '\n') result += '\\';
    result += c == '\n' ? 'n' : c;
    if (c == '&') result += "amp;";
  }
  return result + "\"";
}

std::string opening(std::string_view heading, std::string_view direction) {
  return concat("digraph {\n  graph [rankdir=", direction,
                ", ranksep=0.6, nodesep=0.15, fontname=Helvetica, labelloc=t, label=",
                quote(heading), "];\n  node [shape=box, style=\"rounded,filled\", height=0.3, ",
                "fontname=Helvetica, fontsize=11, color=", quote(kFaintInk),
                "];\n  edge [arrowsize=0.5, fontname=Helvetica, fontsize=9];\n");
}

std::string box(std::size_t id, std::string_view label, std::string_view fill) {
  return concat("n", id, " [label=", quote(label), ", fillcolor=", quote(fill), "];\n");
}

// `columns` is how far the arrow leads, which keeps each box in its wave.
std::string arrow(std::size_t from, std::size_t to, std::size_t columns, std::string_view colour,
                  double width, std::string_view label) {
  return concat("  n", from, " -> n", to, " [minlen=", columns, ", color=", quote(colour),
                ", penwidth=", rounded(width), label.empty() ? "" : ", label=" + quote(label),
                "];\n");
}

}  // namespace

std::string to_dot(const Diagram& diagram) {
  std::vector<std::string> columns(diagram.column_count);
  for (std::size_t i = 0; i < diagram.boxes.size(); ++i) {
    const Diagram::Box& item = diagram.boxes[i];
    const std::string label = item.name.empty() ? item.label : item.label + "\n" + item.name;
    columns[item.column] += "    " + box(i, label, item.fill);
  }
  std::string dot = opening(diagram.heading, "LR");
  for (const std::string& column : columns) dot += "  {\n    rank=same;\n" + column + "  }\n";
  for (const auto& [from, to, weight, label] : diagram.links) {
    dot += arrow(from, to, diagram.boxes[to].column - diagram.boxes[from].column,
                 edge_colour(weight), diagram.line_width(weight), label);
  }
  return dot + "}\n";
}

std::string to_dot(const Summary& summary) {
  std::string dot = opening(summary.heading, "TB");
  for (std::size_t to = 0; to < summary.bands.size(); ++to) {
    const Summary::Band& band = summary.bands[to];
    if (to == 0 || to + 1 == summary.bands.size()) {
      dot += "  " +
             box(to, band.name + ": " + grouped(band.nodes), to == 0 ? kInputFill : kOutputFill);
    } else {
      std::string label = band.name + ": " + counted(band.nodes, "node") + "\n" + band.functions;
      if (const std::string mean = band.mean_size(); !mean.empty()) {
        label += concat("\n", grouped(band.positive), " positive and ", grouped(band.negative),
                        " negative weights, mean size ", mean);
      }
      dot += "  " + box(to, label, kNodeFill);
    }
    for (std::size_t from = 0; from < to; ++from) {
      const std::uint64_t edges = band.incoming[from];
      if (edges == 0) continue;
      dot += arrow(from, to, to - from, kNeutral, summary.line_width(edges), " " + grouped(edges));
    }
  }
  return dot + "}\n";
}

}  // namespace dagmill::picture
