#pragma once

#include <cuda_runtime_api.h>

#include <functional>

namespace cuda_on_cpu {

/// Copies a kernel's one argument, and gives what each of its threads is to run.
using Binder = std::function<std::function<void()>(const void* argument)>;

/// Makes a kernel known to `cudaLaunchKernel`, and returns it.
const void* register_kernel(const void* kernel, Binder binder);

/// `cudaLaunchKernel`, with the call of `kernel` and its arguments wrapped in `thread`.
/// A null `kernel` has the default attributes.
cudaError_t launch(const void* kernel, dim3 grid, dim3 block, std::size_t shared_bytes,
                   cudaStream_t stream, std::function<void()> thread);

/// That of the device on which a kernel is running.
inline int running_architecture = 0;

}  // namespace cuda_on_cpu
