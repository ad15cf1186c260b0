#pragma once

#include <cuda_runtime_api.h>

#include <functional>

namespace cuda_on_cpu {

/// `cudaLaunchKernel`, with the call of `kernel` and its arguments wrapped in `thread`.
/// A null `kernel` has the default attributes.
cudaError_t launch(const void* kernel, dim3 grid, dim3 block, std::size_t shared_bytes,
                   cudaStream_t stream, std::function<void()> thread);

}  // namespace cuda_on_cpu
