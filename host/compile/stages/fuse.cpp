// Chooses positions and stages. Any choice of positions is right, so that part is all heuristics.

#include "host/compile/stages/fuse.hpp"

#include <algorithm>
#include <numeric>

#include "host/compile/plan.hpp"
#include "host/compile/stages/grid.hpp"
#include "host/graph/nodes.hpp"
#include "host/graph/shapes.hpp"
#include "host/graph/sliding.hpp"
#include "kernels/program.hpp"

namespace dagmill::stages {
namespace {

using Kind = TensorNode::Kind;

// A product with so many edges for a position is worth sharing among threads by its outputs. It
// gets a stage of its own, since they would each have to repeat whatever comes before it there.
constexpr double kHeavyEdges = 16384;
// So many positions keep any machine busy.
constexpr std::int64_t kManyPositions = 1024;
// With fewer positions than a vector has lanes, a body of more edges had better take other axes.
constexpr std::int64_t kFewPositions = 16;
constexpr double kLargestNarrowBody = 8192;
constexpr std::int64_t kFewestQueries = 4;

// The axes along which the first of two operands varies, and the second does not.
Shape axes_of_only(const Tensor& first, const Tensor& second) {
  const Shape own = first.without_broadcast().shape();
  const Shape other = second.without_broadcast().shape();
  Shape axes;
  for (std::int64_t axis = 0; axis + 1 < std::ssize(own); ++axis) {
    if (own[axis] > 1 && other[axis] == 1) axes.push_back(axis);
  }
  return axes;
}

bool mixes_channels(const Unit& unit) {
  return unit.tensor == nullptr ||
         (unit.tensor->kind != Kind::map &&
          (!unit.tensor->is_weighted() || unit.tensor->operands[1].extent(-1) > 1));
}

double edges_of(const Unit& unit) {
  if (unit.tensor != nullptr) return edge_count(*unit.tensor);
  double edges = 0;
  for (const Node& node : unit.scalars) edges += node.sources.size;
  return edges;
}

// How far apart two elements lie, if that is within one channel of one buffer.
std::optional<std::int64_t> distance(const Units& units, Ref from, Ref to) {
  if (from.kind() == Ref::Kind::input && to.kind() == Ref::Kind::input) {
    return std::int64_t{to.index()} - from.index();
  }
  const Unit* unit = units.producer(from);
  if (unit == nullptr || !unit->varies || !unit->holds(to)) return std::nullopt;
  const Split::Cell first = unit->cell(from);
  const Split::Cell second = unit->cell(to);
  if (first.channel != second.channel) return std::nullopt;
  return second.position - first.position;
}

// Each tap reads the whole image, so a scattered one had better be gathered only once. And a large
// kernel needs a path for each tap, unless its image is in one piece and has a border.
bool gains_from_a_copy(const Units& units, const TensorNode& node) {
  constexpr std::int64_t kFewTaps = 4;
  constexpr std::int64_t kManyTaps = 49;
  // A copy hides which taps have no edge, and weights that vary are masked by that.
  if (node.is_convolution() && units.varies(node.operands[1])) return false;
  const Sliding sliding(node);
  const std::int64_t positions = volume(sliding.positions());
  const std::vector<std::int64_t> reach = sliding.reach_of_taps();
  const std::int64_t reads = std::accumulate(reach.begin(), reach.end(), std::int64_t{0});
  if (reads < 2 * sliding.image_size() && sliding.tap_count() <= kFewTaps) return false;
  const bool is_large = sliding.tap_count() > kManyTaps && node.kind == Kind::convolution &&
                        positions >= kManyPositions;
  if (is_large && std::ranges::min(reach) < positions) return true;

  const Grid grid = grid_of_image(units, node);
  return std::ranges::any_of(grid.patterns, [&](const std::vector<Ref>& pattern) {
    std::size_t jumps = 0;
    for (std::size_t i = 1; i < pattern.size(); ++i) {
      const std::optional<std::int64_t> step = distance(units, pattern[i - 1], pattern[i]);
      if (is_large ? step != 1 : !step && grid.patterns.size() > 1) return true;
      jumps += step && *step >= 0 && *step <= 2 ? 0 : 1;
    }
    return 4 * jumps > pattern.size();
  });
}

class Fuser {
 public:
  explicit Fuser(Units& units) : units_(units) {}

  void add(Unit& unit) {
    is_arbitrary_.resize(units_.all().size());
    unit.split = choose_split(unit);
    const Traits traits = traits_of(unit);
    const std::vector<std::uint32_t> sources = stages_read_by(unit);
    unit.stage = choose_stage(unit, traits, sources);
    if (unit.stage == stages_.size()) {
      stages_.push_back(
          {.positions = unit.split.positions(), .weight_stride = traits.weight_stride});
      states_.push_back({.rank = next_rank_++, .is_heavy = traits.is_heavy});
    }
    for (const std::uint32_t source : sources) {
      if (source == unit.stage) continue;
      states_[source].is_read = true;
      if (states_[source].rank > states_[unit.stage].rank) states_[unit.stage].rank = next_rank_++;
    }
    stages_[unit.stage].units.push_back(units_.index_of(unit));
    stages_[unit.stage].edges += edges_of(unit);
  }

  std::vector<Fusion> finish() && {
    std::vector<std::uint32_t> order(stages_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](std::uint32_t stage) { return states_[stage].rank; });
    std::vector<Fusion> sorted;
    for (const std::uint32_t stage : order) {
      for (const std::uint32_t unit : stages_[stage].units) {
        units_.all()[unit].stage = static_cast<std::uint32_t>(sorted.size());
      }
      sorted.push_back(std::move(stages_[stage]));
    }
    return sorted;
  }

 private:
  struct State {
    std::uint32_t rank;  // Stages run by rising rank. One that nothing reads yet can be put off.
    bool is_heavy;
    bool is_read = false;
  };

  struct Traits {
    std::optional<std::uint32_t> weight_stride{};
    bool is_product = false;
    bool is_heavy = false;
  };

  // The positions that an operand brings along.
  struct Heritage {
    Shape axes;
    bool is_meant;       // And not merely every axis.
    std::uint32_t rank;  // Of the producer's stage.
    std::int64_t positions = 1;

    // Among like numbers of positions, only the latest stage can be joined.
    [[nodiscard]] bool beats(const Heritage& other) const {
      if (is_meant != other.is_meant) return is_meant;
      if (positions > 2 * other.positions) return true;
      return 2 * positions >= other.positions && rank > other.rank;
    }
  };

  // Of the first `rank` axes, those along which a step from the operand's middle leads to another
  // position of its producer, the longest step first.
  [[nodiscard]] std::optional<Heritage> heritage_of(const Tensor& whole, std::int64_t rank) const {
    const Tensor operand = whole.without_broadcast();
    if (operand.size() == 0) return std::nullopt;
    const Shape strides = contiguous_strides(operand.shape());
    std::int64_t middle = 0;
    for (std::int64_t axis = 0; axis < operand.rank(); ++axis) {
      middle += (operand.extent(axis) - 1) / 2 * strides[axis];
    }
    const Unit* producer = units_.producer(operand.at(middle));
    if (producer == nullptr || !producer->varies) return std::nullopt;

    Heritage heritage{.is_meant = !is_arbitrary_[units_.index_of(*producer)],
                      .rank = states_[producer->stage].rank};
    Shape steps(rank);
    for (std::int64_t axis = 0; axis < rank; ++axis) {
      if (operand.extent(axis) == 1) continue;
      const Ref next = operand.at(middle + strides[axis]);
      const Unit* other = units_.producer(next);
      if (other == nullptr || !other->varies) continue;
      steps[axis] =
          std::abs(other->cell(next).position - producer->cell(operand.at(middle)).position);
      if (steps[axis] == 0) continue;
      heritage.axes.push_back(axis);
      heritage.positions *= operand.extent(axis);
    }
    std::ranges::stable_sort(heritage.axes, std::greater(),
                             [&](std::int64_t axis) { return steps[axis]; });
    return heritage;
  }

  // A product's positions are its vectors, in the order in which they were computed.
  [[nodiscard]] Shape axes_of_vectors(const TensorNode& node) const {
    Shape axes = axes_of_only(node.operands[0], node.operands[1]);
    const auto heritage = heritage_of(node.operands[0], std::ssize(node.shape));
    return heritage && std::ranges::is_permutation(heritage->axes, axes) ? heritage->axes : axes;
  }

  Split choose_split(const Unit& unit) {
    if (unit.tensor == nullptr) return {{unit.value_count}, {}};
    const TensorNode& node = *unit.tensor;
    std::int64_t rank = std::ssize(node.shape);
    if (node.is_convolution()) return {node.shape, counting(0, rank - 1)};
    if (node.has_window())
      return {node.shape, counting(rank - std::ssize(node.window.kernel), rank)};
    if (is_product(node)) return {node.shape, axes_of_vectors(node)};

    if (node.kind == Kind::softmax || node.kind == Kind::log_softmax) --rank;
    std::optional<Heritage> best;
    for (const Tensor& operand : node.operands) {
      const std::optional<Heritage> heritage = heritage_of(operand, rank);
      if (heritage && (!best || heritage->beats(*best))) best = heritage;
    }
    // Sparse weights are only read whole.
    if (node.is_weighted() && node.operands[1].is_sparse()) {
      return {node.shape, axes_of_vectors(node)};
    }
    const bool is_inherited =
        best && (best->positions >= kFewPositions ||
                 edge_count(node) <= kLargestNarrowBody * static_cast<double>(best->positions));
    is_arbitrary_[units_.index_of(unit)] =
        !mixes_channels(unit) && !(is_inherited && best->is_meant);
    return {node.shape, is_inherited ? best->axes : counting(0, rank)};
  }

  [[nodiscard]] Traits traits_of(const Unit& unit) const {
    if (unit.tensor == nullptr) return {};
    Traits traits{.weight_stride = in_place_stride(units_, unit, stages_),
                  .is_product = is_product(*unit.tensor) || unit.tensor->is_convolution()};
    traits.is_heavy = traits.is_product && !traits.weight_stride &&
                      edges_of(unit) >= kHeavyEdges * static_cast<double>(unit.split.positions());
    return traits;
  }

  // The last to run comes first.
  [[nodiscard]] std::vector<std::uint32_t> stages_read_by(const Unit& unit) const {
    std::vector<std::uint32_t> stages;
    for (const std::uint32_t read : unit.reads) {
      if (units_.all()[read].varies) stages.push_back(units_.all()[read].stage);
    }
    std::ranges::sort(stages, std::greater(), [&](std::uint32_t i) { return states_[i].rank; });
    stages.erase(std::ranges::unique(stages).begin(), stages.end());
    return stages;
  }

  [[nodiscard]] std::uint32_t choose_stage(const Unit& unit, const Traits& traits,
                                           std::vector<std::uint32_t> candidates) const {
    const auto fresh = static_cast<std::uint32_t>(stages_.size());
    if (traits.is_heavy || (unit.tensor != nullptr && unit.tensor->has_window())) return fresh;
    const std::uint32_t latest = candidates.empty() ? 0 : states_[candidates[0]].rank;
    // Whatever has one position may share a stage, related or not.
    if (unit.split.positions() == 1 && fresh > 0) candidates.push_back(fresh - 1);
    for (const std::uint32_t stage : candidates) {
      const bool can_wait = states_[stage].rank >= latest || !states_[stage].is_read;
      if (can_wait && suits(stage, unit, traits) && reads_own_position(unit, stage)) return stage;
    }
    return fresh;
  }

  [[nodiscard]] bool suits(std::uint32_t stage, const Unit& unit, const Traits& traits) const {
    const Fusion& fusion = stages_[stage];
    if (fusion.positions != unit.split.positions()) return false;
    if (traits.is_product && traits.weight_stride != fusion.weight_stride) return false;
    return !states_[stage].is_heavy || !mixes_channels(unit) || fusion.positions >= kManyPositions;
  }

  [[nodiscard]] bool is_in(Ref ref, std::uint32_t stage) const {
    const Unit* producer = units_.producer(ref);
    return producer != nullptr && producer->varies && producer->stage == stage;
  }

  [[nodiscard]] bool reads_own_position(const Unit& unit, std::uint32_t stage) const {
    if (unit.split.positions() == 1) return true;
    return std::ranges::all_of(unit.tensor->operands, [&](const Tensor& operand) {
      bool reads_stage = false;
      units_.sample(operand, [&](Ref ref) { reads_stage = reads_stage || is_in(ref, stage); });
      if (!reads_stage) return true;
      const Shape own = operand.without_broadcast().shape();
      return unit.split.at_one_position(own) != own &&
             is_aligned(grid_of(units_, unit, operand), stage);
    });
  }

  // Whether each channel is none of the stage's, or one of its channels in its own order.
  [[nodiscard]] bool is_aligned(const Grid& grid, std::uint32_t stage) const {
    for (const std::vector<Ref>& pattern : grid.patterns) {
      if (std::ranges::none_of(pattern, [&](Ref ref) { return is_in(ref, stage); })) continue;
      if (!is_in(pattern[0], stage)) return false;
      const Unit& producer = *units_.producer(pattern[0]);
      const std::int64_t channel = producer.cell(pattern[0]).channel;
      for (std::int64_t position = 0; const Ref ref : pattern) {
        if (!producer.holds(ref)) return false;
        const Split::Cell cell = producer.cell(ref);
        if (cell.channel != channel || cell.position != position++) return false;
      }
    }
    return true;
  }

  Units& units_;
  std::vector<bool> is_arbitrary_;  // By unit.
  std::vector<Fusion> stages_;
  std::vector<State> states_;
  std::uint32_t next_rank_ = 0;
};

// Whether a pattern of one unit's values is evenly spaced in its channels and its positions.
bool is_evenly_spaced(const Unit& producer, std::span<const Ref> pattern) {
  if (!std::ranges::all_of(pattern, [&](Ref ref) { return producer.holds(ref); })) return false;
  const Split::Cell first = producer.cell(pattern[0]);
  const Split::Cell second = producer.cell(pattern[1]);
  for (std::int64_t i = 2; i < std::ssize(pattern); ++i) {
    const Split::Cell cell = producer.cell(pattern[i]);
    if (cell.channel - first.channel != i * (second.channel - first.channel) ||
        cell.position - first.position != i * (second.position - first.position)) {
      return false;
    }
  }
  return true;
}

bool is_run_of_inputs(std::span<const Ref> pattern) {
  const std::int64_t step = std::int64_t{pattern[1].bits()} - pattern[0].bits();
  for (std::int64_t i = 0; const Ref ref : pattern) {
    if (ref.kind() != Ref::Kind::input || ref != pattern[0] + step * i++) return false;
  }
  return true;
}

}  // namespace

std::uint32_t Fusion::row_lanes() const {
  const auto count = static_cast<std::uint32_t>(positions);
  return weight_stride ? (count + kFrameAlignment - 1) / kFrameAlignment * kFrameAlignment : count;
}

bool is_product(const TensorNode& node) {
  return node.kind == Kind::reduce && node.operands[1].extent(-1) > 1 &&
         !axes_of_only(node.operands[1], node.operands[0]).empty();
}

std::optional<std::uint32_t> in_place_stride(const Units& units, const Unit& unit,
                                             std::span<const Fusion> stages) {
  const TensorNode& node = *unit.tensor;
  if (!is_product(node) || unit.split.positions() < kFewestQueries ||
      units.architecture().data().functions[node.function].reduce() != Reduce::sum ||
      node.operands[1].is_sparse() || !units.varies(node.operands[1])) {
    return std::nullopt;
  }
  // Each term must be an edge of a plain sum, and so have a source that varies.
  bool is_plain = !node.operands[0].is_sparse() && !units.varies(node.operands[2]);
  units.sample(node.operands[0], [&](Ref ref) { is_plain = is_plain && units.varies(ref); });
  units.sample(node.operands[2],
               [&](Ref ref) { is_plain = is_plain && ref.kind() == Ref::Kind::constant; });
  const Tensor weights = node.operands[1].without_broadcast();
  const Shape bias = node.operands[2].without_broadcast().shape();
  // Nor may a term be left alone when a long sum becomes a tree.
  if (!is_plain || weights.extent(-1) % kMaxTerms == 1 ||
      unit.split.at_one_position(bias) != bias) {
    return std::nullopt;
  }

  std::optional<std::uint32_t> common;
  const Grid grid(units, weights, {weights.rank() - 1});
  for (const std::vector<Ref>& pattern : grid.patterns) {
    const Unit* producer = units.producer(pattern[0]);
    auto stride = static_cast<std::uint32_t>(units.architecture().input_count());
    if (producer != nullptr && producer->tensor != nullptr && producer->varies &&
        is_evenly_spaced(*producer, pattern)) {
      stride = stages[producer->stage].row_lanes();
    } else if (!is_run_of_inputs(pattern)) {
      return std::nullopt;
    }
    if (common.value_or(stride) != stride) return std::nullopt;
    common = stride;
  }
  return common;
}

std::vector<Fusion> fuse(Units& units) {
  Fuser fuser(units);
  for (Unit& unit : units.all()) {
    if (!unit.is_live || !unit.varies) continue;
    if (unit.tensor != nullptr && unit.tensor->has_window() &&
        gains_from_a_copy(units, *unit.tensor)) {
      if (Unit* copy = units.copy_image(unit)) fuser.add(*copy);
    }
    fuser.add(unit);
  }
  return std::move(fuser).finish();
}

}  // namespace dagmill::stages
