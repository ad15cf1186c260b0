#include "host/compile/plan.hpp"
#include "host/compile/stages/bodies.hpp"
#include "host/graph/shapes.hpp"

namespace dagmill {
namespace {

// Below the first pair a network is always unrolled, and past the second it would take tenths of a
// second to compile that way, and leave most of the machine idle for one row.
struct Size {
  std::uint64_t edges;
  std::uint64_t values;

  [[nodiscard]] bool holds(const Architecture& architecture) const {
    return architecture.edge_count() <= edges && architecture.value_count() <= values;
  }
};
constexpr Size kSmall = {500'000, 30'000};
constexpr Size kMiddling = {8'000'000, 400'000};

// The numbers that a stage brings in and takes out for one row, by its first unit.
double transfers_of(const stages::Units& units, const stages::Fusion& fusion) {
  const stages::Unit& unit = units.all()[fusion.units[0]];
  if (unit.tensor == nullptr || unit.tensor->operands.empty()) return 2.0 * unit.value_count;
  const Tensor& sources = unit.tensor->operands[0];
  if (!unit.tensor->is_convolution()) return static_cast<double>(sources.size() + unit.value_count);
  return static_cast<double>(fusion.positions) * static_cast<double>(sources.extent(1)) *
             static_cast<double>(volume(unit.tensor->window.kernel)) +
         unit.value_count;
}

// Stages pay only if bodies are used several times. A middling network also must not lose speed on
// large batches, where unrolled no value leaves its tile, but attention has no groups.
bool gains_from_stages(const stages::Units& units, std::span<const stages::Fusion> fusions) {
  constexpr double kLeastReuse = 4;
  // In edges of a dense layer.
  constexpr double kTransferCost = 6;
  constexpr double kUnrolledAttentionCost = 3;
  double edges = 0;
  double body_edges = 0;
  double gain = 0;
  for (const stages::Fusion& fusion : fusions) {
    edges += fusion.edges;
    body_edges += fusion.edges / static_cast<double>(fusion.positions);
    gain -= kTransferCost * transfers_of(units, fusion);
    const double lanes = fusion.row_lanes() / static_cast<double>(fusion.positions);
    if (fusion.weight_stride) gain += (kUnrolledAttentionCost - lanes) * fusion.edges;
  }
  return edges >= kLeastReuse * body_edges &&
         (!kMiddling.holds(units.architecture()) || gain > -0.03 * edges);
}

}  // namespace

std::optional<Plan> partition(const Architecture& architecture, Staging staging) {
  if (architecture.tensor_nodes().empty() || staging == Staging::unrolled) return std::nullopt;
  const bool is_forced = staging == Staging::staged;
  if (!is_forced && kSmall.holds(architecture)) return std::nullopt;

  stages::Units units(architecture);
  const std::vector<stages::Fusion> fusions = stages::fuse(units);
  if (!is_forced && !gains_from_stages(units, fusions)) return std::nullopt;

  Plan plan;
  stages::Frame frame(units, fusions, plan);
  stages::Paths paths(plan);
  for (std::uint32_t index = 0; index < fusions.size(); ++index) {
    plan.stages.push_back(stages::make_stage(units, fusions, index, frame, paths));
  }
  plan.outputs.reserve(architecture.output_count());
  for (const Ref output : architecture.outputs()) plan.outputs.push_back(frame.place(output));
  plan.derived = stages::make_derived(units, frame);
  return plan;
}

}  // namespace dagmill
