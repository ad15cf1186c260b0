#pragma once

#include <cstdint>
#include <vector>

#include "host/compile/kinds.hpp"
#include "host/compile/plan.hpp"
#include "kernels/cpu/stage.hpp"

namespace dagmill::cpu {

/// Some edges of a group, or an input or an output of a body.
struct Link {
  std::uint32_t index;  ///< Of the group, the input or the output.
  std::uint32_t first_edge = 0;
  std::uint32_t edge_count = 0;
};

/// The order in which a tile does a body's work. A step's `first` and `count` are of links. To
/// compute or resume, its `path` is twice their kind, plus 1 if these links finish them.
struct StageOrder {
  std::vector<Step> steps;
  std::vector<Link> links;
  std::uint32_t part_count = 1;
};

/// Keeps what a tile works on within about `block_slots` values. A layer takes its sources a block
/// at a time, adding each block to all its sums; other nodes go depth first, in small batches.
///
/// The outputs are divided into `parts` parts, a power of two up to 32, if threads that each take
/// one would repeat little of each other's work.
StageOrder order_stage(const Stage& stage, const ScalarGraph& graph, const Groups& groups,
                       const Kinds& kinds, std::uint32_t block_slots, std::uint32_t parts);

}  // namespace dagmill::cpu
