#pragma once

// What gradients and training add to the kernels. Every pointer is to device memory, and each
// function queues its work on `stream`.

#include "kernels/cuda/kernels.hpp"
#include "kernels/optimizer.hpp"
#include "kernels/patches.hpp"

namespace dagmill::cuda {

/// values[tile][slot][row], as the cached tile kernel and the wave kernel leave them.
template <typename T>
struct Slice {
  const T* values;
  std::size_t tile_values;
  std::uint32_t tile_rows;
  std::uint32_t rows;
};

/// sums[part][sum]. The rows of every slice are dealt out to the parts, each of which has one
/// writer.
struct Totals {
  double* sums;
  std::size_t sum_count;
  std::uint32_t parts;
};

/// How many parts keep `warps` warps busy, for slices of at most `row_bytes` in each slot.
std::uint32_t part_count(std::uint32_t patches, std::size_t row_bytes, std::size_t warps);

/// Adds the slice's products to the totals or, with `restart`, replaces them.
template <typename T>
cudaError_t add_patches(PatchView patches, Slice<T> slice, Totals totals, bool restart,
                        cudaStream_t stream);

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
