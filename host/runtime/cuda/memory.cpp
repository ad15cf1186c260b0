#include "host/runtime/cuda/memory.hpp"

#include <algorithm>
#include <utility>

namespace dagmill::cuda {
namespace {

// From a pool and in a stream's order or, without a pool, plainly.
void* allocate_from(Gpu& gpu, cudaMemPool_t pool, std::size_t bytes, cudaStream_t stream) {
  void* memory = nullptr;
  const auto attempt = [&] {
    return pool != nullptr ? cudaMallocFromPoolAsync(&memory, bytes, pool, stream)
                           : cudaMalloc(&memory, bytes);
  };
  cudaError_t status = attempt();
  if (!succeeded(status) && status == cudaErrorMemoryAllocation &&
      gpu.keeper.release(Keeper::Search::waiting)) {
    status = attempt();
  }
  check(status, "allocating memory");
  return memory;
}

}  // namespace

std::shared_ptr<std::byte> allocate(Gpu& gpu, std::size_t bytes) {
  const auto free = [&gpu](std::byte* memory) {
    clean_up(gpu.ordinal, [&] {
      succeeded(gpu.model_pool != nullptr ? cudaFreeAsync(memory, gpu.model_stream)
                                          : cudaFree(memory));
      // Only at such a point does a pool give its surplus back to the application.
      succeeded(cudaStreamSynchronize(gpu.model_stream));
    });
  };
  std::shared_ptr<std::byte> memory(
      static_cast<std::byte*>(
          allocate_from(gpu, gpu.model_pool, std::max<std::size_t>(bytes, 1), gpu.model_stream)),
      free);
  check(cudaStreamSynchronize(gpu.model_stream), "allocating memory");
  return memory;
}

Scratch::Scratch(Gpu& gpu, std::size_t bytes, cudaStream_t stream) {
  if (bytes == 0) return;
  if (gpu.scratch_pool != nullptr) {
    memory_ = {allocate_from(gpu, gpu.scratch_pool, bytes, stream),
               [stream](void* memory) { succeeded(cudaFreeAsync(memory, stream)); }};
    return;
  }
  const std::shared_ptr<std::byte> memory = allocate(gpu, bytes);
  memory_ = {std::make_shared<InUse>(gpu.keeper, memory, stream), memory.get()};
}

void* Upload::place_bytes(std::span<const std::byte> bytes) {
  constexpr std::size_t kAlignment = 32;
  const std::size_t offset = size_;
  size_ += (bytes.size() + kAlignment - 1) / kAlignment * kAlignment;
  if (!memory_) return nullptr;
  std::ranges::copy(bytes, staged_.data() + offset);
  return memory_.get() + offset;
}

void Upload::begin(Gpu& gpu) {
  staged_.resize(std::exchange(size_, 0));
  memory_ = allocate(gpu, staged_.size());
}

// Any stream may read the arrays next, so this waits for their arrival, and for nothing else.
void Upload::finish(Gpu& gpu) {
  const Gpu::Lease channel = gpu.lease_channel();
  check(cudaMemcpyAsync(memory_.get(), staged_.data(), staged_.size(), cudaMemcpyHostToDevice,
                        channel->stream),
        "copying a model");
  check(cudaStreamSynchronize(channel->stream), "copying a model");
  staged_ = std::vector<std::byte>();
}

}  // namespace dagmill::cuda
