#pragma once

#include "dagmill/architecture.hpp"
#include "host/compile/scalar_graph.hpp"

namespace dagmill {

/// An architecture as two graphs of scalar nodes.
struct LoweredModel {
  /// What is computed for each row. Its parameters are θ, and then the outputs of `uniforms`.
  ScalarGraph rows;
  /// What depends on no input, and so is computed once for each checkpoint. Its inputs are θ, and
  /// every node is an output.
  ScalarGraph uniforms;
  std::uint32_t parameter_count = 0;  ///< The length of θ.

  /// What `rows` calls an input or a node of `uniforms`.
  [[nodiscard]] Ref as_parameter(Ref uniform) const {
    return Ref::parameter((uniform.kind() == Ref::Kind::value ? parameter_count : 0) +
                          uniform.index());
  }
};

/// Turns vector nodes and expressions into scalar nodes, keeping shared lists shared.
LoweredModel lower(const Architecture& architecture, Precision precision);

}  // namespace dagmill
