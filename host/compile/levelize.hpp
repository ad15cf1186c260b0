#pragma once

#include <vector>

#include "host/compile/group.hpp"

namespace dagmill {

/// Numbers the inputs and then the nodes of a graph: everything that takes a slot.
inline std::uint32_t value_index(const ScalarGraph& graph, Ref ref) {
  return ref.kind() == Ref::Kind::input ? ref.index() : graph.input_count + ref.index();
}

/// When each group runs. Wave 0 stands for loading the inputs, and some waves may be empty.
struct Waves {
  std::vector<std::uint32_t> wave_of;  ///< By group.
  /// By `value_index`: the wave of its last reader, or `end` for an output.
  std::vector<std::uint32_t> last_use;
  std::uint32_t end = 1;    ///< One past the last wave.
  std::uint32_t depth = 0;  ///< The fewest waves that there could be.
};

/// What a schedule is to favour. By default that is few waves, but few values alive first.
struct ScheduleGoal {
  /// Whatever that keeps alive. On a GPU each wave costs a barrier or a launch.
  bool fewest_waves = false;
  /// If not 0, levels are cut in parts where that brings the live values within this many.
  std::uint32_t most_slots = 0;
};

/// Puts each group in a wave after those of its sources.
Waves levelize(const ScalarGraph& graph, const Groups& groups, ScheduleGoal goal = {});

}  // namespace dagmill
