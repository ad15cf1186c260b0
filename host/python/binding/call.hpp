#pragma once

#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <optional>

#include "dagmill/options.hpp"
#include "host/python/binding/binding.hpp"

namespace dagmill::python {

/// A `Call::poll` that lets Python handle its signals, so that Ctrl-C ends a long call. It runs
/// without the GIL, and takes it only now and then, since another thread may be holding it.
class SignalPoll {
 public:
  void operator()() {
    const Clock::time_point now = Clock::now();
    if (now < next_) return;
    const bool is_first = next_ == Clock::time_point();
    next_ = now + kInterval;
    if (is_first || gettid() != getpid()) return;  // Only the main thread handles signals.
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kInterval{50};

  Clock::time_point next_;  // Alone, so that std::function holds it without allocating.
};

using Mask = std::optional<Vector<std::uint8_t>>;

/// Python's libraries give a CUDA stream as an integer.
inline void* to_stream(std::uintptr_t stream) {
  return reinterpret_cast<void*>(stream);  // NOLINT(performance-no-int-to-ptr)
}

inline Call make_call(std::uintptr_t stream = 0, const Mask& active = {}) {
  return {.stream = to_stream(stream),
          .active = active ? as_span(*active) : std::span<const std::uint8_t>(),
          .poll = SignalPoll()};
}

inline Loss parse_loss(std::string_view name) {
  return known(find_loss(name), name, "a loss; use mse, cross_entropy or accuracy");
}

}  // namespace dagmill::python
