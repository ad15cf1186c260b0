#include "host/cli/layer_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "host/cli/terminal.hpp"

namespace dagmill::cli {
namespace {

constexpr std::size_t kMostRows = 120;

// The words of `LayerSummary::runs`, and what they mean.
constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kWays = {{
    {"edge by edge", "each output reads only the inputs that it has an edge from"},
    {"in groups", "several outputs share each input that is read, so an edge costs less"},
    {"row by row", "its weights are the row's own values, such as attention's keys"},
}};

std::vector<bool> costliest(const std::vector<double>& costs) {
  std::vector<std::size_t> order(costs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) { return costs[i]; });
  std::vector<bool> is_shown(costs.size());
  for (std::size_t i = 0; i < std::min(order.size(), kMostRows); ++i) is_shown[order[i]] = true;
  return is_shown;
}

std::string name_of(const LayerSummary& layer) { return layer.name.empty() ? "-" : layer.name; }

std::string name_of_rest(std::size_t layers) {
  return fmt::format("({} more)", format_count(layers - kMostRows));
}

std::string density_of(const LayerSummary& layer) {
  return layer.density ? fmt::format("{:.1f}%", 100 * *layer.density) : "-";
}

std::string outputs_of(const LayerSummary& layer) {
  if (layer.outputs == 0) return "-";
  return format_count(layer.outputs) +
         (layer.positions == 1 ? "" : " x " + format_count(layer.positions));
}

}  // namespace

std::string layer_table(std::span<const LayerSummary> layers) {
  std::vector<double> edges;
  for (const LayerSummary& layer : layers) edges.push_back(static_cast<double>(layer.edges_kept));
  const std::vector<bool> is_shown = costliest(edges);
  const bool keeps_zeros = std::ranges::any_of(layers, &LayerSummary::zeros_kept);

  std::vector<std::vector<std::string>> rows = {{"layer", "kind", "weights", "outputs", "density",
                                                 "edges kept", "runs",
                                                 keeps_zeros ? "why zeros were kept" : ""}};
  std::uint64_t other_edges = 0;
  for (std::size_t index = 0; const LayerSummary& layer : layers) {
    if (!is_shown[index++]) {
      other_edges += layer.edges_kept;
      continue;
    }
    rows.push_back({name_of(layer), layer.kind, layer.shape.empty() ? "-" : to_string(layer.shape),
                    outputs_of(layer), density_of(layer), format_count(layer.edges_kept),
                    layer.runs, layer.why_zeros_kept});
  }
  std::string notes;
  for (const auto& [way, meaning] : kWays) {
    const auto is_named = [&](const LayerSummary& layer) { return layer.runs.ends_with(way); };
    if (std::ranges::any_of(layers, is_named)) notes += fmt::format("{}: {}\n", way, meaning);
  }
  if (layers.size() > kMostRows) {
    rows.push_back({name_of_rest(layers.size()), "", "", "", "", format_count(other_edges)});
    notes += "These layers have the most edges; --json lists all.\n";
  }
  return table(rows, 3, 2) + (notes.empty() ? "" : "\n" + notes);
}

std::string profile_table(std::span<const LayerSummary> layers,
                          const std::vector<std::string>& batches,
                          const std::vector<std::vector<double>>& seconds) {
  const std::vector<bool> is_shown = costliest(seconds.back());
  std::vector<std::vector<std::string>> rows = {{"stage", "kind", "runs", "density", "edges kept"}};
  for (std::size_t index = 0; const LayerSummary& layer : layers) {
    if (!is_shown[index++]) continue;
    rows.push_back({name_of(layer), layer.kind, layer.runs, density_of(layer),
                    format_count(layer.edges_kept)});
  }
  if (layers.size() > kMostRows) rows.push_back({name_of_rest(layers.size()), "", "", "", ""});

  for (std::size_t batch = 0; batch < batches.size(); ++batch) {
    const std::vector<double>& times = seconds[batch];
    const double total = std::accumulate(times.begin(), times.end(), 0.0);
    auto row = rows.begin();
    row->insert(row->end(), {batches[batch], "share"});
    const auto add = [&](double time) {
      ++row;
      row->insert(row->end(), {format_seconds(time), fmt::format("{:.1f}%", 100 * time / total)});
    };
    double rest = 0;
    for (std::size_t stage = 0; stage < layers.size(); ++stage) {
      if (is_shown[stage]) {
        add(times[stage]);
      } else {
        rest += times[stage];
      }
    }
    if (layers.size() > kMostRows) add(rest);
  }
  return table(rows, 3);
}

}  // namespace dagmill::cli
