#pragma once

// Orders a program for registers. Nodes of one wave are taken a block at a time: their sums stay in
// registers, and each source that any of them reads is fetched once for them all.

#include <vector>

#include "host/codegen/routine.hpp"
#include "host/compile/program.hpp"

namespace dagmill::codegen {

/// The whole program, from a row's inputs to its outputs, with no value in memory.
Routine order_whole(const Program& program);

/// How a routine that works on slots is to use its registers.
struct RegisterBudget {
  std::uint32_t sums;         ///< At least `kMaxWidth`.
  std::uint32_t loads_ahead;  ///< Of their first use.
};

/// One wave, as routines from slots to slots that may run in any order or at once.
std::vector<Routine> order_wave(const Program& program, std::uint32_t wave, RegisterBudget budget);

/// How many slots all those routines would load between them, if each block loads a source once.
std::size_t count_loads(const Program& program, RegisterBudget budget);

}  // namespace dagmill::codegen
