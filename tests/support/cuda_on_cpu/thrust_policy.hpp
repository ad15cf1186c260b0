#pragma once

#include <thrust/execution_policy.h>
#include <thrust/system_error.h>

#include "tests/support/cuda_on_cpu/device.hpp"

namespace cuda_on_cpu {

/// Runs Thrust's algorithms as kernels of the harness, so that they too are queued and shuffled.
struct OnStream : thrust::execution_policy<OnStream> {
  explicit OnStream(cudaStream_t stream) : stream(stream) {}

  cudaStream_t stream;
};

/// Thrust finds this by the policy's type, and builds its element-wise algorithms on it.
template <typename Iterator, typename Size, typename Function>
Iterator for_each_n(OnStream& policy, Iterator first, Size count, Function function) {
  constexpr unsigned kBlocks = 3;
  constexpr unsigned kThreads = 32;
  const cudaError_t status = launch(nullptr, kBlocks, kThreads, 0, policy.stream, [=] {
    for (Size i = blockIdx.x * kThreads + threadIdx.x; i < count; i += kBlocks * kThreads) {
      function(first[i]);
    }
  });
  if (status != cudaSuccess) throw thrust::system_error(status, thrust::system_category());
  return first + count;
}

}  // namespace cuda_on_cpu
