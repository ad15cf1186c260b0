#pragma once

#include <optional>
#include <vector>

#include "dagmill/options.hpp"
#include "host/compile/scalar_graph.hpp"

namespace dagmill {

/// What is differentiated, and so what follows the inputs in each row.
struct Objective {
  /// With a loss the targets follow, and without one the gradients for the outputs.
  std::optional<Loss> loss{};
  /// If the targets are one column, the label by which it names each output.
  std::vector<double> labels{};
  bool for_inputs = false;

  friend bool operator==(const Objective&, const Objective&) = default;
};

/// Where the backward pass starts.
struct Seeds {
  std::vector<Ref> gradients;  ///< One for each output.
  Ref loss;                    ///< The row's, if there is one.
};

/// Appends the objective's inputs to a graph, and a loss as nodes: a training step then needs one
/// forward pass and no kernel of its own.
Seeds add_seeds(ScalarGraph& graph, const Objective& objective);

}  // namespace dagmill
