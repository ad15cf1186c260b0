#pragma once

// One GPU, and owners of what is allocated on it.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "dagmill/errors.hpp"

namespace dagmill::cuda {

/// An allocation failed. Whoever can do with less catches it.
class OutOfMemory : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// Throws DeviceError, or OutOfMemory, unless `status` is success.
void check(cudaError_t status, const char* action);

/// A stream of our own with a pinned buffer, through which host rows reach the device.
struct Channel {
  Channel() = default;
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  /// Makes `pinned` at least this large. The stream is idle.
  void reserve(std::size_t bytes);

  cudaStream_t stream = nullptr;
  std::byte* pinned = nullptr;
  std::size_t capacity = 0;
};

/// What all models on one GPU share. It lasts as long as the process.
class Gpu {
 public:
  /// Throws DeviceError if there is no such GPU.
  static Gpu& get(int ordinal);

  /// Gives a channel back once its stream is idle.
  struct ReturnChannel {
    Gpu* gpu;
    void operator()(Channel* channel) const;
  };
  using Lease = std::unique_ptr<Channel, ReturnChannel>;
  /// Pinning memory is slow, so channels are kept and lent. This GPU is current.
  Lease lease_channel();

  int ordinal = 0;
  int multiprocessors = 0;
  std::size_t block_shared_bytes = 0;  ///< The most that one block may ask for.
  std::size_t l2_bytes = 0;
  cudaMemPool_t pool = nullptr;  ///< Our own, so that its settings do not touch the application's.

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Channel>> idle_channels_;
};

/// Makes a GPU the calling thread's current one for a scope. Throws DeviceError in a forked child.
class CurrentGpu {
 public:
  explicit CurrentGpu(int ordinal);
  CurrentGpu(const CurrentGpu&) = delete;
  CurrentGpu& operator=(const CurrentGpu&) = delete;
  ~CurrentGpu();

 private:
  int previous_ = -1;
};

/// Device memory for the work that is queued on one stream during its life.
class Scratch {
 public:
  Scratch() = default;
  Scratch(const Gpu& gpu, std::size_t bytes, cudaStream_t stream);

  template <typename T>
  [[nodiscard]] T* as() const {
    return static_cast<T*>(memory_.get());
  }

 private:
  struct Free {
    cudaStream_t stream;
    void operator()(void* memory) const;
  };
  std::unique_ptr<void, Free> memory_;
};

/// Arrays that are copied to a GPU together, and stay there.
class Upload {
 public:
  /// Calls `place_all(upload)` twice: to measure the arrays, and then to copy them.
  template <typename PlaceAll>
  Upload(Gpu& gpu, PlaceAll place_all) : memory_(nullptr, {gpu.ordinal}) {
    place_all(*this);
    allocate();
    place_all(*this);
    finish(gpu);
  }

  /// Returns where the array will be on the device, or null while measuring.
  template <typename Array>
  auto place(const Array& array) {
    return static_cast<decltype(array.data())>(place_bytes(std::as_bytes(std::span(array))));
  }

 private:
  /// Waits for the device first, since queued work may still read the arrays.
  struct Free {
    int ordinal;
    void operator()(std::byte* memory) const;
  };

  const void* place_bytes(std::span<const std::byte> bytes);
  void allocate();
  void finish(Gpu& gpu);

  std::unique_ptr<std::byte, Free> memory_;
  std::vector<std::byte> staged_;
  std::size_t size_ = 0;
};

}  // namespace dagmill::cuda
