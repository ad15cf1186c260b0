#pragma once

#include <span>
#include <vector>

#include "host/compile/scalar_graph.hpp"

namespace dagmill {

/// A node with parameters. The gradient of weight i is the sum over rows of `delta * sources[i]`,
/// and that of the bias is the sum of `delta`.
struct WeightedNode {
  Ref delta;
  RefList sources;  ///< Those that have weights.
  RefList weights;
  Ref bias;
};

struct Derivative {
  std::vector<WeightedNode> weighted_nodes;
  std::vector<Ref> input_gradients;
  Ref ones;  ///< A node that is 1 in every row.
};

/// Appends the backward pass to a graph from `make_elementary`, for the sum of
/// `seeds[i] * outputs[i]`. It is differentiated for every parameter and for `wanted_inputs`.
Derivative differentiate(ScalarGraph& graph, std::span<const Ref> seeds,
                         std::span<const Ref> wanted_inputs);

}  // namespace dagmill
