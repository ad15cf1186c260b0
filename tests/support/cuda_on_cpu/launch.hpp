#pragma once

#include <cuda_runtime_api.h>

#include <functional>

namespace cuda_on_cpu {

/// `cudaLaunchKernel`, with the call of `kernel` and its arguments wrapped in `thread`.
/// A null `kernel` has the default attributes.
cudaError_t launch(const void* kernel, dim3 grid, dim3 block, std::size_t shared_bytes,
                   cudaStream_t stream, std::function<void()> thread);

/// Appends to a graph, which may only be a chain: `last` must be its last node, and becomes the new
/// one.
cudaError_t add_node(cudaGraph_t graph, cudaGraphNode_t& last,
                     std::function<cudaError_t(cudaStream_t)> launch);

}  // namespace cuda_on_cpu
