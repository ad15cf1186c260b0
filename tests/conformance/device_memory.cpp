#include "tests/conformance/device_memory.hpp"

#include <cuda_runtime_api.h>

#include <stdexcept>

namespace dagmill::conformance {
namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorName(status));
}

struct Stream {
  Stream() { check(cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking)); }
  ~Stream() { cudaStreamDestroy(handle); }

  cudaStream_t handle = nullptr;
};

cudaStream_t stream() {
  static thread_local const Stream stream;
  return stream.handle;
}

}  // namespace

void* thread_stream() { return stream(); }

std::shared_ptr<void> upload(const void* host, std::size_t bytes) {
  void* device = nullptr;
  check(cudaMalloc(&device, bytes));
  std::shared_ptr<void> owner(device, cudaFree);
  check(cudaMemcpyAsync(device, host, bytes, cudaMemcpyHostToDevice, stream()));
  return owner;
}

void download(void* host, const void* device, std::size_t bytes) {
  check(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDeviceToHost, stream()));
  check(cudaStreamSynchronize(stream()));
}

std::function<void()> capture(const std::function<void()>& queue) {
  check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeGlobal));
  queue();
  cudaGraph_t graph = nullptr;
  check(cudaStreamEndCapture(stream(), &graph));
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph, 0));
  check(cudaGraphDestroy(graph));
  return [owner = std::shared_ptr<CUgraphExec_st>(executable, cudaGraphExecDestroy)] {
    check(cudaGraphLaunch(owner.get(), stream()));
  };
}

}  // namespace dagmill::conformance
