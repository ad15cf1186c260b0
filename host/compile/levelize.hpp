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
  std::uint32_t end = 1;  ///< One past the last wave.
};

/// Puts each group in a wave after those of its sources: few waves, but few values alive first.
Waves levelize(const ScalarGraph& graph, const Groups& groups);

}  // namespace dagmill
