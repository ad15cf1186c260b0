#pragma once

#include <optional>

#include "dagmill/options.hpp"
#include "kernels/cpu/kernels.hpp"

namespace dagmill {

/// The one that `tuning` names, or the best. Throws InputError if this machine lacks it.
const cpu::InstructionSet& instruction_set(const Tuning& tuning);

template <typename T>
const cpu::Kernels<T>& cpu_kernels(const Tuning& tuning) {
  if constexpr (std::is_same_v<T, float>) {
    return instruction_set(tuning).float32;
  } else {
    return instruction_set(tuning).float64;
  }
}

/// Chooses tiles for some rows of a job, and runs them on the calling thread.
template <typename T>
class CpuTiles {
 public:
  static constexpr std::size_t kNarrowRows = cpu::kNarrowTileBytes / sizeof(T);
  static constexpr std::size_t kWideRows = cpu::kWideTileBytes / sizeof(T);

  /// Throws InputError if `tuning` does not suit the CPU.
  explicit CpuTiles(const Tuning& tuning);

  /// The rows of the first tile, which is the largest.
  [[nodiscard]] std::size_t tile_rows(const ProgramView& program, std::size_t rows) const;
  /// `values` holds `slot_count * tile_rows()` values, and is aligned to a cache line.
  /// Wide tiles take `blocked` in place of `job`, if there is one.
  void run(const Job<T>& job, MatrixView<const T> inputs, MatrixView<T> outputs, T* values,
           const std::optional<Job<T>>& blocked = {}) const;

 private:
  cpu::Kernels<T> kernels_;
  std::size_t forced_rows_ = 0;
};

}  // namespace dagmill
