#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

namespace dagmill::cuda {

/// Where launches go: to a stream or, if there is a graph, to the end of that.
struct Queue {
  /// For a kernel with one parameter.
  cudaError_t launch(const void* kernel, dim3 grid, unsigned block_threads,
                     std::size_t shared_bytes, const void* argument) {
    void* arguments[] = {const_cast<void*>(argument)};
    if (graph == nullptr) {
      return cudaLaunchKernel(kernel, grid, block_threads, arguments, shared_bytes, stream);
    }
    const cudaKernelNodeParams node{.func = const_cast<void*>(kernel),
                                    .gridDim = grid,
                                    .blockDim = block_threads,
                                    .sharedMemBytes = static_cast<unsigned>(shared_bytes),
                                    .kernelParams = arguments};
    const cudaGraphNode_t previous = last_node;
    return cudaGraphAddKernelNode(&last_node, graph, previous != nullptr ? &previous : nullptr,
                                  previous != nullptr ? 1 : 0, &node);
  }

  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphNode_t last_node = nullptr;
};

}  // namespace dagmill::cuda
