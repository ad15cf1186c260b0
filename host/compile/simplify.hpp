#pragma once

#include <vector>

#include "host/compile/scalar_graph.hpp"

namespace dagmill {

/// Marks the nodes that reach no output as dead. Returns how many readers each node has, outputs
/// included, counting no further than 2.
std::vector<std::uint8_t> drop_dead_nodes(ScalarGraph& graph);

/// Drops dead nodes, and fuses a node that only scales, shifts, clamps or activates its one source
/// into that source's epilogue. It never reads θ, and never reorders arithmetic.
ScalarGraph simplify(ScalarGraph graph);

/// Renumbers the inputs to leave out those that nothing reads. Returns the old index of each.
std::vector<std::uint32_t> drop_unused_inputs(ScalarGraph& graph);

}  // namespace dagmill
