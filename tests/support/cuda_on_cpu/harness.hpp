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
#include <functional>
#include <string>

namespace cuda_on_cpu {

inline constexpr int kDevices = 2;

struct Properties {
  int multiprocessors = 4;
  std::size_t shared_bytes = std::size_t{227} << 10;  ///< The most that a block can opt in to.
  std::size_t l2_bytes = std::size_t{2} << 20;
  int architecture = 90;  ///< What its kernels were compiled for.
  bool has_pools = true;
  std::size_t memory_bytes = std::size_t{1} << 30;  ///< At most this default.
};

/// Device 0 starts with the defaults, and device 1 as a smaller, older card without memory pools.
/// Change them between calls.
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

/// A kernel, as a script sees it.
struct KernelRun {
  bool is_generated;
  unsigned block_threads;
  std::size_t shared_bytes;
};

/// What a test decides in the place of the hardware and the driver.
struct Script {
  /// How far a kernel moves its stream's clock; by default, 10 microseconds.
  std::function<double(const KernelRun&)> seconds;
  /// Sees PTX before it is loaded, on the loading thread, and may change it or hold it up.
  std::function<void(std::string&)> compiler;
};

void follow(Script script);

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
  std::size_t libraries = 0;
  std::size_t device_waits = 0;  ///< For all of a device's work.
  double kernel_seconds = 0;     ///< By the script, of those that have run.
};

Activity activity();

}  // namespace cuda_on_cpu
