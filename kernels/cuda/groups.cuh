#pragma once

// Computes one group. All kernels share this, and so give the same bits.

#include "kernels/cuda/tile.cuh"

namespace dagmill::cuda {

/// One thread's rows of a tile: a pack of each slot. The few consecutive threads that cover a slot
/// between them compute the same group, so a warp serves one group or several.
template <Form kLaneForm, typename T, bool kShared>
struct Lane {
  static constexpr Form kForm = kLaneForm;
  static constexpr int kRows = kPackRows<T>;
  using Rows = T[kRows];
  using Slot = std::conditional_t<kShared, ShortSlot, std::uint32_t>;

  Tile<T, kShared> view;    ///< The tile, from this thread's pack on.
  const T* staged_weights;  ///< For that form.

  DAGMILL_OP static const Slot* sources(const Job<T>& job, const Group& group) {
    if constexpr (kShared) {
      return job.program.short_sources + group.sources;
    } else {
      return job.program.sources + group.sources;
    }
  }

  DAGMILL_OP void load(std::uint32_t slot, Rows& rows) const {
    const Pack<T> pack = view.pack(slot, 0);
#pragma unroll
    for (int row = 0; row < kRows; ++row) rows[row] = pack.at[row];
  }

  DAGMILL_OP void store(std::uint32_t slot, const Rows& rows, T low, T high) const {
    Pack<T> pack;
#pragma unroll
    for (int row = 0; row < kRows; ++row) pack.at[row] = clamp(rows[row], low, high);
    view.pack(slot, 0) = pack;
  }
};

/// The slots of consecutive edges, kept as the words that one load brings.
template <typename Slot>
struct EdgeSlots {
  static constexpr int kInWord = std::is_same_v<Slot, ShortSlot> ? 2 : 1;

  DAGMILL_OP std::uint32_t operator[](int edge) const {
    const std::uint32_t word = words[edge / kInWord];
    if constexpr (kInWord == 1) return word;
    return edge % 2 == 0 ? word & 0xFFFF : word >> 16;
  }

  std::uint32_t words[kEdgeAlignment / kInWord];
};

/// A group, and the bounds to apply as its results are first stored.
template <typename T>
struct Task {
  Group group;
  Kind kind;
  T low;
  T high;
};

/// The sums of kNodes nodes of a group, from `first_node` on. Each load of a source feeds them all.
///
/// Edges go four at a time: one load brings their slots, a round ahead, and with packed weights
/// kNodes more bring all their weights.
template <int kNodes, bool kPacked, typename T, typename LaneType>
DAGMILL_OP void sum_nodes(const Job<T>& job, const Task<T>& task, std::uint32_t first_node,
                          const LaneType& lane) {
  constexpr int kEdges = kEdgeAlignment;
  using Slots = EdgeSlots<typename LaneType::Slot>;
  using Weights = Array<T, kEdges * kNodes>;  // [edge][node]
  constexpr bool kStaged = LaneType::kForm == Form::staged;
  constexpr bool kWeightsAhead = kPacked && kNodes == 1 && !kStaged;

  const std::uint32_t node = task.group.first_node + first_node;
  const std::ptrdiff_t node_stride = kPacked ? 1 : task.kind.node_stride;
  const std::ptrdiff_t edge_stride = kPacked ? kNodes : task.kind.edge_stride;
  const auto* sources = lane.sources(job, task.group);
  const T* weights = kStaged ? lane.staged_weights : job.weights;
  if (!kPacked && task.kind.in_theta != 0) weights = job.theta;
  weights += task.group.weights + first_node * node_stride;

  Slots slots = load_constant<Slots>(sources);
  Weights factors;
  if constexpr (kWeightsAhead) factors = load_constant<Weights>(weights);
  std::uint32_t first_target = 0;
  if constexpr (kNodes == 1) first_target = __ldg(job.program.targets + node);

  typename LaneType::Rows sums[kNodes];
#pragma unroll
  for (int n = 0; n < kNodes; ++n) {
    const T bias = __ldg(job.field(NodeField::bias) + node + n);
#pragma unroll
    for (T& sum : sums[n]) sum = bias;
  }

  // `count` is a constant in the main loop, and the tests on it fold away.
  const auto add_edges = [&](int count) {
    if constexpr (!kPacked) {
#pragma unroll
      for (int i = 0; i < kEdges * kNodes; ++i) {
        if (i / kNodes < count) {
          factors.at[i] = __ldg(weights + i / kNodes * edge_stride + i % kNodes * node_stride);
        }
      }
    } else if constexpr (kStaged) {
      factors = *reinterpret_cast<const Weights*>(weights);
    } else if constexpr (!kWeightsAhead) {
      factors = load_constant<Weights>(weights);
    }
    typename LaneType::Rows values[kEdges];
#pragma unroll
    for (int edge = 0; edge < kEdges; ++edge) {
      if (edge < count) lane.load(slots[edge], values[edge]);
    }
#pragma unroll
    for (int edge = 0; edge < kEdges; ++edge) {
      if (edge >= count) continue;
#pragma unroll
      for (int n = 0; n < kNodes; ++n) {
#pragma unroll
        for (int row = 0; row < LaneType::kRows; ++row) {
          sums[n][row] = mul_add(factors.at[edge * kNodes + n], values[edge][row], sums[n][row]);
        }
      }
    }
  };

  int left = task.group.fan_in;
#pragma unroll(kWeightsAhead && sizeof(T) == 4 ? 2 : 1)
  for (; left >= kEdges; left -= kEdges) {
    sources += kEdges;
    const Slots next_slots = load_constant<Slots>(sources);
    Weights next_factors;
    if constexpr (kWeightsAhead) next_factors = load_constant<Weights>(weights + kEdges);
    add_edges(kEdges);
    slots = next_slots;
    if constexpr (kWeightsAhead) factors = next_factors;
    weights += kEdges * edge_stride;
  }
  if (left > 0) add_edges(left);

#pragma unroll
  for (int n = 0; n < kNodes; ++n) {
    lane.store(kNodes == 1 ? first_target : __ldg(job.program.targets + node + n), sums[n],
               task.low, task.high);
  }
}

template <typename T, typename LaneType>
DAGMILL_OP void sum_group(const Job<T>& job, const Task<T>& task, const LaneType& lane) {
  constexpr Form kForm = LaneType::kForm;
  const int width = task.kind.width;
  const bool is_packed = kForm != Form::jobs || task.kind.in_theta == 0;
  if (is_packed && width == 1) return sum_nodes<1, true>(job, task, 0, lane);
  if constexpr (kForm == Form::backward || kForm == Form::grouped || kForm == Form::staged) {
    if (width == kMaxWidth) return sum_nodes<kMaxWidth, true>(job, task, 0, lane);
    if (width == 4) return sum_nodes<4, true>(job, task, 0, lane);
    sum_nodes<2, true>(job, task, 0, lane);
  } else if (kForm == Form::jobs && width == kMaxWidth) {
    sum_nodes<kMaxWidth, false>(job, task, 0, lane);
  } else {
#pragma unroll 1
    for (int node = 0; node < width; ++node) sum_nodes<1, false>(job, task, node, lane);
  }
}

template <Op kOp, typename T, typename LaneType>
DAGMILL_OP void combine_node(const Job<T>& job, const Task<T>& task, const LaneType& lane) {
  const Group& group = task.group;
  typename LaneType::Rows result;
  combine<kOp>(
      group.fan_in, __ldg(job.field(NodeField::bias) + group.first_node),
      [&](std::uint32_t source, typename LaneType::Rows& into) {
        lane.load(__ldg(lane.sources(job, group) + source), into);
      },
      [&](std::uint32_t source) { return __ldg(job.weights + group.weights + source); }, result);
  lane.store(__ldg(job.program.targets + group.first_node), result, task.low, task.high);
}

template <typename T, typename LaneType>
DAGMILL_OP void slope_node(const Job<T>& job, const Task<T>& task, const LaneType& lane) {
  typename LaneType::Rows rows[3];  // The gradient, x and y.
#pragma unroll
  for (int i = 0; i < 3; ++i) lane.load(__ldg(lane.sources(job, task.group) + i), rows[i]);
  switch (task.kind.activation) {
#define DAGMILL_CASE(name)                                                   \
  case Activation::name:                                                     \
    _Pragma("unroll") for (int i = 0; i < LaneType::kRows; ++i) rows[0][i] = \
        pull_back<Activation::name>(rows[0][i], rows[1][i], rows[2][i]);     \
    break;
    DAGMILL_ACTIVATIONS(DAGMILL_CASE)
#undef DAGMILL_CASE
  }
  lane.store(__ldg(job.program.targets + task.group.first_node), rows[0], task.low, task.high);
}

template <typename T, typename LaneType>
DAGMILL_OP void run_backward_op(const Job<T>& job, const Task<T>& task, const LaneType& lane) {
#define DAGMILL_BRANCH(name) \
  if (task.kind.op == Op::name) return combine_node<Op::name>(job, task, lane);
  DAGMILL_BACKWARD_OPS(DAGMILL_BRANCH)
#undef DAGMILL_BRANCH
  slope_node(job, task, lane);
}

/// Applies an epilogue that is more than a clamp to a node's stored result. Doing that apart from
/// the sums keeps their registers few, and each activation's code in a kernel once.
template <typename T, typename LaneType>
DAGMILL_OP void finish_node(const Job<T>& job, const Task<T>& task, std::uint32_t node,
                            const LaneType& lane) {
  Pack<T>& home = lane.view.pack(__ldg(job.program.targets + node), 0);
  Pack<T> pack = home;
  if (task.kind.affine) {
    const T scale = __ldg(job.field(NodeField::scale) + node);
    const T shift = __ldg(job.field(NodeField::shift) + node);
    const T gain = __ldg(job.field(NodeField::gain) + node);
    const T low = job.low(task.group.kind);
    const T high = job.high(task.group.kind);
#pragma unroll
    for (T& x : pack.at) x = clamp(affine(x, scale, shift, gain), low, high);
  }
  switch (task.kind.activation) {
#define DAGMILL_CASE(name)                                                    \
  case Activation::name:                                                      \
    _Pragma("unroll") for (T& x : pack.at) x = activate<Activation::name>(x); \
    break;
    DAGMILL_ACTIVATIONS(DAGMILL_CASE)
#undef DAGMILL_CASE
  }
  home = pack;
}

template <typename T, typename LaneType>
DAGMILL_OP void run_group(const Job<T>& job, const Group group, const LaneType& lane) {
  Task<T> task{group, load_constant<Kind>(job.program.kinds + group.kind), job.low(group.kind),
               job.high(group.kind)};
  if (task.kind.affine) {
    task.low = -INFINITY;
    task.high = INFINITY;
  }
  if (task.kind.op == Op::sum) {
    sum_group(job, task, lane);
  } else {
    switch (task.kind.op) {
#define DAGMILL_CASE(name)                   \
  case Op::name:                             \
    combine_node<Op::name>(job, task, lane); \
    break;
      DAGMILL_OPS_BESIDE_SUM(DAGMILL_CASE)
#undef DAGMILL_CASE
      default:
        if constexpr (LaneType::kForm == Form::backward) return run_backward_op(job, task, lane);
    }
  }
  if (!task.kind.affine && task.kind.activation == Activation::identity) return;
#pragma unroll 1
  for (unsigned node = 0; node < task.kind.width; ++node) {
    finish_node(job, task, group.first_node + node, lane);
  }
}

/// A team's threads, divided into sets that each cover one slot.
template <Form kForm, typename T, bool kShared>
struct Crew {
  DAGMILL_OP Crew(Team team, Tile<T, kShared> tile, const T* staged_weights = nullptr)
      : tile(tile) {
    const unsigned set_size = tile.slot_bytes / kPackBytes;
    set = team.thread / set_size;
    set_count = team.size / set_size;
    lane = {{held_in_register<kShared>(tile.bytes + team.thread % set_size * kPackBytes),
             tile.slot_bytes},
            staged_weights};
  }

  /// Runs groups [first, end), which are one wave.
  DAGMILL_OP void run_wave(const Job<T>& job, std::uint32_t first, std::uint32_t end) const {
#pragma unroll 1
    for (std::uint32_t index = first + set; index < end; index += set_count) {
      run_group(job, load_constant<Group>(job.program.groups + index), lane);
    }
  }

  Tile<T, kShared> tile;
  Lane<kForm, T, kShared> lane;
  unsigned set;
  unsigned set_count;
};

}  // namespace dagmill::cuda
