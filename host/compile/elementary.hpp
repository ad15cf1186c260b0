#pragma once

#include "host/compile/scalar_graph.hpp"

namespace dagmill {

/// The live nodes of a graph, taken apart so that each has one rule of differentiation and every
/// value that the rule needs is some node's result:
///
/// - only sums have weights, and only sums and dots have a clamp;
/// - an activation is a node of its own, with one source;
/// - there is no scale, shift or gain, and no `product`.
ScalarGraph make_elementary(ScalarGraph graph);

}  // namespace dagmill
