#pragma once

#include <optional>

#include "host/compile/scalar_graph.hpp"

namespace dagmill {

/// A graph with the same bits, for kernels that load an input just before its first reader and have
/// room for `most_values`; or nothing, if that would not pay.
///
/// The inputs are taken in blocks. Each long sum of inputs becomes a chain of links, one for each
/// block, whose first edge reads the sum so far. So a wave needs one block, while the next arrives.
std::optional<ScalarGraph> chain_sums(const ScalarGraph& graph, std::uint32_t most_values);

}  // namespace dagmill
