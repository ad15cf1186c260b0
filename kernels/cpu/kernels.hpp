#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "dagmill/matrix.hpp"
#include "kernels/cpu/stage.hpp"
#include "kernels/patches.hpp"
#include "kernels/program.hpp"

namespace dagmill::cpu {

/// How many rows go through the graph together, by the bytes that one value takes for all of them.
inline constexpr std::size_t kNarrowTileBytes = 64;
inline constexpr std::size_t kWideTileBytes = 256;
inline constexpr std::size_t kWidestTileBytes = 512;

/// Takes rows through a job, one tile after another. `values` is scratch for one tile, aligned to
/// 64 bytes: `slot_count` slots.
template <typename T>
using Kernel = void (*)(const Job<T>& job, MatrixView<const T> inputs, MatrixView<T> outputs,
                        T* values);

template <typename T>
struct Kernels {
  Kernel<T> single_row;  ///< A slot is one value, and lanes go across nodes where they can.
  Kernel<T> narrow;
  Kernel<T> wide;
  Kernel<T> widest;
  /// Adds the products of the first `rows` rows of a finished tile to `sums`. It may read a cache
  /// line past the last slot. Its order of addition follows the width of the vectors.
  void (*add_patches)(const PatchView& patches, const T* values, std::size_t tile_rows,
                      std::size_t rows, T* sums);
  StageKernels<T> stage;
};

/// The kernels as compiled for one instruction set. All the kernels of one give the same bits.
struct InstructionSet {
  const char* name;
  Kernels<float> float32;
  Kernels<double> float64;
};

/// Those that this machine can run, the best first.
std::span<const InstructionSet> instruction_sets();

}  // namespace dagmill::cpu
