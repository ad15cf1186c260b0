#pragma once

// What gradients and training add to the kernels. Every pointer is to device memory, and each
// function queues its work on `stream`.

#include "kernels/cuda/kernels.hpp"
#include "kernels/optimizer.hpp"
#include "kernels/patches.hpp"

namespace dagmill::cuda {

/// values[tile][slot][row], as the cached tile kernel and the wave kernel leave them.
struct Slice {
  unsigned char* values;
  std::size_t tile_bytes;
  std::uint32_t slot_bytes;
  std::size_t first_row;  ///< In the batch: a whole number of chunks.
  std::uint32_t rows;
};

/// sums[part][sum]. A batch is cut into chunks of rows, which are dealt out to the parts in turn.
/// Each part has one writer, who adds its chunks in order, so the slices have no say in the bits.
struct Totals {
  double* sums;
  std::size_t sum_count;
  std::uint32_t parts;
  std::uint32_t chunk_rows;
};

/// Adds the slice's products to the totals. A part's first chunk replaces what it held.
template <typename T>
cudaError_t add_patches(PatchView patches, Slice slice, Totals totals, cudaStream_t stream);

template <typename T>
struct Learning {
  /// Writes `count` gradients, times `scale`. The shares after theirs are added to `loss`, if
  /// given.
  static cudaError_t collect(ShareView shares, Totals totals, double scale, T* gradients,
                             std::size_t count, double* loss, cudaStream_t stream);
  /// `moments` holds the means, and then the squares.
  static cudaError_t descend(Step step, const T* gradients, T* parameters, T* moments,
                             std::size_t count, cudaStream_t stream);
  /// to[i] = from[places[i]]
  static cudaError_t gather(const T* from, const std::uint32_t* places, T* to, std::size_t count,
                            cudaStream_t stream);
};

template <typename From, typename To>
struct Copying {
  /// to[places[i]] = from[i]
  static cudaError_t scatter(const From* from, const std::uint32_t* places, To* to,
                             std::size_t count, cudaStream_t stream);
  /// Fills `to` with the rows that `order` names or, if it is null, with the first ones.
  static cudaError_t take_rows(MatrixView<const From> from, const std::size_t* order,
                               MatrixView<To> to, cudaStream_t stream);
};

}  // namespace dagmill::cuda
