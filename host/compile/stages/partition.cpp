#include <algorithm>
#include <iomanip>

#include "host/compile/plan.hpp"
#include "host/compile/stages/bodies.hpp"
#include "host/graph/memory.hpp"
#include "host/graph/nodes.hpp"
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

// A few numbers can describe a huge network, so it is refused by its counts, before it is listed.
void check_size(const stages::Units& units, std::span<const stages::Fusion> fusions) {
  // While a network is compiled, each of these exists in a few forms at once.
  constexpr double kBytesOfAValue = 4 * sizeof(Node);
  constexpr double kBytesOfAPlace = 4 * sizeof(Place);
  const auto limit = [](double count, std::uint64_t most, const char* what) {
    if (count <= static_cast<double>(most)) return;
    refuse(std::fixed, std::setprecision(0), "a stage of the network has ", count, " ", what,
           ", which is too large: the limit is ", most);
  };
  double bytes = 0;
  double most_positions = 0;
  for (const stages::Fusion& fusion : fusions) {
    const auto positions = static_cast<double>(fusion.positions);
    double nodes = 0;
    double edges = 0;
    for (const std::uint32_t index : fusion.units) {
      const stages::Unit& unit = units.all()[index];
      if (unit.tensor == nullptr) continue;
      nodes += static_cast<double>(node_count(*unit.tensor)) / positions;
      edges += edge_count(*unit.tensor) / positions;
      bytes += static_cast<double>(unit.split.channels()) * kBytesOfAValue;
      if (!unit.tensor->has_window()) continue;
      const std::int64_t channels = unit.tensor->is_convolution()
                                        ? unit.tensor->operands[0].extent(1)
                                        : unit.split.channels();
      const double taps =
          static_cast<double>(channels) * static_cast<double>(volume(unit.tensor->window.kernel));
      limit(taps, limits::kTensorElements, "taps");
      bytes += taps * kBytesOfAPlace;
    }
    limit(positions, limits::kTensorElements, "positions");
    limit(nodes, limits::kUnrolledNodes, "nodes for each position");
    limit(edges, limits::kUnrolledEdges, "edges for each position");
    most_positions = std::max(most_positions, positions);
  }
  bytes += most_positions * kBytesOfAPlace;
  for (const stages::Unit& unit : units.all()) {
    if (unit.is_live && !unit.varies) bytes += unit.value_count * kBytesOfAPlace;
  }
  if (const std::string cause = memory_shortfall(bytes); !cause.empty()) {
    refuse("the network is too large: ", cause);
  }
}

}  // namespace

std::optional<Plan> partition(const Architecture& architecture, Staging staging) {
  if (architecture.tensor_nodes().empty() || staging == Staging::unrolled) return std::nullopt;
  const bool is_forced = staging == Staging::staged;
  if (!is_forced && kSmall.holds(architecture)) return std::nullopt;

  stages::Units units(architecture);
  const std::vector<stages::Fusion> fusions = stages::fuse(units);
  if (!is_forced && !gains_from_stages(units, fusions)) return std::nullopt;
  check_size(units, fusions);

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
