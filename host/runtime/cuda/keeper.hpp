#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

namespace dagmill::cuda {

/// Keeps objects alive for the work that reads them, so that nobody has to wait for a GPU in order
/// to let go of one. Its GPU is current in every call.
class Keeper {
 public:
  /// Holds `object` until the work that is now on `stream` has run or, if the stream is being
  /// captured, until that graph and all its instances are gone.
  void keep(std::shared_ptr<const void> object, cudaStream_t stream) noexcept;

  enum class Search : std::uint8_t {
    oldest,   ///< Stops at the first work that is still running.
    all,      ///< Looks past that.
    waiting,  ///< Waits for it.
  };
  /// Lets go of what no work needs any longer. Returns whether there was any.
  bool release(Search search) noexcept;

 private:
  struct Hold {
    std::shared_ptr<const void> object;
    cudaEvent_t done;
  };

  void keep_for_stream(std::shared_ptr<const void> object, cudaStream_t stream);
  void keep_for_graph(std::shared_ptr<const void> object, cudaGraph_t graph);

  std::mutex mutex_;
  std::deque<Hold> holds_;
  std::vector<cudaEvent_t> idle_events_;
  std::mutex returned_mutex_;  // The driver's thread takes it, so no CUDA call is made under it.
  std::vector<std::shared_ptr<const void>> returned_;
};

/// Hands an object to a keeper at the end of a scope, for the work that the scope has queued. That
/// includes a scope that ends by an exception, with half of its work queued.
class InUse {
 public:
  InUse(Keeper& keeper, std::shared_ptr<const void> object, cudaStream_t stream)
      : keeper_(keeper), object_(std::move(object)), stream_(stream) {}
  InUse(const InUse&) = delete;
  InUse& operator=(const InUse&) = delete;
  ~InUse() { keeper_.keep(std::move(object_), stream_); }

 private:
  Keeper& keeper_;
  std::shared_ptr<const void> object_;
  cudaStream_t stream_;
};

}  // namespace dagmill::cuda
