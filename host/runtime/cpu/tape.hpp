#pragma once

#include <optional>
#include <variant>

#include "host/compile/executable.hpp"
#include "host/runtime/cpu/stage_tape.hpp"

namespace dagmill {

/// What the CPU adds to an executable whose weights are bound ahead of the calls.
struct CpuTape {
  /// For wide tiles, where that is faster. Its parameters are the program's weights.
  std::optional<Program> blocked{};

  std::vector<cpu::StageTape> stages{};
  std::variant<std::vector<cpu::CutPath<float>>, std::vector<cpu::CutPath<double>>> paths{};

  /// With so many bytes for each weight.
  [[nodiscard]] std::size_t stage_bytes(std::size_t weight_bytes) const;
};

CpuTape make_cpu_tape(const Executable& executable, const Options& options);

}  // namespace dagmill
