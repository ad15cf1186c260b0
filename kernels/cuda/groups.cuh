#pragma once

// Computes one group. All kernels share this, and so give the same bits.

#include "kernels/cuda/tile.cuh"

namespace dagmill::cuda {

/// One thread's rows of a tile: kPacks packs of each slot. The few consecutive threads that cover
/// a slot between them compute the same group, so a warp serves one group or several.
template <typename T, bool kShared, int kPacks>
struct Lane {
  static constexpr int kRows = kPacks * kPackRows<T>;
  using Rows = T[kRows];

  Tile<T, kShared> views[kPacks];  ///< The tile, from each of its packs on.

  DAGMILL_OP void load(std::uint32_t slot, Rows& rows) const {
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      const Pack<T> pack = views[i].pack(slot, 0);
#pragma unroll
      for (int row = 0; row < kPackRows<T>; ++row) rows[i * kPackRows<T> + row] = pack.at[row];
    }
  }

  DAGMILL_OP void store(std::uint32_t slot, const Rows& rows, T low, T high) const {
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      Pack<T> pack;
#pragma unroll
      for (int row = 0; row < kPackRows<T>; ++row)
        pack.at[row] = clamp(rows[i * kPackRows<T> + row], low, high);
      views[i].pack(slot, 0) = pack;
    }
  }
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
  using Slots = Array<std::uint32_t, kEdges>;
  using Weights = Array<T, kEdges * kNodes>;  // [edge][node]
  constexpr bool kWeightsAhead = kPacked && kNodes == 1;

  const std::uint32_t node = task.group.first_node + first_node;
  const std::ptrdiff_t node_stride = kPacked ? 1 : task.kind.node_stride;
  const std::ptrdiff_t edge_stride = kPacked ? kNodes : task.kind.edge_stride;
  const std::uint32_t* sources = job.program.sources + task.group.sources;
  const T* weights = (!kPacked && task.kind.in_theta != 0 ? job.theta : job.weights) +
                     task.group.weights + first_node * node_stride;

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
        if (i / kNodes < count)
          factors.at[i] = __ldg(weights + i / kNodes * edge_stride + i % kNodes * node_stride);
      }
    } else if constexpr (!kWeightsAhead) {
      factors = load_constant<Weights>(weights);
    }
    typename LaneType::Rows values[kEdges];
#pragma unroll
    for (int edge = 0; edge < kEdges; ++edge) {
      if (edge < count) lane.load(slots.at[edge], values[edge]);
    }
#pragma unroll
    for (int edge = 0; edge < kEdges; ++edge) {
      if (edge >= count) continue;
#pragma unroll
      for (int n = 0; n < kNodes; ++n) {
#pragma unroll
        for (int row = 0; row < LaneType::kRows; ++row)
          sums[n][row] = mul_add(factors.at[edge * kNodes + n], values[edge][row], sums[n][row]);
      }
    }
  };

  int left = task.group.fan_in;
#pragma unroll(kWeightsAhead&& LaneType::kRows == 4 ? 2 : 1)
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

template <Form kForm, typename T, typename LaneType>
DAGMILL_OP void sum_group(const Job<T>& job, const Task<T>& task, const LaneType& lane) {
  const int width = task.kind.width;
  const bool is_packed = kForm != Form::jobs || task.kind.in_theta == 0;
  if (is_packed && width == 1) return sum_nodes<1, true>(job, task, 0, lane);
  if constexpr (kForm == Form::grouped || kForm == Form::grouped2) {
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
        lane.load(__ldg(job.program.sources + group.sources + source), into);
      },
      [&](std::uint32_t source) { return __ldg(job.weights + group.weights + source); }, result);
  lane.store(__ldg(job.program.targets + group.first_node), result, task.low, task.high);
}

/// An activation backwards, a row at a time: that takes few registers, and its code stands once.
template <typename T, typename LaneType>
DAGMILL_OP void slope_node(const Job<T>& job, const Task<T>& task, const LaneType& lane) {
  constexpr unsigned kPacks = LaneType::kRows / kPackRows<T>;
  const auto slots =
      load_constant<Array<std::uint32_t, kEdgeAlignment>>(job.program.sources + task.group.sources);
  const std::uint32_t target = __ldg(job.program.targets + task.group.first_node);
#pragma unroll 1
  for (unsigned row = 0; row < LaneType::kRows; ++row) {
    const auto value = [&](std::uint32_t slot) -> T& {
      return lane.tile.pack(slot, row < kPackRows<T> ? lane.bytes[0] : lane.bytes[kPacks - 1])
          .at[row % kPackRows<T>];
    };
    T result = value(slots.at[0]);
    const T x = value(slots.at[1]);
    const T y = value(slots.at[2]);
    switch (task.kind.activation) {
#define DAGMILL_CASE(name)                              \
  case Activation::name:                                \
    result = pull_back<Activation::name>(result, x, y); \
    break;
      DAGMILL_ACTIVATIONS(DAGMILL_CASE)
#undef DAGMILL_CASE
    }
    value(target) = result;
  }
}

/// Applies an epilogue that is more than a clamp to a node's stored result. Doing that apart from
/// the sums keeps their registers few, and each activation's code in a kernel once.
template <typename T, typename LaneType>
DAGMILL_OP void finish_node(const Job<T>& job, const Task<T>& task, std::uint32_t node,
                            LaneType view) {
  Pack<T>& home = view.pack(__ldg(job.program.targets + node), 0);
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

template <Form kForm, typename T, typename LaneType>
DAGMILL_OP void run_group(const Job<T>& job, const Group group, const LaneType& lane) {
  Task<T> task{group, load_constant<Kind>(job.program.kinds + group.kind), job.low(group.kind),
               job.high(group.kind)};
  if (task.kind.affine) {
    task.low = -INFINITY;
    task.high = INFINITY;
  }
  if (task.kind.op == Op::sum) {
    sum_group<kForm>(job, task, lane);
  } else {
    switch (task.kind.op) {
#define DAGMILL_CASE(name)                   \
  case Op::name:                             \
    combine_node<Op::name>(job, task, lane); \
    break;
      DAGMILL_OPS_BESIDE_SUM(DAGMILL_CASE)
#undef DAGMILL_CASE
      case Op::slope:
        // Gradients keep their values in device memory, so the shared tile kernels do without.
        if constexpr (std::is_same_v<decltype(lane.tile), Tile<T, false>>)
          slope_node(job, task, lane);
        return;
      case Op::sum:
        break;
    }
  }
  if (!task.kind.affine && task.kind.activation == Activation::identity) return;
  constexpr unsigned kPacks = LaneType::kRows / kPackRows<T>;
#pragma unroll 1
  for (unsigned i = 0; i < task.kind.width * kPacks; ++i) {
    finish_node(job, task, group.first_node + i / kPacks,
                i % kPacks == 0 ? lane.views[0] : lane.views[kPacks - 1]);
  }
}

/// A team's threads, divided into sets that each cover one slot.
template <Form kForm, typename T, bool kShared>
struct Crew {
  static constexpr int kPacks = packs_per_thread(kForm);

  DAGMILL_OP Crew(Team team, Tile<T, kShared> tile) : tile(tile) {
    const unsigned set_size = tile.slot_bytes / (kPacks * kPackBytes);
    set = team.thread / set_size;
    set_count = team.size / set_size;
    // Neighbouring sets take the halves of their slots in opposite order, and so opposite banks.
#pragma unroll
    for (int i = 0; i < kPacks; ++i)
      lane.views[i] = {held_in_register<kShared>(tile.bytes + (team.thread + i * set_size) %
                                                                  (kPacks * set_size) * kPackBytes),
                       tile.slot_bytes};
  }

  /// Runs groups [first, end), which are one wave.
  DAGMILL_OP void run_wave(const Job<T>& job, std::uint32_t first, std::uint32_t end) const {
#pragma unroll 1
    for (std::uint32_t index = first + set; index < end; index += set_count) {
      run_group<kForm>(job, load_constant<Group>(job.program.groups + index), lane);
    }
  }

  Tile<T, kShared> tile;
  Lane<T, kShared, kPacks> lane;
  unsigned set;
  unsigned set_count;
};

}  // namespace dagmill::cuda
