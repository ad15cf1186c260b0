#pragma once

#include <optional>
#include <string>

#include "dagmill/options.hpp"
#include "host/compile/program.hpp"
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

/// A job, and what its tiles may do beyond the usual.
template <typename T>
struct CpuJob {
  Job<T> job;
  std::optional<Job<T>> blocked{};  ///< Takes its place in wide tiles.
  bool likes_widest_tiles = false;
};

/// Whether twice the usual tile is faster. Its longer runs of cache lines and fewer node visits
/// help gathers, as long as the values stay in L2; groups are at the multiply-add peak anyway.
bool gains_from_widest_tiles(const Program& program);

/// Chooses tiles for some rows of a job, and runs them on the calling thread.
template <typename T>
class CpuTiles {
 public:
  static constexpr std::size_t kNarrowRows = cpu::kNarrowTileBytes / sizeof(T);
  static constexpr std::size_t kWideRows = cpu::kWideTileBytes / sizeof(T);
  static constexpr std::size_t kWidestRows = cpu::kWidestTileBytes / sizeof(T);

  /// Throws InputError if `tuning` does not suit the CPU.
  explicit CpuTiles(const Tuning& tuning);

  /// The rows of the first tile, which is the largest.
  [[nodiscard]] std::size_t tile_rows(const CpuJob<T>& job, std::size_t rows) const;
  /// `values` holds `slot_count * tile_rows()` values, and is aligned to a cache line.
  void run(const CpuJob<T>& job, MatrixView<const T> inputs, MatrixView<T> outputs,
           T* values) const;
  [[nodiscard]] std::string describe(const CpuJob<T>& job, std::size_t rows, int threads) const;

 private:
  std::string_view instruction_set_;
  cpu::Kernels<T> kernels_;
  std::size_t forced_rows_ = 0;
};

}  // namespace dagmill
