#pragma once

#include "host/compile/levelize.hpp"
#include "host/compile/program.hpp"
#include "host/compile/scalar_graph.hpp"

namespace dagmill {

struct EmitOptions {
  int group_width = kMaxWidth;
  /// Groups whose weights are evenly spaced within this many parameters read them from θ itself.
  /// That is for many checkpoints, where packing each one can cost more than evaluating it.
  std::uint32_t in_place_parameters = 0;
  ScheduleGoal goal{};
};

/// Groups and levelizes a graph, allocates its slots, and lays it out for the kernels.
/// Throws InputError if it is too large for their offsets.
Program emit(ScalarGraph graph, const EmitOptions& options = {});

}  // namespace dagmill
