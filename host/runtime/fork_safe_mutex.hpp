#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>

namespace dagmill {

/// A mutex that is free in a forked child, where the thread that held it no longer exists. What it
/// guards must be usable at whatever point that thread was stopped.
class ForkSafeMutex {
 public:
  void lock() {
    const std::uint32_t mine = generation_.load(std::memory_order_relaxed);
    while (holder_.exchange(mine, std::memory_order_acquire) == mine) holder_.wait(mine);
  }

  void unlock() {
    holder_.store(0);
    holder_.notify_one();
  }

 private:
  // One more in each child than in its parent.
  static inline std::atomic<std::uint32_t> generation_{1};
  static inline const int registered_ = pthread_atfork(nullptr, nullptr, [] { ++generation_; });

  std::atomic<std::uint32_t> holder_{0};  // The generation of the process that holds it, or 0.
};

}  // namespace dagmill
