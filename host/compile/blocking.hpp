#pragma once

#include <optional>

#include "host/compile/program.hpp"

namespace dagmill {

/// A program with the same bits in which long gathers are served by a CPU's L1 cache, or nothing if
/// it has no such gathers.
///
/// The sources of a run of ungrouped sums are taken about `block_slots` at a time. Each sum becomes
/// a chain of links, one for each block; a link's first edge reads the sum so far from its own
/// slot. So the result must run group after group, and has no waves. Its parameters are the weights
/// of `program`.
std::optional<Program> block_for_cache(const Program& program, std::uint32_t block_slots);

}  // namespace dagmill
