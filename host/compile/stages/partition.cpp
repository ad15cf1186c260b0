#include "host/compile/plan.hpp"
#include "host/compile/stages/bodies.hpp"

namespace dagmill {
namespace {

// Up to here one program runs large batches faster, since no value leaves its tile, and it compiles
// in a few hundredths of a second.
constexpr std::uint64_t kMostUnrolledEdges = 1'000'000;
constexpr std::uint64_t kMostUnrolledValues = 50'000;
// Stages pay only if a body is used this many times on average.
constexpr double kLeastReuse = 4;

bool reuses_bodies(std::span<const stages::Fusion> fusions) {
  double edges = 0;
  double body_edges = 0;
  for (const stages::Fusion& fusion : fusions) {
    edges += fusion.edges;
    body_edges += fusion.edges / static_cast<double>(fusion.positions);
  }
  return edges >= kLeastReuse * body_edges;
}

}  // namespace

std::optional<Plan> partition(const Architecture& architecture, Staging staging) {
  if (architecture.tensor_nodes().empty() || staging == Staging::unrolled) return std::nullopt;
  const bool is_forced = staging == Staging::staged;
  const bool is_small = architecture.edge_count() <= kMostUnrolledEdges &&
                        architecture.value_count() <= kMostUnrolledValues;
  if (is_small && !is_forced) return std::nullopt;

  stages::Units units(architecture);
  const std::vector<stages::Fusion> fusions = stages::fuse(units);
  if (!is_forced && !reuses_bodies(fusions)) return std::nullopt;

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
