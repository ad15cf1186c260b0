#pragma once

#include <string>

#include "host/compile/executable.hpp"
#include "host/compile/scalar_graph.hpp"

namespace dagmill {

/// A line for each live node. `x0` is an input, `v0` a node, and `p0` a parameter: an element of θ
/// or, past its end, a uniform.
///
///     v1 = sum(p0 x0, 2 v0) + p1, scale 3, clamp [0, inf], tanh
std::string to_string(const ScalarGraph& graph);

/// The same lines wave by wave, with slots (`s0`) for values. `theta[0]` is read in place.
std::string to_string(const Program& program);

/// Its plan, or one line if it is unrolled.
std::string print_plan(const Executable& executable);
/// Its program, or the body of each stage.
std::string print_programs(const Executable& executable);

}  // namespace dagmill
