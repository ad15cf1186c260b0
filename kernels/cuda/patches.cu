// The reduction over rows that gives the weights their gradients.

#include <algorithm>

#include "kernels/cuda/learning.hpp"
#include "kernels/cuda/tile.cuh"

namespace dagmill::cuda {
namespace {

constexpr unsigned kWarp = 32;
constexpr unsigned kWholeWarp = 0xFFFFFFFF;
constexpr unsigned kPatchThreads = 256;

template <typename T>
struct PatchArguments {
  PatchView patches;
  Slice<T> slice;
  Totals totals;
  bool restart;
};

// Adds one pack of rows of one use of a patch. Only the first `rows` of them exist.
template <bool kDense, typename T>
DAGMILL_OP void add_pack(const std::uint32_t* operands, const T* pack, std::uint32_t tile_rows,
                         std::uint32_t rows, T (&sums)[kPatchSums]) {
  using Slots = Array<std::uint32_t, kStripSources>;
  const auto load = [&](std::uint32_t slot) {
    return load_constant<Pack<T>>(pack + std::size_t{slot} * tile_rows);
  };
  const auto deltas = load_constant<Array<std::uint32_t, kPatchStrips>>(operands);
  Pack<T> values[kStripSources];
#pragma unroll
  for (unsigned strip = 0; strip < kPatchStrips; ++strip) {
    if (!kDense || strip == 0) {
      const auto sources = load_constant<Slots>(operands + kPatchStrips + strip * kStripSources);
#pragma unroll
      for (unsigned i = 0; i < kStripSources; ++i) values[i] = load(sources.at[i]);
    }
    const Pack<T> delta = load(deltas.at[strip]);
#pragma unroll
    for (unsigned row = 0; row < kPackRows<T>; ++row) {
#pragma unroll
      for (unsigned i = 0; i < kStripSources; ++i) {
        T& sum = sums[strip * kStripSources + i];
        sum = chain(row < rows ? delta.at[row] : T{0}, values[i].at[row], sum);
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

// A warp takes one patch through one part of the rows, with its lanes across packs of rows.
//
// Layout    block row y is part y. A block's patches are neighbours, and share their deltas in L1.
// Sync      none: each total has one writer and no atomics, so the order of addition is fixed.
template <typename T>
__global__ void __launch_bounds__(kPatchThreads) patch_kernel(const PatchArguments<T> arguments) {
  const PatchView& patches = arguments.patches;
  const Slice<T>& slice = arguments.slice;
  const unsigned lane = threadIdx.x % kWarp;
  const unsigned patch = blockIdx.x * (kPatchThreads / kWarp) + threadIdx.x / kWarp;
  if (patch >= patches.count) return;
  const std::uint32_t* const first_use = patches.operands + __ldg(patches.starts + patch);
  const std::uint32_t* const end = patches.operands + __ldg(patches.starts + patch + 1);

  T sums[kPatchSums] = {};
  for (std::uint32_t row = (blockIdx.y * kWarp + lane) * kPackRows<T>; row < slice.rows;
       row += gridDim.y * kWarp * kPackRows<T>) {
    const T* const pack =
        slice.values + row / slice.tile_rows * slice.tile_values + row % slice.tile_rows;
    if (patch < patches.dense_count) {
      for (const std::uint32_t* use = first_use; use < end; use += kPatchOperands<true>) {
        add_pack<true>(use, pack, slice.tile_rows, slice.rows - row, sums);
      }
    } else {
      for (const std::uint32_t* use = first_use; use < end; use += kPatchOperands<false>) {
        add_pack<false>(use, pack, slice.tile_rows, slice.rows - row, sums);
      }
    }
  }

  const T sum = add_lanes(sums, lane);
  if (lane >= kPatchSums) return;
  double& total =
      arguments.totals
          .sums[blockIdx.y * arguments.totals.sum_count + std::size_t{patch} * kPatchSums + lane];
  total = arguments.restart ? sum : total + sum;
}

}  // namespace

std::uint32_t part_count(std::uint32_t patches, std::size_t row_bytes, std::size_t warps) {
  constexpr std::size_t kMostParts = 256;  // One thread adds them up.
  const std::size_t by_rows = (row_bytes + kWarp * kPackBytes - 1) / (kWarp * kPackBytes);
  return static_cast<std::uint32_t>(
      std::clamp<std::size_t>(std::min(by_rows, warps / (patches + 1)), 1, kMostParts));
}

template <typename T>
cudaError_t add_patches(PatchView patches, Slice<T> slice, Totals totals, bool restart,
                        cudaStream_t stream) {
  constexpr unsigned kBlockPatches = kPatchThreads / kWarp;
  if (patches.count == 0) return cudaSuccess;
  return launch(patch_kernel<T>,
                dim3((patches.count + kBlockPatches - 1) / kBlockPatches, totals.parts),
                kPatchThreads, 0, stream, PatchArguments<T>{patches, slice, totals, restart});
}

template cudaError_t add_patches(PatchView, Slice<float>, Totals, bool, cudaStream_t);
template cudaError_t add_patches(PatchView, Slice<double>, Totals, bool, cudaStream_t);

}  // namespace dagmill::cuda
