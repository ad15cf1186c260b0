#pragma once

// Takes the place of the product's header of this name, by coming first on the include path.

#include <cstddef>

#include "tests/support/cuda_on_cpu/device.hpp"

// Thrust is slow to compile, and a file that uses it has included it by now.
#ifdef THRUST_VERSION
#include "tests/support/cuda_on_cpu/thrust_policy.hpp"
#define DAGMILL_THRUST_POLICY(stream) ::cuda_on_cpu::OnStream(stream)
#endif

namespace dagmill::cuda {

template <typename Arguments>
cudaError_t launch(void (*kernel)(Arguments), dim3 grid, unsigned block_threads,
                   std::size_t shared_bytes, cudaStream_t stream, Arguments arguments) {
  static_assert(sizeof(Arguments) <= 4096, "more than every GPU takes as a kernel's parameters");
  return cuda_on_cpu::launch(reinterpret_cast<const void*>(kernel), grid, block_threads,
                             shared_bytes, stream, [=] { kernel(arguments); });
}

template <typename Arguments>
cudaError_t add_launch(void (*kernel)(Arguments), dim3 grid, unsigned block_threads,
                       cudaGraph_t graph, cudaGraphNode_t& last, Arguments arguments) {
  return cuda_on_cpu::add_node(graph, last, [=](cudaStream_t stream) {
    return launch(kernel, grid, block_threads, 0, stream, arguments);
  });
}

template <typename T>
T* dynamic_shared() {
  return static_cast<T*>(cuda_on_cpu::shared_memory());
}

template <bool kShared>
unsigned char* held_in_register(unsigned char* pointer) {
  return pointer;
}

inline void prefetch(const void* /*address*/) {}

template <typename T>
T clamp(T x, T low, T high) {
  return x < low ? low : (high < x ? high : x);
}

}  // namespace dagmill::cuda
