#pragma once

// The weighted sums of one group. All kernels share this, and so give the same bits.

#include "kernels/cuda/tile.cuh"

namespace dagmill::cuda {

/// Edges are taken in rounds of this many, whose slots one load brings.
inline constexpr int kRound = kEdgeAlignment;

/// Reads weights, biases or bounds from where the form has them.
template <Form kForm, typename Record, typename T>
DAGMILL_OP Record load_weights(const T* address) {
  if constexpr (stages_weights(kForm)) {
    return *reinterpret_cast<const Record*>(address);
  } else {
    return load_constant<Record>(address);
  }
}

/// A group at work in one lane.
template <typename Lane>
struct Task {
  using TileType = typename Lane::Of;
  using T = typename TileType::T;
  using Rows = typename TileType::Rows;

  DAGMILL_OP Task(const Job<T>& job, Group group, Lane lane)
      : job(job),
        group(group),
        kind(load_constant<Kind>(job.program.kinds + group.kind)),
        bounds(load_weights<TileType::kForm, Array<T, 2>>(job.weights + 2 * group.kind)),
        lane(lane) {}

  DAGMILL_OP const typename TileType::Slot* sources() const {
    if constexpr (TileType::kShared) {
      return job.program.short_sources + group.sources;
    } else {
      return job.program.sources + group.sources;
    }
  }
  DAGMILL_OP T weight(const T* address) const { return load_weights<TileType::kForm, T>(address); }
  DAGMILL_OP T field(NodeField field, std::uint32_t node) const {
    return weight(job.field(field) + node);
  }
  DAGMILL_OP std::uint32_t target(std::uint32_t node) const {
    return __ldg(job.program.targets + node);
  }

  /// Stores a result, clamped unless its scale has yet to come.
  DAGMILL_OP void store(std::uint32_t slot, Rows rows) const {
    const T low = kind.affine ? -INFINITY : bounds.at[0];
    const T high = kind.affine ? INFINITY : bounds.at[1];
#pragma unroll
    for (T& x : rows.at) x = clamp(x, low, high);
    lane[slot] = rows;
  }

  const Job<T>& job;
  Group group;
  Kind kind;
  Array<T, 2> bounds;
  Lane lane;
};

/// The slots of a round, kept as the words that one load brings.
template <typename Slot>
struct RoundSlots {
  static constexpr int kInWord = std::is_same_v<Slot, ShortSlot> ? 2 : 1;

  DAGMILL_OP std::uint32_t operator[](int edge) const {
    const std::uint32_t word = words[edge / kInWord];
    if constexpr (kInWord == 1) return word;
    return edge % 2 == 0 ? word & 0xFFFF : word >> 16;
  }

  std::uint32_t words[kRound / kInWord];
};

// Two readers of the weights of `kNodes` nodes. For each edge of a round in turn, `take(edge)`
// gives its weights, and `drop(edge)` says that they have been used.

/// Packed weights, in the widest loads. Those in device memory come from L2, so they are loaded a
/// round ahead: into spare registers if they are few, and otherwise into those just used.
template <int kNodeCount, Form kForm, typename T>
class PackedWeights {
 public:
  static constexpr int kNodes = kNodeCount;
  static constexpr bool kAhead = !stages_weights(kForm);

  DAGMILL_OP explicit PackedWeights(const T* first) : next_(reinterpret_cast<const Part*>(first)) {
    if constexpr (kAhead) {
#pragma unroll
      for (Part& part : parts_) part = load();
    }
  }

  DAGMILL_OP const T* take(int edge) {
    Part& part = parts_[edge / kPartEdges];
    if (!kAhead && edge % kPartEdges == 0) part = load();
    if (kHasSpare && edge == 0) spare_ = load();
    return part.at + edge % kPartEdges * kNodes;
  }

  DAGMILL_OP void drop(int edge) {
    if (!kAhead || (edge + 1) % kPartEdges != 0) return;
    parts_[edge / kPartEdges] = kHasSpare ? spare_ : load();
  }

 private:
  static constexpr int kPartEdges = kNodes < kPackRows<T> ? kPackRows<T> / kNodes : 1;
  static constexpr bool kHasSpare = kAhead && kPartEdges == kRound;
  using Part = Array<T, kPartEdges * kNodes>;

  DAGMILL_OP Part load() { return load_weights<kForm, Part>(next_++); }

  const Part* next_;
  Part parts_[kRound / kPartEdges];
  Part spare_;
};

/// Weights at any strides: those of θ in place, or of one node of a wider group.
template <int kNodeCount, Form kForm, typename T>
class StridedWeights {
 public:
  static constexpr int kNodes = kNodeCount;
  static constexpr bool kAhead = false;

  DAGMILL_OP StridedWeights(const Job<T>& job, const Group& group, const Kind& kind,
                            std::uint32_t first_node)
      : next_(job.weights), node_stride_(kind.node_stride), edge_stride_(kind.edge_stride) {
    if (has_many_jobs(kForm) && !stages_weights(kForm) && kind.in_theta != 0) next_ = job.theta;
    next_ += group.weights + std::ptrdiff_t{node_stride_} * (first_node - group.first_node);
  }

  DAGMILL_OP const T* take(int /*edge*/) {
#pragma unroll
    for (int n = 0; n < kNodes; ++n) {
      edge_[n] = load_weights<kForm, T>(next_ + std::ptrdiff_t{node_stride_} * n);
    }
    next_ += edge_stride_;
    return edge_;
  }
  DAGMILL_OP void drop(int /*edge*/) {}

 private:
  const T* next_;
  std::int32_t node_stride_;
  std::int32_t edge_stride_;
  T edge_[kNodes];
};

/// The sums of `Weights::kNodes` nodes of a group, from `node` on. Each load of a source feeds them
/// all. What a round or the final store needs of the program is asked for well ahead.
template <typename Weights, typename Lane>
DAGMILL_OP void sum_nodes(const Task<Lane>& task, std::uint32_t node, Weights weights) {
  using Rows = typename Task<Lane>::Rows;
  using Slots = RoundSlots<typename Lane::Of::Slot>;
  constexpr int kNodes = Weights::kNodes;
  constexpr int kRows = Lane::Of::kRows;

  const auto* sources = task.sources();
  Slots slots = load_constant<Slots>(sources);
  const std::uint32_t first_target = task.target(node);
  Rows sums[kNodes];
#pragma unroll
  for (int n = 0; n < kNodes; ++n) {
    const auto bias = task.field(NodeField::bias, node + n);
#pragma unroll
    for (auto& sum : sums[n].at) sum = bias;
  }

  // `count` is a constant in the main loop, and the tests on it fold away.
  const auto add_edges = [&](int count) {
    Rows values[kRound];
#pragma unroll
    for (int edge = 0; edge < kRound; ++edge) {
      if (edge < count) values[edge] = task.lane[slots[edge]];
    }
#pragma unroll
    for (int edge = 0; edge < kRound; ++edge) {
      if (edge >= count) break;
      const auto* const factors = weights.take(edge);
#pragma unroll
      for (int n = 0; n < kNodes; ++n) {
#pragma unroll
        for (int row = 0; row < kRows; ++row) {
          sums[n].at[row] = mul_add(factors[n], values[edge].at[row], sums[n].at[row]);
        }
      }
      weights.drop(edge);
    }
  };

  // Unless it sees two rounds at once, the assembler moves all their loads to the loop's end.
  int left = task.group.fan_in;
#pragma unroll(kNodes == 1 || (kRows == 4 && Weights::kAhead) ? 2 : 1)
  for (; left >= kRound; left -= kRound) {
    sources += kRound;
    const Slots next_slots = load_constant<Slots>(sources);
    add_edges(kRound);
    slots = next_slots;
  }
  if (left > 0) add_edges(left);

  // The first target has brought its neighbours into L1.
#pragma unroll
  for (int n = 0; n < kNodes; ++n)
    task.store(n == 0 ? first_target : task.target(node + n), sums[n]);
}

template <int kNodes, typename Lane>
DAGMILL_OP void sum_packed(const Task<Lane>& task) {
  using Weights = PackedWeights<kNodes, Lane::Of::kForm, typename Lane::Of::T>;
  sum_nodes(task, task.group.first_node, Weights(task.job.weights + task.group.weights));
}

template <int kNodes, typename Lane>
DAGMILL_OP void sum_strided(const Task<Lane>& task, std::uint32_t node) {
  using Weights = StridedWeights<kNodes, Lane::Of::kForm, typename Lane::Of::T>;
  sum_nodes(task, node, Weights(task.job, task.group, task.kind, node));
}

/// Each form has the loops that it has registers for, and takes other groups a node at a time.
template <typename Lane>
DAGMILL_OP void sum_group(const Task<Lane>& task) {
  constexpr Form kForm = Lane::Of::kForm;
  constexpr bool kMayBeInTheta = has_many_jobs(kForm) && !stages_weights(kForm);
  const int width = task.kind.width;
  if (width == 1 && !(kMayBeInTheta && task.kind.in_theta != 0)) return sum_packed<1>(task);
  if constexpr (has_register_groups(kForm) && !kMayBeInTheta) {
    if (width == kMaxWidth) return sum_packed<kMaxWidth>(task);
    return width == 4 ? sum_packed<4>(task) : sum_packed<2>(task);
  } else if (has_register_groups(kForm) && width == kMaxWidth) {
    sum_strided<kMaxWidth>(task, task.group.first_node);
  } else {
#pragma unroll 1
    for (int n = 0; n < width; ++n) sum_strided<1>(task, task.group.first_node + n);
  }
}

}  // namespace dagmill::cuda
