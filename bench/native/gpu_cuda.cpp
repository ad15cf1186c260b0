#include <cuda_runtime_api.h>

#include "bench/native/gpu.hpp"
#include "dagmill/errors.hpp"

namespace dagmill::bench::gpu {
namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw DeviceError(cudaGetErrorString(status));
}

cudaStream_t the_stream() {
  static auto* const stream = [] {
    cudaStream_t created = nullptr;
    check(cudaStreamCreateWithFlags(&created, cudaStreamNonBlocking));
    return created;
  }();
  return stream;
}

}  // namespace

std::shared_ptr<float[]> allocate(std::size_t count) {
  void* data = nullptr;
  check(cudaMalloc(&data, count * sizeof(float)));
  return {static_cast<float*>(data), cudaFree};
}

void copy(float* to, const float* from, std::size_t count) {
  check(cudaMemcpyAsync(to, from, count * sizeof(float), cudaMemcpyDefault, the_stream()));
  wait();
}

void* stream() { return the_stream(); }

void wait() { check(cudaStreamSynchronize(the_stream())); }

}  // namespace dagmill::bench::gpu
