#pragma once

// The one reduction over rows: a weight's gradient is the sum of delta[node] * value[source].
//
// Products are taken a patch at a time, so that one transposing reduction adds up the lanes of
// sixteen accumulators. A patch is four strips, and a strip is one delta times four sources. In a
// dense patch all strips have the same sources. A GPU has the registers for a square of four dense
// patches, whose 64 products need half as many loads each.

#include <cstddef>
#include <cstdint>

namespace dagmill {

inline constexpr std::uint32_t kPatchStrips = 4;
inline constexpr std::uint32_t kStripSources = 4;
inline constexpr std::uint32_t kPatchSums = kPatchStrips * kStripSources;
inline constexpr std::size_t kSquareSide = 2;

/// The slots that one use of a patch reads: the deltas, and then the sources.
template <bool kDense>
inline constexpr std::uint32_t kPatchOperands =
    kPatchStrips + (kDense ? kStripSources : kPatchSums);

/// Patch p gives sums [16 p, 16 p + 16), strip after strip. Shared weights, as at the positions of
/// a convolution, make one patch with several uses.
struct PatchView {
  const std::uint32_t* starts;  ///< Where each patch's uses start in `operands`, and then the end.
  const std::uint32_t* operands;
  std::uint32_t count;
  std::uint32_t dense_count;  ///< They come first.
  /// Of those, the first form squares, four at a time: patch 2 i + j of a square has the deltas of
  /// its patch 2 i and the sources of its patch j, in each use.
  std::uint32_t square_count;
};

}  // namespace dagmill
