#pragma once

// One GPU, and the manners that every use of it keeps.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <mutex>
#include <new>
#include <vector>

#include "dagmill/errors.hpp"
#include "host/runtime/cuda/keeper.hpp"

namespace dagmill::cuda {

/// An allocation failed. Whoever can do with less catches it.
class OutOfMemory : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// Throws DeviceError, or OutOfMemory, unless `status` is success.
void check(cudaError_t status, const char* action);
/// Whether `status` is success. An error would also stay the thread's last one, for Thrust or the
/// application to trip over, so this clears it.
bool succeeded(cudaError_t status);

/// Whether the caller is recording this stream into a graph of its own.
bool is_capturing(cudaStream_t stream);

/// Whether CUDA was started in an ancestor of this process, and so cannot be used.
bool is_forked();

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

/// What a plan needs to know of a GPU.
struct Card {
  int ordinal = 0;
  int multiprocessors = 0;
  std::size_t block_shared_bytes = 0;  ///< The most that one block may ask for.
  std::size_t l2_bytes = 0;
  /// What the kernels that it runs were compiled for, such as 80 for sm_80. That may be older than
  /// the card.
  int architecture = 0;
};

/// What all models on one GPU share. It lasts as long as the process.
class Gpu : public Card {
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

  /// Our own pools, so that their settings do not touch the application's. Scratch has one apart,
  /// since a pool that holds a large model would give back all else after each call. Both are null
  /// on a GPU without pools, as fractional ones are.
  cudaMemPool_t scratch_pool = nullptr;
  cudaMemPool_t model_pool = nullptr;
  /// For allocating and freeing models. Nothing slow is ever queued on it.
  cudaStream_t model_stream = nullptr;
  Keeper keeper;

 private:
  void set_up();

  std::mutex mutex_;
  std::vector<std::unique_ptr<Channel>> idle_channels_;
};

/// Makes a GPU the calling thread's current one for a scope. Throws DeviceError in a forked child.
///
/// It also relaxes the thread's capture mode. While any thread captures a graph, CUDA otherwise
/// takes an allocation or a wait, even for a stream of our own, as a reason to spoil that graph.
class CurrentGpu {
 public:
  explicit CurrentGpu(int ordinal);
  /// For a GPU that may have failed. It is not for a forked child.
  CurrentGpu(int ordinal, std::nothrow_t) noexcept;
  CurrentGpu(const CurrentGpu&) = delete;
  CurrentGpu& operator=(const CurrentGpu&) = delete;
  ~CurrentGpu();

 private:
  cudaError_t status_;
  int previous_ = -1;
  cudaStreamCaptureMode previous_mode_ = cudaStreamCaptureModeRelaxed;
};

/// For destructors: does `action`, which does not throw, with the GPU current. A forked child owns
/// nothing of it.
template <typename Action>
void clean_up(int ordinal, Action action) noexcept {
  if (is_forked()) return;
  const CurrentGpu current(ordinal, std::nothrow);
  action();
}

}  // namespace dagmill::cuda
