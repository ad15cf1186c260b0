// The reduction over rows that gives the weights their gradients.

#include <algorithm>

#include "kernels/cuda/learning.hpp"
#include "kernels/cuda/tile.cuh"

namespace dagmill::cuda {
namespace {

constexpr unsigned kWholeWarp = 0xFFFFFFFF;
// A square takes 168 registers in float32, and all that there are in float64.
template <typename T, bool kSquares>
constexpr unsigned kBlockWarps = kSquares && sizeof(T) == 4 ? 12 : 8;

struct PatchArguments {
  PatchView patches;
  Slice slice;
  Totals totals;
};

// Some rows of the slice, and where their sums go.
struct Chunk {
  std::uint32_t first_row;
  std::uint32_t end_row;
  double* totals;
  bool is_first;
};

// Adds one use of a patch, or of a square with a side of 2, over this lane's rows of a chunk.
//
// With kGuarded, rows past the end are left out and a zero delta silences any value.
template <int kSide, bool kDense, bool kGuarded, typename T>
DAGMILL_OP void add_use(const Slice& slice, Chunk chunk, const std::uint32_t* use,
                        std::uint32_t patch_stride, T (&sums)[kSide * kSide][kPatchSums]) {
  using Slots = Array<std::uint32_t, kStripSources>;
  constexpr int kLists = kDense ? kSide : kPatchStrips;
  Slots deltas[kSide];
  Slots sources[kLists];
#pragma unroll
  for (int i = 0; i < kSide; ++i) deltas[i] = load_constant<Slots>(use + i * kSide * patch_stride);
#pragma unroll
  for (int j = 0; j < kLists; ++j) {
    sources[j] =
        load_constant<Slots>(use + kPatchStrips + j * (kDense ? patch_stride : kStripSources));
  }

#pragma unroll 1
  for (std::uint32_t row = chunk.first_row + threadIdx.x % kWarp * kPackRows<T>;
       row < chunk.end_row; row += kWarp * kPackRows<T>) {
    const std::uint32_t byte = row * sizeof(T);
    unsigned char* const pack = held_in_register<false>(
        slice.values + (byte >> (__ffs(slice.slot_bytes) - 1)) * slice.tile_bytes +
        (byte & (slice.slot_bytes - 1)));
    const auto load = [&](std::uint32_t slot) {
      return load_constant<Pack<T>>(pack + std::size_t{slot} * slice.slot_bytes);
    };
    Pack<T> values[kSide * kStripSources];
#pragma unroll
    for (unsigned strip = 0; strip < kSide * kPatchStrips; ++strip) {
      if (!kDense || strip == 0) {
#pragma unroll
        for (unsigned i = 0; i < kSide * kStripSources; ++i) {
          values[i] = load(sources[strip + i / kStripSources].at[i % kStripSources]);
        }
      }
      const Pack<T> delta = load(deltas[strip / kPatchStrips].at[strip % kPatchStrips]);
#pragma unroll
      for (unsigned k = 0; k < kPackRows<T>; ++k) {
#pragma unroll
        for (unsigned i = 0; i < kSide * kStripSources; ++i) {
          T& sum = sums[strip / kPatchStrips * kSide + i / kStripSources]
                       [strip % kPatchStrips * kStripSources + i % kStripSources];
          sum = kGuarded ? chain(row + k < chunk.end_row ? delta.at[k] : T{0}, values[i].at[k], sum)
                         : mul_add(delta.at[k], values[i].at[k], sum);
        }
      }
    }
  }
}

// Returns the warp's total of sum `lane % 16`. In each round a lane hands half of its sums to its
// partner and adds the other half, so sixteen totals take sixteen shuffles.
template <unsigned kHalf = kPatchSums / 2, typename T>
DAGMILL_OP T add_lanes(T (&sums)[kPatchSums], unsigned lane) {
  const bool keeps_upper = (lane & kHalf) != 0;
#pragma unroll
  for (unsigned i = 0; i < kHalf; ++i) {
    const T kept = select(keeps_upper, sums[i + kHalf], sums[i]);
    const T given = select(keeps_upper, sums[i], sums[i + kHalf]);
    sums[i] = kept + __shfl_xor_sync(kWholeWarp, given, kHalf);
  }
  if constexpr (kHalf > 1) {
    return add_lanes<kHalf / 2>(sums, lane);
  } else {
    return sums[0] + __shfl_xor_sync(kWholeWarp, sums[0], kPatchSums);
  }
}

// Adds a chunk to the totals of a patch or a square. Without kGuarded it needs whole packs of rows,
// and adds nothing and returns false where it met a NaN.
template <int kSide, bool kDense, bool kGuarded, typename T>
DAGMILL_OP bool add_chunk(const PatchArguments& arguments, std::uint32_t patch, Chunk chunk) {
  const PatchView& patches = arguments.patches;
  const unsigned lane = threadIdx.x % kWarp;
  const std::uint32_t first = __ldg(patches.starts + patch);
  const std::uint32_t size = __ldg(patches.starts + patch + 1) - first;
  T sums[kSide * kSide][kPatchSums] = {};
  for (std::uint32_t use = first; use < first + size; use += kPatchOperands<kDense>) {
    add_use<kSide, kDense, kGuarded>(arguments.slice, chunk, patches.operands + use, size, sums);
  }

  T results[kSide * kSide];
  bool has_nan = false;
#pragma unroll
  for (int i = 0; i < kSide * kSide; ++i) {
    results[i] = add_lanes(sums[i], lane);
    has_nan |= is_nan(results[i]);
  }
  if (!kGuarded && __any_sync(kWholeWarp, has_nan)) return false;
  if (lane >= kPatchSums) return true;
#pragma unroll
  for (int i = 0; i < kSide * kSide; ++i) {
    double& total = chunk.totals[(std::size_t{patch} + i) * kPatchSums + lane];
    total = chunk.is_first ? results[i] : total + results[i];
  }
  return true;
}

template <int kSide, bool kDense, typename T>
DAGMILL_OP void add_part(const PatchArguments& arguments, std::uint32_t patch) {
  const Slice& slice = arguments.slice;
  const Totals& totals = arguments.totals;
  for (std::uint32_t row = blockIdx.y * totals.chunk_rows; row < slice.rows;
       row += totals.parts * totals.chunk_rows) {
    const std::size_t index = (slice.first_row + row) / totals.chunk_rows;
    const Chunk chunk{row, min(row + totals.chunk_rows, slice.rows),
                      totals.sums + index % totals.parts * totals.sum_count, index < totals.parts};
    if (chunk.end_row % kPackRows<T> == 0 &&
        add_chunk<kSide, kDense, false, T>(arguments, patch, chunk)) {
      continue;
    }
#pragma unroll 1
    for (int i = 0; i < kSide * kSide; ++i)
      add_chunk<1, kDense, true, T>(arguments, patch + i, chunk);
  }
}

// A warp takes one patch, or one square, through the chunks of one part, with its lanes across
// packs of rows.
//
// Layout    a block row for each part. A block's patches are neighbours, and share deltas in L1.
// Sync      none: each total has one writer and no atomics, so the order of addition is fixed.
template <typename T, bool kSquares>
__global__ void __launch_bounds__((kBlockWarps<T, kSquares> * kWarp), kSquares ? 1 : 2)
    patch_kernel(const __grid_constant__ PatchArguments arguments) {
  constexpr std::uint32_t kSquare = kSquareSide * kSquareSide;
  const PatchView& patches = arguments.patches;
  const unsigned warp = blockIdx.x * kBlockWarps<T, kSquares> + threadIdx.x / kWarp;
  if constexpr (kSquares) {
    if (warp < patches.square_count) add_part<kSquareSide, true, T>(arguments, kSquare * warp);
  } else if (const unsigned patch = kSquare * patches.square_count + warp;
             patch < patches.dense_count) {
    add_part<1, true, T>(arguments, patch);
  } else if (patch < patches.count) {
    add_part<1, false, T>(arguments, patch);
  }
}

}  // namespace

template <typename T>
cudaError_t add_patches(PatchView patches, Slice slice, Totals totals, cudaStream_t stream) {
  const PatchArguments arguments{patches, slice, totals};
  const unsigned parts =
      std::min(totals.parts, (slice.rows + totals.chunk_rows - 1) / totals.chunk_rows);
  const auto run = [&](const void* kernel, unsigned block_warps, std::uint32_t warps) {
    if (warps == 0) return cudaSuccess;
    return Queue{stream}.launch(kernel, {(warps + block_warps - 1) / block_warps, parts},
                                block_warps * kWarp, 0, &arguments);
  };
  const cudaError_t status =
      run(entry_of(patch_kernel<T, true>), kBlockWarps<T, true>, patches.square_count);
  if (status != cudaSuccess) return status;
  return run(entry_of(patch_kernel<T, false>), kBlockWarps<T, false>,
             patches.count - kSquareSide * kSquareSide * patches.square_count);
}

template cudaError_t add_patches<float>(PatchView, Slice, Totals, cudaStream_t);
template cudaError_t add_patches<double>(PatchView, Slice, Totals, cudaStream_t);

}  // namespace dagmill::cuda
