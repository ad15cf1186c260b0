#include <algorithm>
#include <cmath>
#include <utility>

#include "host/draw/labels.hpp"
#include "host/draw/style.hpp"
#include "host/draw/summary.hpp"
#include "host/draw/svg.hpp"

// A table with a row for each band. Lines to its left join the bands that edges join.

namespace dagmill::picture {
namespace {

constexpr double kRowHeight = 30;
constexpr double kBoxHeight = 20;
constexpr double kBarHeight = 12;
constexpr double kBarLength = 130;
constexpr double kCountWidth = 96;

double middle_of(std::size_t band) { return (static_cast<double>(band) + 0.5) * kRowHeight; }

// How far to the left the line between two bands reaches.
double bulge(std::size_t from, std::size_t to) {
  return to - from < 2 ? 0 : 18 * std::sqrt(static_cast<double>(to - from));
}

// The left edge of each column of the table.
struct Columns {
  explicit Columns(const Summary& summary) {
    std::size_t longest_name = 0;
    std::size_t longest_functions = 10;
    for (std::size_t to = 0; to < summary.bands.size(); ++to) {
      const Summary::Band& band = summary.bands[to];
      longest_name = std::max(longest_name, length_of(band.name));
      longest_functions = std::max(longest_functions, length_of(band.functions));
      for (std::size_t from = 0; from < to; ++from) {
        if (band.incoming[from] > 0) name = std::max(name, 0.75 * bulge(from, to));
      }
    }
    name_width = 7 * static_cast<double>(longest_name) + 18;
    nodes = name + name_width + kCountWidth;
    edges = nodes + kBarLength + kCountWidth;
    weight = edges + kBarLength + 20;
    functions = weight + 100;
    end = functions + 7 * static_cast<double>(longest_functions);
  }

  double name = 0;
  double name_width = 0;
  double nodes = 0;
  double edges = 0;
  double weight = 0;
  double functions = 0;
  double end = 0;
};

void paint_lines(Svg& svg, const Summary& summary, const Columns& columns, std::size_t to) {
  for (std::size_t from = 0; from < to; ++from) {
    const std::uint64_t edges = summary.bands[to].incoming[from];
    if (edges == 0) continue;
    const double x = columns.name + (from + 1 == to ? columns.name_width / 2 : 0);
    const double handle = x - bulge(from, to);
    const double top = middle_of(from);
    const double bottom = middle_of(to);
    svg.path(Path({x, top}).curve_to({handle, top}, {handle, bottom}, {x, bottom}), kNeutral,
             summary.line_width(edges),
             summary.bands[from].name + " → " + summary.bands[to].name + ": " + grouped(edges));
  }
}

void paint_row(Svg& svg, const Summary& summary, const Columns& columns, std::size_t index) {
  const Summary::Band& band = summary.bands[index];
  const double y = middle_of(index);
  const bool is_last = index + 1 == summary.bands.size();
  const std::string_view fill = is_last ? kOutputFill : kNodeFill;
  svg.box({columns.name, y - kBoxHeight / 2}, {columns.name_width, kBoxHeight},
          index == 0 ? kInputFill : fill, kFaintInk);
  svg.text({columns.name + columns.name_width / 2, y}, band.name, {kInk});

  // Returns the bar's right end.
  const auto bar = [&](double x, std::uint64_t count, std::uint64_t most, std::string_view colour) {
    if (count == 0) return x;
    const double length =
        std::max(kBarLength * static_cast<double>(count) / static_cast<double>(most), 0.5);
    svg.box({x, y - kBarHeight / 2}, {length, kBarHeight}, colour);
    return x + length;
  };
  svg.text({columns.nodes - 8, y}, grouped(band.nodes), {kInk, 12, "end"});
  bar(columns.nodes, band.nodes, summary.most_nodes, kFaintInk);
  if (index == 0 || is_last) return;

  svg.text({columns.edges - 8, y}, grouped(band.edges), {kInk, 12, "end"});
  double x = bar(columns.edges, band.positive, summary.most_edges, kPositive);
  x = bar(x, band.negative, summary.most_edges, kNegative);
  bar(x, band.edges - band.positive - band.negative, summary.most_edges, kNeutral);
  svg.text({columns.weight, y}, band.mean_size(), {kInk, 12, "start"});
  svg.text({columns.functions, y}, band.functions, {kInk, 12, "start"});
}

}  // namespace

std::string to_svg(const Summary& summary) {
  const Columns columns(summary);
  const std::size_t bands = summary.bands.size();
  Svg svg(summary.heading, {columns.end, static_cast<double>(bands) * kRowHeight});
  svg.text({columns.nodes - 8, -10}, "nodes", {kFaintInk, 11, "end"});
  svg.text({columns.edges - 8, -10}, "edges in", {kFaintInk, 11, "end"});
  svg.text({columns.weight, -10}, "mean |weight|", {kFaintInk, 11, "start"});
  svg.text({columns.functions, -10}, "functions", {kFaintInk, 11, "start"});
  for (std::size_t band = 0; band < bands; ++band) paint_lines(svg, summary, columns, band);
  for (std::size_t band = 0; band < bands; ++band) paint_row(svg, summary, columns, band);
  svg.key(kPositive, 8, "positive weights");
  svg.key(kNegative, 8, "negative weights");
  svg.key(kNeutral, 8, "other edges");
  return std::move(svg).finish();
}

}  // namespace dagmill::picture
