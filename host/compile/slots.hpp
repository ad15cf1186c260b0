#pragma once

#include <span>
#include <vector>

#include "host/compile/levelize.hpp"

namespace dagmill {

struct Slots {
  std::vector<std::uint32_t> slot_of;  ///< By `value_index`.
  std::uint32_t count = 0;
};

/// Gives each value a slot, and takes it back after the wave of its last reader, so that memory
/// follows the graph's width and not its size. `order` is the groups as they will run.
Slots allocate_slots(const ScalarGraph& graph, const Groups& groups, const Waves& waves,
                     std::span<const std::uint32_t> order);

}  // namespace dagmill
