#pragma once

// The state behind the runtime's functions.

#include <cuda_runtime_api.h>

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "tests/support/cuda_on_cpu/harness.hpp"
#include "tests/support/cuda_on_cpu/launch.hpp"

namespace cuda_on_cpu {

/// Makes the runtime call in progress return `error`, unless the condition holds.
inline void require(bool condition, cudaError_t error = cudaErrorInvalidValue) {
  if (!condition) throw error;
}

/// Ranges of memory, by their start.
struct Allocations {
  /// Whether one range holds all of `size` bytes, which is not 0.
  [[nodiscard]] bool hold(const void* start, std::size_t size = 1) const;

  std::map<const char*, std::size_t> sizes;
  std::size_t bytes = 0;
};

/// A device's memory. It can be touched only while it is open, and has red zones under ASan.
class Arena {
 public:
  Arena();

  /// Returns null if that would take the arena past `capacity`.
  void* allocate(std::size_t size, std::size_t capacity);
  void release(void* start);
  void set_open(bool open);
  [[nodiscard]] bool spans(const void* address) const;
  [[nodiscard]] const Allocations& allocations() const { return allocations_; }

 private:
  char* base_;
  std::size_t reach_ = 0;  // Of all allocations so far.
  bool open_ = false;
  Allocations allocations_;
};

struct Stream;

/// The moment at which a stream has finished its first `count` operations.
struct Point {
  std::shared_ptr<Stream> stream;
  std::size_t count = 0;

  [[nodiscard]] bool reached() const;
};

struct Stream : std::enable_shared_from_this<Stream> {
  struct Operation {
    std::vector<Point> after;
    std::function<void()> run;
  };

  Point end() { return {shared_from_this(), finished + queue.size()}; }

  int device = 0;
  bool blocking = true;  ///< Whether it is ordered with the device's default stream.
  std::size_t finished = 0;
  std::deque<Operation> queue;
  unsigned long long id = 0;
  double seconds = 0;  ///< Its clock.
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  cudaGraph_t graph = nullptr;  ///< Where its operations go while it is captured.
};

struct Event {
  int device = 0;
  Point point;
  bool is_timed = false;
  std::shared_ptr<double> seconds{};  ///< Its stream's clock, once the point is reached.
};

struct Graph {
  std::vector<std::function<void()>> operations;
  std::vector<std::shared_ptr<void>> owned;
  cudaGraphNode_t last = nullptr;
};

struct Kernel {
  Binder bind;
  unsigned max_threads;
  bool is_generated;
};

struct Library {
  std::string text;
  std::vector<cudaKernel_t> kernels;
  std::shared_ptr<bool> is_loaded = std::make_shared<bool>(true);
};

struct Device {
  Properties properties;
  Arena arena;
  std::shared_ptr<Stream> default_stream;
  std::map<const void*, std::size_t> shared_opt_ins;  ///< By kernel.
};

class Machine {
 public:
  /// Never destroyed, so that static destructors may still call the runtime.
  static Machine& instance();

  Device& current() { return devices[current_ordinal]; }
  std::shared_ptr<Stream> add_stream(int device, bool blocking);
  Stream& find(cudaStream_t handle);
  Event& find(cudaEvent_t handle);

  void enqueue(Stream& stream, std::function<void()> run, std::vector<Point> after = {});
  /// Runs what must precede `point`, and now and then some other stream first.
  void wait(const Point& point);
  void wait_for_device(int ordinal);
  /// Opens the memory of one device, or of none for -1, and closes that of the others.
  void open_only(int ordinal);

  /// What a thread of a registered kernel runs.
  std::function<void()> bind(const void* kernel, void** arguments);
  /// Checks a launch on the current device, and gives the operation that runs it.
  std::function<void()> prepare_launch(const void* kernel, dim3 grid, dim3 block,
                                       std::size_t shared_bytes, std::function<void()> thread);

  /// For a call that is unsafe while any stream is captured: unless the thread's mode is relaxed,
  /// or `always`, it spoils each such capture and throws.
  void refuse_during_capture(bool always = false);
  /// The same, for a call that this stream cannot capture.
  static void refuse_captured(Stream& stream);

  /// Whether this operation is the one to fail.
  bool strikes(Fault kind);
  /// Throws if a sticky error or an injected fault forbids a new resource.
  void check_allocation() {
    require(sticky_error == cudaSuccess, sticky_error);
    require(!strikes(Fault::allocation), cudaErrorMemoryAllocation);
  }
  /// One that was never given before, and is none of CUDA's special ones.
  template <typename Handle>
  Handle new_handle() {
    check_allocation();
    return reinterpret_cast<Handle>(16 * ++handles_made_);
  }

  static inline thread_local int current_ordinal = 0;
  static inline thread_local cudaError_t last_error = cudaSuccess;
  static inline thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
  static inline thread_local bool is_in_callback = false;

  std::recursive_mutex mutex;
  Device devices[kDevices];
  Allocations pinned;
  std::map<cudaStream_t, std::shared_ptr<Stream>> streams;
  std::map<cudaEvent_t, Event> events;
  std::map<cudaMemPool_t, int> pools;                              ///< With their devices.
  std::map<const void*, Graph> graphs;                             ///< Executable ones too.
  std::map<cudaUserObject_t, std::shared_ptr<void>> user_objects;  ///< Until a graph has them.
  std::map<const void*, Kernel> kernels;
  std::map<cudaLibrary_t, Library> libraries;
  Activity activity;
  Script script;

  Fault fault = Fault::none;
  int successes_left = 0;
  cudaError_t sticky_error = cudaSuccess;

 private:
  Machine();
  void run_until(const Point& point);

  std::size_t handles_made_ = 0;
  Stream* running_ = nullptr;
  std::vector<std::shared_ptr<Stream>>
      queues_;  // Those of destroyed streams too, until they drain.
};

/// Runs the body of a runtime function under the machine's lock, and returns its status.
cudaError_t call(const std::function<void(Machine&)>& body);

}  // namespace cuda_on_cpu
