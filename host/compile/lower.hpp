#pragma once

#include "dagmill/architecture.hpp"
#include "host/compile/scalar_graph.hpp"
#include "host/compile/specialize.hpp"

namespace dagmill {

/// An architecture as two graphs of scalar nodes.
struct LoweredModel {
  /// What is computed for each row. Its parameters are θ, and then the outputs of `uniforms`.
  ScalarGraph rows;
  /// What depends on no input, and so is computed once for each checkpoint. Its inputs are θ, and
  /// every node is an output.
  ScalarGraph uniforms;
  std::uint32_t parameter_count = 0;  ///< The length of θ.
  Assumptions assumptions;            ///< The elements of masks that have been applied.
  std::vector<Ref> values;            ///< What `rows` calls each value of the architecture.

  /// What `rows` calls an input or a node of `uniforms`.
  [[nodiscard]] Ref as_parameter(Ref uniform) const {
    return Ref::parameter((uniform.kind() == Ref::Kind::value ? parameter_count : 0) +
                          uniform.index());
  }
};

/// What `lower` may take for granted about θ.
struct Known {
  /// Its values, or none. With them, a weight times a fixed 0 or 1 costs no uniform.
  std::span<const double> theta{};
  /// Whether it is short: the parameters that it leaves out become constants.
  bool is_short = false;
};

/// Turns vector nodes and expressions into scalar nodes, keeping shared lists shared.
LoweredModel lower(const Architecture& network, Precision precision, Known known = {});

/// For each element of θ, whether it is trainable. `frozen` has an entry for each parameter, or
/// none.
std::vector<bool> trainable_elements(const Architecture& architecture,
                                     const std::vector<bool>& frozen = {});

}  // namespace dagmill
