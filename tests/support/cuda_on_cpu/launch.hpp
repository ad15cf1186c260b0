#pragma once

#include <cuda_runtime_api.h>

#include <functional>

namespace cuda_on_cpu {

/// `cudaLaunchKernel`, with the call of `kernel` and its arguments wrapped in `thread`.
cudaError_t launch(const void* kernel, dim3 grid, dim3 block, std::size_t shared_bytes,
                   cudaStream_t stream, std::function<void()> thread);

/// Queues host code that stands in for a kernel, and so may touch the device's memory.
cudaError_t launch_serial(cudaStream_t stream, std::function<void()> work);

}  // namespace cuda_on_cpu
