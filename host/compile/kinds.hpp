#pragma once

#include <utility>
#include <vector>

#include "host/compile/levelize.hpp"

namespace dagmill {

/// The different kinds of work that a graph's groups do.
struct Kinds {
  std::vector<Kind> table;
  std::vector<std::pair<double, double>> bounds;  ///< Of each kind's clamp.
  std::vector<std::uint32_t> kind_of;             ///< By group.
};

/// Sums whose weights are a regular grid within the first `in_place_parameters` read θ in place.
/// Throws InputError if there are too many kinds.
Kinds find_kinds(const ScalarGraph& graph, const Groups& groups, std::uint32_t in_place_parameters);

/// The groups by wave, then by kind and by falling fan-in. So neighbours do the same work: the CPU
/// runs them in one loop, a GPU in one warp.
std::vector<std::uint32_t> running_order(const ScalarGraph& graph, const Groups& groups,
                                         const Waves& waves, const Kinds& kinds);

}  // namespace dagmill
