#pragma once

// Owners of device memory. Their GPU is current when they are made. Letting go of one waits for
// nothing, except on a GPU without memory pools, where the driver does.

#include <span>
#include <vector>

#include "host/runtime/cuda/gpu.hpp"

namespace dagmill::cuda {

/// Memory that any stream may use. Whoever queues such work gives it to the GPU's keeper.
std::shared_ptr<std::byte> allocate(Gpu& gpu, std::size_t bytes);

/// Memory for the work that is queued on one stream during its life.
class Scratch {
 public:
  Scratch() = default;
  Scratch(Gpu& gpu, std::size_t bytes, cudaStream_t stream);

  template <typename T>
  [[nodiscard]] T* as() const {
    return static_cast<T*>(memory_.get());
  }

 private:
  std::shared_ptr<void> memory_;
};

/// Arrays that are copied to a GPU together, and stay there.
class Upload {
 public:
  Upload() = default;
  /// Calls `place_all(upload)` twice: to measure the arrays, and then to copy them.
  template <typename PlaceAll>
  Upload(Gpu& gpu, PlaceAll place_all) {
    place_all(*this);
    begin(gpu);
    place_all(*this);
    finish(gpu);
  }

  /// Returns where the array will be on the device, or null while measuring.
  template <typename Array>
  auto* place(const Array& array) {
    return static_cast<typename Array::value_type*>(place_bytes(std::as_bytes(std::span(array))));
  }

  [[nodiscard]] const std::shared_ptr<std::byte>& memory() const { return memory_; }

 private:
  void* place_bytes(std::span<const std::byte> bytes);
  void begin(Gpu& gpu);
  void finish(Gpu& gpu);

  std::shared_ptr<std::byte> memory_;
  std::vector<std::byte> staged_;
  std::size_t size_ = 0;
};

/// Queues a copy of `items` to the device. CUDA may read them as late as the copy runs.
template <typename Item>
void send(Gpu& gpu, std::vector<Item> items, Item* to, cudaStream_t stream) {
  if (items.empty()) return;
  const auto kept = std::make_shared<const std::vector<Item>>(std::move(items));
  const InUse in_use(gpu.keeper, kept, stream);
  check(cudaMemcpyAsync(to, kept->data(), kept->size() * sizeof(Item), cudaMemcpyHostToDevice,
                        stream),
        "copying to the GPU");
}

/// Waits for the stream, and gives what it has left at `from`.
template <typename Item>
std::vector<Item> fetch(const Item* from, std::size_t count, cudaStream_t stream) {
  std::vector<Item> items(count);
  if (count > 0) {
    check(cudaMemcpyAsync(items.data(), from, count * sizeof(Item), cudaMemcpyDeviceToHost, stream),
          "copying from the GPU");
  }
  check(cudaStreamSynchronize(stream), "running a model");
  return items;
}

}  // namespace dagmill::cuda
