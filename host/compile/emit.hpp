#pragma once

#include <span>

#include "host/compile/kinds.hpp"
#include "host/compile/program.hpp"
#include "host/compile/slots.hpp"

namespace dagmill {

/// What the passes have decided about a graph.
struct Schedule {
  const Groups& groups;
  const Waves& waves;
  const Kinds& kinds;
  std::span<const std::uint32_t> order;  ///< The groups, as they run.
  const Slots& slots;
};

/// Lays a graph out as flat arrays. Throws InputError if it is too large for their offsets.
Program emit(ScalarGraph graph, const Schedule& schedule);

}  // namespace dagmill
