#include "host/draw/summary.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "host/draw/labels.hpp"
#include "host/graph/message.hpp"

namespace dagmill::picture {
namespace {

constexpr std::uint32_t kMostBands = 30;

// Counts a band's nodes by function, and spells each function's label only once.
class FunctionTally {
 public:
  void add(const Survey& survey, std::uint32_t node) {
    const std::uint32_t own = survey.architecture().nodes()[node].function;
    Kind& kind = kinds_[{survey.body(node).function, own}];
    kind = {node, kind.count + 1};
  }

  [[nodiscard]] std::string most_common(const Survey& survey) const {
    constexpr std::size_t kShown = 3;
    std::map<std::string, std::uint64_t> by_label;
    for (const auto& [functions, kind] : kinds_) {
      by_label[function_label(survey, kind.example)] += kind.count;
    }
    std::vector<std::pair<std::string, std::uint64_t>> ranked(by_label.begin(), by_label.end());
    std::ranges::stable_sort(ranked, std::greater(),
                             [](const auto& entry) { return entry.second; });
    std::string text;
    for (std::size_t i = 0; i < std::min(ranked.size(), kShown); ++i) {
      text += (i == 0 ? "" : ", ") + ranked[i].first;
    }
    return ranked.size() > kShown ? concat(text, " and ", ranked.size() - kShown, " more") : text;
  }

 private:
  struct Kind {
    std::uint32_t example = 0;
    std::uint64_t count = 0;
  };
  std::map<std::pair<std::uint32_t, std::uint32_t>, Kind> kinds_;
};

}  // namespace

Summary::Summary(const Survey& survey) : heading(picture::heading(survey)) {
  const Architecture& architecture = survey.architecture();
  const std::uint32_t waves = survey.wave_count();
  const std::uint32_t span = std::max((waves + kMostBands - 1) / kMostBands, 1U);
  const auto band_of = [span](std::uint32_t wave) { return (wave + span - 1) / span; };

  bands.push_back({.name = "inputs", .nodes = architecture.input_count()});
  for (std::uint32_t first = 1; first <= waves; first += span) {
    const std::uint32_t last = std::min(first + span - 1, waves);
    bands.push_back({first == last ? "wave " + grouped(first)
                                   : "waves " + grouped(first) + "–" + grouped(last)});
  }
  bands.push_back({.name = "outputs", .nodes = architecture.output_count()});
  for (Band& band : bands) band.incoming.resize(bands.size());

  std::vector<FunctionTally> tallies(bands.size());
  for (const std::uint32_t node : survey.nodes()) {
    Band& band = bands[band_of(survey.wave(node))];
    ++band.nodes;
    tallies[band_of(survey.wave(node))].add(survey, node);
    survey.for_each_edge(survey.body(node), [&](const Edge& edge) {
      const double weight = edge.weight.value_or(0);
      ++band.edges;
      ++band.incoming[band_of(survey.wave(edge.source))];
      band.positive += weight > 0 ? 1 : 0;
      band.negative += weight < 0 ? 1 : 0;
      band.total_size += std::abs(weight);
    });
  }
  for (const Ref output : architecture.outputs()) {
    if (output.kind() != Ref::Kind::input && output.kind() != Ref::Kind::value) continue;
    ++bands.back().incoming[band_of(survey.wave(output))];
  }
  for (std::size_t i = 0; i < bands.size(); ++i) {
    bands[i].functions = tallies[i].most_common(survey);
    most_nodes = std::max(most_nodes, bands[i].nodes);
    most_edges = std::max(most_edges, bands[i].edges);
  }
}

std::string Summary::Band::mean_size() const {
  const std::uint64_t known = positive + negative;
  return known == 0 ? "" : rounded(total_size / static_cast<double>(known));
}

double Summary::line_width(std::uint64_t edges) const {
  const double share = static_cast<double>(edges) / static_cast<double>(most_edges);
  return 0.4 + 5 * std::min(share, 1.0);
}

}  // namespace dagmill::picture
