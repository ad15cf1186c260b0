#pragma once

// A CUDA runtime that runs on the CPU, for tests. The product's kernels and host code are compiled
// by the host compiler and linked to it in place of libcudart. It is as awkward as CUDA's rules
// allow: work runs as late as it may, threads and blocks run in a shuffled order, fresh memory is
// junk, and host code cannot touch device memory. DAGMILL_HARNESS_SEED picks the order and the
// junk.
//
// It checks logic. It says nothing of speed or of a device's rounding.

#include <cstddef>
#include <cstdint>

namespace cuda_on_cpu {

inline constexpr int kDevices = 2;

struct Properties {
  int multiprocessors = 4;
  std::size_t shared_bytes = std::size_t{227} << 10;  ///< The most that a block can opt in to.
  std::size_t l2_bytes = std::size_t{2} << 20;
  std::size_t memory_bytes = std::size_t{1} << 30;  ///< At most this default.
};

/// Device 0 starts with the defaults, and device 1 as a smaller card. Change them between calls.
Properties& properties(int ordinal);

enum class Fault : std::uint8_t {
  none,
  allocation,  ///< Of device or pinned memory, a stream, an event or a pool.
  launch,
  copy,
  kernel,  ///< One that fails as it runs. Every later call reports it, until the next `inject`.
};

/// Lets `successes` operations of this kind pass, and makes the next one fail.
void inject(Fault fault, int successes = 0);
/// Whether the fault last injected has happened.
bool fault_happened();

/// What has been created and not yet released.
struct Usage {
  std::size_t device_bytes = 0;
  std::size_t pinned_bytes = 0;
  std::size_t handles = 0;  ///< Streams, events, pools and graphs.
  friend bool operator==(const Usage&, const Usage&) = default;
};

/// Finishes all queued work first.
Usage usage();

/// Counts since the process began.
struct Activity {
  std::size_t calls = 0;
  std::size_t launches[kDevices] = {};
  std::size_t graph_launches = 0;
};

Activity activity();

}  // namespace cuda_on_cpu
