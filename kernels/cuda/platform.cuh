#pragma once

// All that the kernels need beyond plain CUDA C++: the CUDA-on-CPU harness replaces this one file.

#include <cuda_runtime.h>

#include <cstddef>

/// The execution policy of Thrust's algorithms. They are queued, and not waited for.
#define DAGMILL_THRUST_POLICY(stream) thrust::cuda::par_nosync.on(stream)

namespace dagmill::cuda {

template <typename Arguments>
cudaError_t launch(void (*kernel)(Arguments), dim3 grid, unsigned block_threads,
                   std::size_t shared_bytes, cudaStream_t stream, Arguments arguments) {
  void* pointers[] = {&arguments};
  return cudaLaunchKernel(reinterpret_cast<const void*>(kernel), grid, dim3(block_threads),
                          pointers, shared_bytes, stream);
}

/// Adds a launch to a graph, after `last` if there is one, and makes it the last.
template <typename Arguments>
cudaError_t add_launch(void (*kernel)(Arguments), dim3 grid, unsigned block_threads,
                       cudaGraph_t graph, cudaGraphNode_t& last, Arguments arguments) {
  void* pointers[] = {&arguments};
  const cudaKernelNodeParams parameters{.func = reinterpret_cast<void*>(kernel),
                                        .gridDim = grid,
                                        .blockDim = dim3(block_threads),
                                        .kernelParams = pointers};
  const cudaGraphNode_t previous = last;
  return cudaGraphAddKernelNode(&last, graph, previous != nullptr ? &previous : nullptr,
                                previous != nullptr ? 1 : 0, &parameters);
}

template <typename T>
__device__ __forceinline__ T* dynamic_shared() {
  extern __shared__ __align__(128) unsigned char shared[];
  return reinterpret_cast<T*>(shared);
}

/// The same pointer, held in a register. Left to itself the compiler rebuilds it for every gather,
/// with four instructions where one multiply-add would do.
template <bool kShared>
__device__ __forceinline__ unsigned char* held_in_register(unsigned char* pointer) {
  if constexpr (kShared) {
    auto address = static_cast<unsigned>(__cvta_generic_to_shared(pointer));
    asm volatile("" : "+r"(address));
    return static_cast<unsigned char*>(__cvta_shared_to_generic(address));
  } else {
    std::size_t address = __cvta_generic_to_global(pointer);
    asm volatile("" : "+l"(address));
    return static_cast<unsigned char*>(__cvta_global_to_generic(address));
  }
}

/// Starts to bring a line of device memory into L1.
__device__ __forceinline__ void prefetch(const void* address) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
}

/// Keeps a NaN. In float32 that is two instructions from sm_80 on.
template <typename T>
__device__ __forceinline__ T clamp(T x, T low, T high) {
#if __CUDA_ARCH__ >= 800
  if constexpr (sizeof(T) == 4) {
    asm("max.NaN.f32 %0, %0, %1;\n\tmin.NaN.f32 %0, %0, %2;" : "+&f"(x) : "f"(low), "f"(high));
    return x;
  }
#endif
  return x < low ? low : (high < x ? high : x);
}

}  // namespace dagmill::cuda
