#pragma once

// Seeded rows on which a new way to run a model meets a trusted one before any call depends on it.

#include <functional>

#include "dagmill/matrix.hpp"
#include "host/runtime/cuda/memory.hpp"

namespace dagmill::cuda {

/// Queues a model, from inputs to outputs on the device.
template <typename T>
using Way = std::function<void(MatrixView<const T>, MatrixView<T>, cudaStream_t)>;

/// Whether both give the same bits, with all NaNs as one, and write nothing else. The rows include
/// infinities, NaNs and subnormal numbers, have a ragged tail, and come both aligned and not.
/// It waits, but only for a stream of its own. So does the next.
template <typename T>
bool give_same_bits(Gpu& gpu, std::size_t inputs, std::size_t outputs, const Way<T>& trusted,
                    const Way<T>& tried);

/// The norm of the difference over that of the trusted outputs, for rows in [-1, 1). Outputs that
/// are not finite in the trusted way are left out.
double relative_error(Gpu& gpu, std::size_t inputs, std::size_t outputs, const Way<float>& trusted,
                      const Way<float>& tried);

}  // namespace dagmill::cuda
