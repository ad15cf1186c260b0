#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <boost/context/detail/fcontext.hpp>
#include <cstddef>

#include "tests/support/cuda_on_cpu/block.hpp"

// The scheduler is compiled without instrumentation, so it finds the sanitizers when it is linked.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void**, const void*, std::size_t);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void*, const void**, std::size_t*);
[[gnu::weak]] void* __tsan_get_current_fiber();
[[gnu::weak]] void* __tsan_create_fiber(unsigned);
[[gnu::weak]] void __tsan_switch_to_fiber(void*, unsigned);
[[gnu::weak]] void __tsan_acquire(void*);
[[gnu::weak]] void __tsan_release(void*);
}
// NOLINTEND(readability-identifier-naming)

namespace cuda_on_cpu {

namespace fcontext = boost::context::detail;

/// Returns the start of `size` fresh bytes, a multiple of the page size, between two guard pages.
inline char* map_guarded(std::size_t size) {
  const auto page = static_cast<std::size_t>(getpagesize());
  void* const mapping = mmap(nullptr, size + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (mapping == MAP_FAILED) undefined("the harness ran out of address space");
  char* const start = static_cast<char*>(mapping) + page;
  mprotect(start, size, PROT_READ | PROT_WRITE);
  return start;
}

/// Tells TSan that what came before a `release` happens before what follows an `acquire`.
struct Ordering {
  void release() {
    if (__tsan_release != nullptr) __tsan_release(this);
  }
  void acquire() {
    if (__tsan_acquire != nullptr) __tsan_acquire(this);
  }

  std::size_t word = 0;  // TSan wants addresses that lie apart.
};

/// A stack that runs a function for ever. To TSan it is a thread, and a switch orders nothing.
class Fiber {
 public:
  /// Runs `body`, which never returns, from its start or from its last `suspend`.
  void resume(void (*body)()) {
    if (own_.context == nullptr) {
      char* const stack = map_guarded(kStackBytes);
      own_ = {fcontext::make_fcontext(stack + kStackBytes, kStackBytes, enter), stack, kStackBytes,
              __tsan_create_fiber != nullptr ? __tsan_create_fiber(0) : nullptr};
      body_ = body;
    }
    if (__tsan_get_current_fiber != nullptr) caller_.tsan = __tsan_get_current_fiber();
    jump(own_);
  }

  void suspend() { jump(caller_); }

 private:
  static constexpr std::size_t kStackBytes = std::size_t{256} << 10;
  static constexpr unsigned kTsanNoSync = 1;

  struct Side {
    fcontext::fcontext_t context = nullptr;
    const void* stack = nullptr;
    std::size_t stack_bytes = 0;
    void* tsan = nullptr;
  };

  static void enter(fcontext::transfer_t from) {
    Fiber& fiber = *static_cast<Fiber*>(from.data);
    arrive(fiber.caller_, from.fctx, nullptr);
    fiber.body_();
  }

  // The other side is also the one that jumps back.
  void jump(Side& other) {
    void* fake_stack = nullptr;
    if (__sanitizer_start_switch_fiber != nullptr) {
      __sanitizer_start_switch_fiber(&fake_stack, other.stack, other.stack_bytes);
    }
    if (__tsan_switch_to_fiber != nullptr) __tsan_switch_to_fiber(other.tsan, kTsanNoSync);
    const auto from = fcontext::jump_fcontext(other.context, this);
    arrive(other, from.fctx, fake_stack);
  }

  static void arrive(Side& from, fcontext::fcontext_t context, void* fake_stack) {
    from.context = context;
    if (__sanitizer_finish_switch_fiber != nullptr) {
      __sanitizer_finish_switch_fiber(fake_stack, &from.stack, &from.stack_bytes);
    }
  }

  Side own_;
  Side caller_;
  void (*body_)() = nullptr;
};

}  // namespace cuda_on_cpu
