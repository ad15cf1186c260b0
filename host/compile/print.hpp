#pragma once

#include <string>

#include "host/compile/program.hpp"
#include "host/compile/scalar_graph.hpp"

namespace dagmill {

/// A line for each live node. `x0` is an input, `v0` a node, and `p0` a parameter: an element of θ
/// or, past its end, a uniform.
///
///     v1 = sum(p0 x0, 2 v0) + p1, scale 3, clamp [0, inf], tanh
std::string to_string(const ScalarGraph& graph);

/// The same lines wave by wave, with slots (`s0`) for values. `theta[0]` is read in place.
std::string to_string(const Program& program);

}  // namespace dagmill
