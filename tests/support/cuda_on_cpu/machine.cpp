#include "tests/support/cuda_on_cpu/machine.hpp"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "tests/support/cuda_on_cpu/block.hpp"

namespace cuda_on_cpu {
namespace {

constexpr std::size_t kArenaBytes = 2 * Properties{}.memory_bytes;
constexpr std::size_t kAlignment = 256;
// A real queue is finite too: past it, the host blocks.
constexpr std::size_t kQueueDepth = 1024;

}  // namespace

bool Allocations::hold(const void* start, std::size_t size) const {
  const auto* const first = static_cast<const char*>(start);
  auto range = sizes.upper_bound(first);
  if (range == sizes.begin()) return false;
  --range;
  return static_cast<std::size_t>(first - range->first) + size <= range->second;
}

Arena::Arena()
    : base_(static_cast<char*>(
          mmap(nullptr, kArenaBytes, PROT_NONE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0))) {
  if (base_ == MAP_FAILED) undefined("the harness ran out of address space");
}

// Takes the first gap, so that a stale pointer soon meets someone else's data.
void* Arena::allocate(std::size_t size, std::size_t capacity) {
  if (size > capacity || allocations_.bytes > capacity - size) return nullptr;
  const auto footprint = [](std::size_t bytes) { return (bytes / kAlignment + 2) * kAlignment; };
  std::size_t offset = kAlignment;
  for (const auto& [start, taken] : allocations_.sizes) {
    if (base_ + offset + footprint(size) <= start) break;
    offset = static_cast<std::size_t>(start - base_) + footprint(taken);
  }
  const std::size_t end = offset + footprint(size);
  if (end > kArenaBytes) return nullptr;
  if (end > reach_) {
    ASAN_POISON_MEMORY_REGION(base_ + reach_, end - reach_);
    reach_ = end;
    if (open_) mprotect(base_, reach_, PROT_READ | PROT_WRITE);
  }
  ASAN_UNPOISON_MEMORY_REGION(base_ + offset, size);
  allocations_.sizes[base_ + offset] = size;
  allocations_.bytes += size;
  return base_ + offset;
}

void Arena::release(void* start) {
  const auto range = allocations_.sizes.extract(static_cast<char*>(start));
  if (!range) undefined("device memory is freed twice");
  fill_with_junk(start, range.mapped());
  ASAN_POISON_MEMORY_REGION(start, range.mapped());
  allocations_.bytes -= range.mapped();
}

void Arena::set_open(bool open) {
  if (open != open_) mprotect(base_, reach_, open ? PROT_READ | PROT_WRITE : PROT_NONE);
  open_ = open;
}

bool Arena::spans(const void* address) const {
  return address >= base_ && address < base_ + kArenaBytes;
}

bool Point::reached() const { return !stream || stream->finished >= count; }

Machine::Machine() {
  for (int i = 0; i < kDevices; ++i) devices[i].default_stream = add_stream(i, true);
  devices[1].properties.multiprocessors = 2;
  devices[1].properties.architecture = 75;
  devices[1].properties.shared_bytes = std::size_t{99} << 10;
  devices[1].properties.has_pools = false;
}

Machine& Machine::instance() {
  static Machine& machine = *new Machine;
  return machine;
}

std::shared_ptr<Stream> Machine::add_stream(int device, bool blocking) {
  std::erase_if(queues_,
                [](auto& stream) { return stream.use_count() == 1 && stream->queue.empty(); });
  const auto stream = queues_.emplace_back(std::make_shared<Stream>());
  stream->id = ++handles_made_;
  stream->device = device;
  stream->blocking = blocking;
  return stream;
}

Stream& Machine::find(cudaStream_t handle) {
  if (handle == nullptr || handle == cudaStreamLegacy || handle == cudaStreamPerThread) {
    return *current().default_stream;
  }
  if (!streams.contains(handle)) undefined("a stream is used that does not exist");
  return *streams[handle];
}

Event& Machine::find(cudaEvent_t handle) {
  if (!events.contains(handle)) undefined("an event is used that does not exist");
  return events[handle];
}

void Machine::enqueue(Stream& stream, std::function<void()> run, std::vector<Point> after) {
  if (stream.capture != cudaStreamCaptureStatusNone) {
    require(stream.capture == cudaStreamCaptureStatusActive, cudaErrorStreamCaptureInvalidated);
    return graphs[stream.graph].operations.push_back(std::move(run));
  }
  const Stream* const default_stream = devices[stream.device].default_stream.get();
  for (const std::shared_ptr<Stream>& other : queues_) {
    const bool ordered = stream.blocking && other->blocking && other->device == stream.device &&
                         (&stream == default_stream) != (other.get() == default_stream);
    if (ordered && !other->queue.empty()) after.push_back(other->end());
  }
  stream.queue.push_back({std::move(after), std::move(run)});
  if (stream.queue.size() >= kQueueDepth) wait(stream.end());
}

void Machine::run_until(const Point& point) {
  while (!point.reached()) {
    Stream& stream = *point.stream;
    for (const Point& earlier : stream.queue.front().after) run_until(earlier);
    if (const std::function<void()>& run = stream.queue.front().run) {
      open_only(stream.device);
      running_ = &stream;
      run();
    }
    stream.queue.pop_front();
    ++stream.finished;
  }
}

void Machine::wait(const Point& point) {
  if (random_below(4) == 0) run_until(queues_[random_below(queues_.size())]->end());
  run_until(point);
  open_only(-1);
}

void Machine::wait_for_device(int ordinal) {
  for (const std::shared_ptr<Stream>& stream : queues_) {
    if (stream->device == ordinal && !stream->queue.empty()) wait(stream->end());
  }
}

void Machine::open_only(int ordinal) {
  for (int i = 0; i < kDevices; ++i) devices[i].arena.set_open(i == ordinal);
}

std::function<void()> Machine::bind(const void* kernel, void** arguments) {
  require(kernels.contains(kernel), cudaErrorInvalidDeviceFunction);
  return kernels[kernel].bind(arguments[0]);
}

void Machine::refuse_during_capture(bool always) {
  if (!always && capture_mode == cudaStreamCaptureModeRelaxed) return;
  for (const auto& [handle, stream] : streams) refuse_captured(*stream);
}

void Machine::refuse_captured(Stream& stream) {
  if (stream.capture == cudaStreamCaptureStatusNone) return;
  stream.capture = cudaStreamCaptureStatusInvalidated;
  throw cudaErrorStreamCaptureUnsupported;
}

bool Machine::strikes(Fault kind) { return kind == fault && successes_left-- == 0; }

// After a sticky error a call still has its effect, so that releases can be counted.
cudaError_t call(const std::function<void(Machine&)>& body) {
  static const pid_t first_process = getpid();
  if (getpid() != first_process) return Machine::last_error = cudaErrorInitializationError;
  if (Machine::is_in_callback) undefined("a callback of the driver's calls CUDA");
  Machine& machine = Machine::instance();
  const std::scoped_lock lock(machine.mutex);
  ++machine.activity.calls;
  try {
    body(machine);
    require(machine.sticky_error == cudaSuccess, machine.sticky_error);
    return cudaSuccess;
  } catch (const cudaError_t error) {
    if (error != cudaErrorNotReady) Machine::last_error = error;
    return error;
  }
}

Properties& properties(int ordinal) { return Machine::instance().devices[ordinal].properties; }

void follow(Script script) {
  call([&](Machine& machine) { machine.script = std::move(script); });
}

void inject(Fault fault, int successes) {
  Machine& machine = Machine::instance();
  const std::scoped_lock lock(machine.mutex);
  machine.fault = fault;
  machine.successes_left = successes;
  machine.sticky_error = cudaSuccess;
}

bool fault_happened() {
  Machine& machine = Machine::instance();
  const std::scoped_lock lock(machine.mutex);
  return machine.successes_left < 0;
}

Usage usage() {
  Machine& machine = Machine::instance();
  const std::scoped_lock lock(machine.mutex);
  Usage usage{0, machine.pinned.bytes,
              machine.streams.size() + machine.events.size() + machine.pools.size() +
                  machine.graphs.size()};
  for (int i = 0; i < kDevices; ++i) machine.wait_for_device(i);
  for (const Device& device : machine.devices) {
    usage.device_bytes += device.arena.allocations().bytes;
  }
  return usage;
}

Activity activity() {
  Machine& machine = Machine::instance();
  const std::scoped_lock lock(machine.mutex);
  return machine.activity;
}

}  // namespace cuda_on_cpu
