#include "host/draw/diagram.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "host/draw/labels.hpp"
#include "host/draw/style.hpp"

namespace dagmill::picture {

Diagram::Diagram(const Survey& survey)
    : heading(picture::heading(survey)), column_count(survey.wave_count() + 2) {
  constexpr std::size_t kNameLength = 24;
  const Architecture& architecture = survey.architecture();
  std::unordered_map<std::uint32_t, std::uint32_t> node_boxes;
  const auto link_to_last_box = [&](const Edge& edge) {
    Link link{edge.source.index(), static_cast<std::uint32_t>(boxes.size() - 1), edge.weight};
    if (edge.source.kind() == Ref::Kind::value) {
      const Node& source = architecture.nodes()[survey.node_of(edge.source)];
      link.from = node_boxes.at(survey.node_of(edge.source));
      if (architecture.function(source).result_count() > 1) {
        link.label = "[" + std::to_string(edge.source.index() - source.first_value) + "]";
      }
    }
    const double size = std::abs(edge.weight.value_or(0));
    if (std::isfinite(size)) largest_weight = std::max(largest_weight, size);
    links.push_back(std::move(link));
  };

  for (std::uint32_t input = 0; input < architecture.input_count(); ++input) {
    boxes.push_back({0, kInputFill, input_name(architecture, input)});
  }
  const std::vector<std::string>& names = architecture.description().node_names;
  for (const std::uint32_t node : survey.nodes()) {
    node_boxes[node] = static_cast<std::uint32_t>(boxes.size());
    boxes.push_back({survey.wave(node), kNodeFill, function_label(survey, node),
                     names.empty() ? "" : shortened(names[node], kNameLength),
                     function_detail(survey, node)});
    survey.for_each_edge(survey.body(node), link_to_last_box);
  }
  for (std::uint32_t output = 0; output < architecture.output_count(); ++output) {
    boxes.push_back({column_count - 1, kOutputFill, output_name(architecture, output)});
    const Ref source = architecture.outputs()[output];
    if (source.kind() == Ref::Kind::input || source.kind() == Ref::Kind::value) {
      link_to_last_box({source});
    } else if (const std::optional<double> number = survey.number(source)) {
      boxes.back().label += " = " + rounded(*number);
    }
  }
}

double Diagram::line_width(std::optional<double> weight) const {
  constexpr double kFewLinks = 100;
  if (!weight || std::isnan(*weight) || largest_weight == 0) return 1;
  const double crowding = std::sqrt(std::max(static_cast<double>(links.size()) / kFewLinks, 1.0));
  return (0.5 + 3 * std::min(std::abs(*weight) / largest_weight, 1.0)) / crowding;
}

}  // namespace dagmill::picture
