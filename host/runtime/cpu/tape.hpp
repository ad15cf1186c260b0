#pragma once

#include <optional>

#include "host/compile/program.hpp"

namespace dagmill {

/// What the CPU adds to a program whose weights are bound ahead of the calls.
struct CpuTape {
  /// For wide tiles, where that is faster. Its parameters are the program's weights.
  std::optional<Program> blocked;
};

CpuTape make_cpu_tape(const Program& program);

}  // namespace dagmill
