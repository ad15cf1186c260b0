#pragma once

// Computes one group or one node, of any kind.

#include "kernels/cuda/sums.cuh"

namespace dagmill::cuda {

template <Op kOp, typename Lane>
DAGMILL_OP void combine_node(const Task<Lane>& task) {
  using Rows = typename Task<Lane>::Rows;
  const std::uint32_t node = task.group.first_node;
  const std::uint32_t target = task.target(node);
  Rows result;
  combine<kOp>(
      task.group.fan_in, task.field(NodeField::bias, node),
      [&](std::uint32_t source, auto& into) {
        const Rows rows = task.lane[__ldg(task.sources() + source)];
        memcpy(into, rows.at, sizeof rows);
      },
      [&](std::uint32_t source) {
        return task.weight(task.job.weights + task.group.weights + source);
      },
      result.at);
  task.store(target, result);
}

template <typename Lane>
DAGMILL_OP void slope_node(const Task<Lane>& task) {
  typename Task<Lane>::Rows rows[3];  // The gradient, x and y.
#pragma unroll
  for (int i = 0; i < 3; ++i) rows[i] = task.lane[__ldg(task.sources() + i)];
  switch (task.kind.activation) {
#define DAGMILL_CASE(name)                                                        \
  case Activation::name:                                                          \
    _Pragma("unroll") for (int i = 0; i < Lane::Of::kRows; ++i) rows[0].at[i] =   \
        pull_back<Activation::name>(rows[0].at[i], rows[1].at[i], rows[2].at[i]); \
    break;
    DAGMILL_ACTIVATIONS(DAGMILL_CASE)
#undef DAGMILL_CASE
  }
  task.store(task.target(task.group.first_node), rows[0]);
}

/// For every op but `sum`, whose groups have one node.
template <typename Lane>
DAGMILL_OP void run_op(const Task<Lane>& task) {
#define DAGMILL_CASE(name) \
  case Op::name:           \
    return combine_node<Op::name>(task);
  switch (task.kind.op) {
    DAGMILL_OPS_BESIDE_SUM(DAGMILL_CASE)
    default:
      break;
  }
  if constexpr (Lane::Of::kForm == Form::backward) {
    switch (task.kind.op) {
      DAGMILL_BACKWARD_OPS(DAGMILL_CASE)
      default:
        slope_node(task);
    }
  }
#undef DAGMILL_CASE
}

/// Whether an epilogue is more than a clamp. A slope has none, though it names an activation.
DAGMILL_OP bool needs_finishing(const Kind& kind) {
  return kind.affine || (kind.activation != Activation::identity && kind.op != Op::slope);
}

/// Applies such an epilogue to a node's stored result. Doing that apart from the sums keeps their
/// registers few, and each activation's code in a kernel once.
template <typename Lane>
DAGMILL_OP void finish_node(const Task<Lane>& task, std::uint32_t node) {
  using T = typename Task<Lane>::T;
  auto& home = task.lane[task.target(node)];
  auto rows = home;
  if (task.kind.affine) {
    const T scale = task.field(NodeField::scale, node);
    const T shift = task.field(NodeField::shift, node);
    const T gain = task.field(NodeField::gain, node);
#pragma unroll
    for (T& x : rows.at) {
      x = clamp(affine(x, scale, shift, gain), task.bounds.at[0], task.bounds.at[1]);
    }
  }
  switch (task.kind.activation) {
#define DAGMILL_CASE(name)                                                    \
  case Activation::name:                                                      \
    _Pragma("unroll") for (T& x : rows.at) x = activate<Activation::name>(x); \
    break;
    DAGMILL_ACTIVATIONS(DAGMILL_CASE)
#undef DAGMILL_CASE
  }
  home = rows;
}

template <typename Lane>
DAGMILL_OP void run_group(const Task<Lane>& task) {
  if (task.kind.op == Op::sum) {
    sum_group(task);
  } else {
    run_op(task);
  }
  if (!needs_finishing(task.kind)) return;
#pragma unroll 1
  for (unsigned n = 0; n < task.kind.width; ++n) finish_node(task, task.group.first_node + n);
}

template <typename T>
DAGMILL_OP Group group_of(const Job<T>& job, std::uint32_t node) {
  return load_constant<Group>(job.program.groups + __ldg(job.program.group_of + node));
}

/// One node of the task's group.
template <typename Lane>
DAGMILL_OP void run_node(const Task<Lane>& task, std::uint32_t node) {
  if (task.kind.op == Op::sum) {
    sum_strided<1>(task, node);
  } else {
    run_op(task);
  }
  if (needs_finishing(task.kind)) finish_node(task, node);
}

}  // namespace dagmill::cuda
