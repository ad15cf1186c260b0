#pragma once

// The whole contract between the compiler and the kernels: flat arrays of plain structs.
//
// A row's values live in numbered slots. Input i starts in slot i. The waves run in order, and
// within a wave no slot is both read and written, so its groups may run in any order or at once.
//
// Same bits: a sum is its bias, then one fused multiply-add for each edge, in the stored order.
// Kernels split rows and nodes, never a sum.

#include <cstddef>
#include <cstdint>

#include "dagmill/activation.hpp"

#ifdef __CUDACC__
#define DAGMILL_PORTABLE __host__ __device__ inline
#else
#define DAGMILL_PORTABLE inline
#endif

/// How a node combines its sources v[i], with weights w[i]; `sum` stands apart in every kernel.
///
///     dot                        bias + v[0] * v[1] + v[2] * v[3] + ...
///     product, max, min, maxabs  of the terms w[i] * v[i]
///     divide ... select          of v[0], v[1] and v[2], without weights
#define DAGMILL_OPS_BESIDE_SUM(X) \
  X(dot) X(product) X(max) X(min) X(maxabs) X(divide) X(power) X(less) X(equal) X(select)

/// Only gradients have these, and `slope`.
///
///     chain  a dot in which a pair that starts with 0 adds 0, even beside a NaN
///     gate   a clamp, backwards: 0 where v[1] equals w[0] or w[1], and else v[0]
#define DAGMILL_BACKWARD_OPS(X) X(chain) X(gate)

namespace dagmill {

enum class Op : std::uint8_t {
  sum,  ///< bias + w[0] * v[0] + w[1] * v[1] + ...
#define DAGMILL_ENUMERATOR(name) name,
  DAGMILL_OPS_BESIDE_SUM(DAGMILL_ENUMERATOR) DAGMILL_BACKWARD_OPS(DAGMILL_ENUMERATOR)
#undef DAGMILL_ENUMERATOR
  /// An activation, backwards: v[0] times its slope where it took v[1] to v[2]. The kind names the
  /// activation, and there is no epilogue.
  slope,
};

/// The most terms of one node. Longer reductions become trees.
inline constexpr std::uint32_t kMaxTerms = 4096;
/// The most nodes of one group.
inline constexpr int kMaxWidth = 8;
/// Each group's sources and packed weights start at a multiple of this, for vector loads.
inline constexpr std::uint32_t kEdgeAlignment = 4;
/// Kernels may read, but not use, this many entries past the end of any array of edges or nodes.
inline constexpr std::uint32_t kOverread = 64;

/// What many groups have in common. After its `op`, a node's result x goes through the epilogue
///
///     activation(clamp(gain * (scale * x + shift), low, high))
///
/// where the bounds belong to the kind and the rest to the node. ReLU is a clamp.
struct alignas(16) Kind {
  Op op = Op::sum;
  Activation activation = Activation::identity;
  std::uint8_t width = 1;  ///< Nodes in a group: 1, 2, 4 or 8. Only sums have more than 1.
  bool affine = false;     ///< Whether scale, shift and gain apply.
  /// Whether the edges' weights are read from θ itself. Either way, that of a group's node n and
  /// source e is at `Group::weights + n * node_stride + e * edge_stride`.
  std::uint32_t in_theta = 0;
  std::int32_t node_stride = 1;  ///< 1 for packed weights.
  std::int32_t edge_stride = 1;  ///< `width` for packed weights.

  friend bool operator==(const Kind&, const Kind&) = default;
};

/// Nodes that read the same sources, so that one load feeds them all.
struct alignas(16) Group {
  static constexpr int kKindBits = 18;

  std::uint32_t sources;     ///< An offset into `sources`.
  std::uint32_t weights;     ///< An offset into the weights, or into θ.
  std::uint32_t first_node;  ///< Its nodes are consecutive, and follow those of the group before.
  std::uint32_t fan_in : 32 - kKindBits;  ///< Sources; a dot has two for each term.
  std::uint32_t kind : kKindBits;
};

/// Consecutive groups of one kind and one wave, by falling fan-in.
struct Run {
  std::uint32_t first_group;
  std::uint32_t group_count;
};

/// Where a wave starts in each array. It ends where the next one starts.
struct alignas(16) Wave {
  std::uint32_t first_group;
  std::uint32_t first_node;
  std::uint32_t first_source;
  std::uint32_t first_weight;
};

/// The structure of a compiled network, in host or in device memory. On a GPU, all that the kernels
/// with values in shared memory read lies together, from `kinds` to `outputs`.
struct ProgramView {
  const Kind* kinds;
  const Group* groups;
  const Run* runs;
  const Wave* waves;                   ///< `wave_count + 1` of them.
  const std::uint32_t* sources;        ///< The slot of each source of each group.
  const std::uint16_t* short_sources;  ///< The same, on a GPU whose shared memory holds the slots.
  const std::uint32_t* targets;        ///< The slot of each node.
  const std::uint32_t* group_of;       ///< By node, on a GPU that may take nodes one at a time.
  const std::uint32_t* outputs;        ///< The slot of each output, after the last wave.
  std::uint32_t kind_count;
  std::uint32_t run_count;
  std::uint32_t wave_count;
  std::uint32_t node_count;
  std::uint32_t weight_count;
  std::uint32_t slot_count;
  std::uint32_t input_count;
  std::uint32_t output_count;
};

/// The sections at the start of a program's weights, in order: two bounds for each kind, a bias for
/// each node and, only if some kind is affine, a scale, a shift and a gain for each. The packed
/// weights of the edges follow.
enum class NodeField : std::uint8_t { bias, scale, shift, gain };

/// A program with one checkpoint's weights: all that a kernel needs, beside rows.
template <typename T>
struct Job {
  ProgramView program;
  const T* weights;
  const T* theta;  ///< Only for programs that read it in place.

  DAGMILL_PORTABLE T low(std::uint32_t kind) const { return weights[2 * kind]; }
  DAGMILL_PORTABLE T high(std::uint32_t kind) const { return weights[2 * kind + 1]; }
  /// Indexed by node.
  DAGMILL_PORTABLE const T* field(NodeField field) const {
    return weights + 2 * program.kind_count + static_cast<std::size_t>(field) * program.node_count;
  }
};

}  // namespace dagmill
