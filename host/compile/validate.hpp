#pragma once

// What each form promises to the passes and kernels that read it. Both functions throw Error with
// the first promise that is broken. They are for tests: the compiler does not run them.

#include "host/compile/program.hpp"
#include "host/compile/scalar_graph.hpp"

namespace dagmill {

void validate(const ScalarGraph& graph);

/// For the result of `schedule`. A blocked program has no waves, and so is not valid.
void validate(const Program& program);

}  // namespace dagmill
