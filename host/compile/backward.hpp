#pragma once

#include <vector>

#include "host/compile/patches.hpp"
#include "host/compile/seeds.hpp"

namespace dagmill {

/// How the gradients of a graph's parameters follow from its outputs.
struct Backward {
  Patches patches;
  /// The first outputs are the inputs' gradients, if they are wanted. The patches' operands follow,
  /// which keeps them in their slots.
  std::size_t input_gradient_count = 0;
  std::vector<std::uint32_t> output_of_operand;
  Ref loss;  ///< Stands for the loss in the patches, and is past every real parameter.
};

/// Turns a graph with `parameter_count` parameters into one that goes forward and then backward.
Backward append_backward(ScalarGraph& graph, const Objective& objective,
                         std::size_t parameter_count);

}  // namespace dagmill
