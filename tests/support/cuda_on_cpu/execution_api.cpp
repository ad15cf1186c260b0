// The runtime's functions for devices, errors, streams, events and kernels.

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <utility>

#include "tests/support/cuda_on_cpu/block.hpp"
#include "tests/support/cuda_on_cpu/launch.hpp"
#include "tests/support/cuda_on_cpu/machine.hpp"

namespace cuda_on_cpu {
namespace {

constexpr std::size_t kDefaultSharedBytes = std::size_t{48} << 10;
constexpr std::size_t kReservedSharedBytes = 1024;  // For each block.
constexpr int kThreadsPerMultiprocessor = 2048;
constexpr int kBlocksPerMultiprocessor = 32;
constexpr int kRegistersPerMultiprocessor = 65536;
constexpr unsigned kMaxGridX = 0x7FFFFFFF;
constexpr unsigned kMaxGridYZ = 65535;

const Properties& properties_of(Machine& machine, int ordinal) {
  require(ordinal >= 0 && ordinal < kDevices, cudaErrorInvalidDevice);
  return machine.devices[ordinal].properties;
}

// `__launch_bounds__` leaves a no-op at the kernel's entry for each warp; see device.hpp.
unsigned launch_bound([[maybe_unused]] const void* kernel) {
  unsigned warps = 0;
#ifdef __x86_64__
  if (kernel == nullptr) return kMaxBlockThreads;
  const auto* code = static_cast<const unsigned char*>(kernel);
  if (std::memcmp(code, "\xF3\x0F\x1E\xFA", 4) == 0) code += 4;  // endbr64
  while (code[warps] == 0x90) ++warps;
#endif
  return warps == 0 ? kMaxBlockThreads : 32 * warps;
}

unsigned max_threads(const void* kernel) {
  const auto& kernels = Machine::instance().kernels;
  return kernels.contains(kernel) ? kernels.at(kernel).max_threads : launch_bound(kernel);
}

std::size_t max_shared_bytes(Device& device, const void* kernel) {
  return device.shared_opt_ins.try_emplace(kernel, kDefaultSharedBytes).first->second;
}

// Work that is still queued finishes only after some polling.
void query(Machine& machine, const Point& point) {
  machine.refuse_during_capture();
  if (!point.reached() && random_below(4) == 0) machine.wait(point);
  require(point.reached(), cudaErrorNotReady);
}

}  // namespace

std::function<void()> Machine::prepare_launch(const void* kernel, dim3 grid, dim3 block,
                                              std::size_t shared_bytes,
                                              std::function<void()> thread) {
  const unsigned threads = block.x * block.y * block.z;
  require(threads > 0 && threads <= kMaxBlockThreads && block.z <= 64 && grid.x > 0 &&
              grid.x <= kMaxGridX && std::min(grid.y, grid.z) > 0 &&
              std::max(grid.y, grid.z) <= kMaxGridYZ,
          cudaErrorInvalidConfiguration);
  require(threads <= max_threads(kernel));
  require(shared_bytes <= max_shared_bytes(current(), kernel));
  require(sticky_error == cudaSuccess, sticky_error);
  require(!strikes(Fault::launch), cudaErrorLaunchOutOfResources);
  const KernelRun run{kernels.contains(kernel) && kernels[kernel].is_generated, threads,
                      shared_bytes};
  return [=, this] {
    if (strikes(Fault::kernel)) sticky_error = cudaErrorIllegalAddress;
    running_architecture = devices[running_->device].properties.architecture;
    if (sticky_error == cudaSuccess) run_grid(grid, block, shared_bytes, thread);
    const double seconds = script.seconds ? script.seconds(run) : 1e-5;
    running_->seconds += seconds;
    activity.kernel_seconds += seconds;
  };
}

const void* register_kernel(const void* kernel, Binder binder) {
  Machine& machine = Machine::instance();
  const std::scoped_lock lock(machine.mutex);
  machine.kernels.try_emplace(kernel, std::move(binder), launch_bound(kernel), false);
  return kernel;
}

cudaError_t launch(const void* kernel, dim3 grid, dim3 block, std::size_t shared_bytes,
                   cudaStream_t stream, std::function<void()> thread) {
  return call([&](Machine& machine) {
    Stream& queue = machine.find(stream);
    require(queue.device == Machine::current_ordinal, cudaErrorInvalidResourceHandle);
    machine.enqueue(queue,
                    machine.prepare_launch(kernel, grid, block, shared_bytes, std::move(thread)));
    ++machine.activity.launches[queue.device];
  });
}

}  // namespace cuda_on_cpu

using namespace cuda_on_cpu;

// NOLINTBEGIN(readability-identifier-naming)

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  std::function<void()> thread;
  const cudaError_t status =
      call([&](Machine& machine) { thread = machine.bind(kernel, arguments); });
  return status != cudaSuccess ? status : launch(kernel, grid, block, shared_bytes, stream, thread);
}

cudaError_t cudaDriverGetVersion(int* version) {
  return call([&](Machine&) { *version = CUDART_VERSION; });
}

cudaError_t cudaGetDeviceCount(int* count) {
  return call([&](Machine&) { *count = kDevices; });
}

cudaError_t cudaGetDevice(int* ordinal) {
  return call([&](Machine&) { *ordinal = Machine::current_ordinal; });
}

cudaError_t cudaSetDevice(int ordinal) {
  return call([&](Machine& machine) {
    properties_of(machine, ordinal);
    Machine::current_ordinal = ordinal;
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int ordinal) {
  return call([&](Machine& machine) {
    const Properties& card = properties_of(machine, ordinal);
    const std::map<cudaDeviceAttr, std::size_t> values = {
        {cudaDevAttrComputeCapabilityMajor, 9},
        {cudaDevAttrComputeCapabilityMinor, 0},
        {cudaDevAttrL2CacheSize, card.l2_bytes},
        {cudaDevAttrMaxBlocksPerMultiprocessor, kBlocksPerMultiprocessor},
        {cudaDevAttrMaxGridDimX, kMaxGridX},
        {cudaDevAttrMaxGridDimY, kMaxGridYZ},
        {cudaDevAttrMaxGridDimZ, kMaxGridYZ},
        {cudaDevAttrMaxRegistersPerMultiprocessor, kRegistersPerMultiprocessor},
        {cudaDevAttrMaxSharedMemoryPerBlock, kDefaultSharedBytes},
        {cudaDevAttrMaxSharedMemoryPerBlockOptin, card.shared_bytes},
        {cudaDevAttrMaxSharedMemoryPerMultiprocessor, card.shared_bytes + kReservedSharedBytes},
        {cudaDevAttrMaxThreadsPerBlock, kMaxBlockThreads},
        {cudaDevAttrMaxThreadsPerMultiProcessor, kThreadsPerMultiprocessor},
        {cudaDevAttrMemoryPoolsSupported, card.has_pools},
        {cudaDevAttrMultiProcessorCount, card.multiprocessors},
        {cudaDevAttrReservedSharedMemoryPerBlock, kReservedSharedBytes},
        {cudaDevAttrWarpSize, 32}};
    if (!values.contains(attribute)) undefined("the harness does not know this device attribute");
    *value = static_cast<int>(values.at(attribute));
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* result, int ordinal) {
  return call([&](Machine& machine) {
    const Properties& card = properties_of(machine, ordinal);
    *result = {};
    std::snprintf(result->name, sizeof result->name, "Simulated GPU %d", ordinal);
    result->major = 9;
    result->l2CacheSize = static_cast<int>(card.l2_bytes);
    result->maxBlocksPerMultiProcessor = kBlocksPerMultiprocessor;
    result->maxThreadsPerBlock = kMaxBlockThreads;
    result->maxThreadsPerMultiProcessor = kThreadsPerMultiprocessor;
    result->memoryPoolsSupported = card.has_pools;
    result->multiProcessorCount = card.multiprocessors;
    result->regsPerMultiprocessor = kRegistersPerMultiprocessor;
    result->reservedSharedMemPerBlock = kReservedSharedBytes;
    result->sharedMemPerBlock = kDefaultSharedBytes;
    result->sharedMemPerBlockOptin = card.shared_bytes;
    result->sharedMemPerMultiprocessor = card.shared_bytes + kReservedSharedBytes;
    result->totalGlobalMem = card.memory_bytes;
    result->warpSize = 32;
  });
}

cudaError_t cudaDeviceSynchronize() {
  return call([](Machine& machine) {
    machine.refuse_during_capture(true);
    ++machine.activity.device_waits;
    machine.wait_for_device(Machine::current_ordinal);
  });
}

cudaError_t cudaGetLastError() {
  call([](Machine&) {});
  return std::exchange(Machine::last_error, cudaSuccess);
}

const char* cudaGetErrorName(cudaError_t error) {
  switch (error) {
#define NAME(error) \
  case error:       \
    return #error;
    NAME(cudaSuccess)
    NAME(cudaErrorIllegalAddress)
    NAME(cudaErrorInitializationError)
    NAME(cudaErrorInvalidConfiguration)
    NAME(cudaErrorInvalidDevice)
    NAME(cudaErrorInvalidPitchValue)
    NAME(cudaErrorInvalidPtx)
    NAME(cudaErrorInvalidResourceHandle)
    NAME(cudaErrorInvalidValue)
    NAME(cudaErrorLaunchOutOfResources)
    NAME(cudaErrorMemoryAllocation)
    NAME(cudaErrorStreamCaptureInvalidated)
    NAME(cudaErrorStreamCaptureUnsupported)
#undef NAME
    default:
      return "cudaErrorUnknown";
  }
}

const char* cudaGetErrorString(cudaError_t error) { return cudaGetErrorName(error); }

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* result, unsigned flags) {
  return call([&](Machine& machine) {
    *result = machine.new_handle<cudaStream_t>();
    machine.streams[*result] =
        machine.add_stream(Machine::current_ordinal, (flags & cudaStreamNonBlocking) == 0);
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return call([&](Machine& machine) {
    require(machine.streams.erase(stream) == 1, cudaErrorInvalidResourceHandle);
  });
}

// The empty operation brings in the order between the default stream and blocking ones.
cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
  return call([&](Machine& machine) {
    Stream& stream = machine.find(handle);
    machine.refuse_captured(stream);
    machine.refuse_during_capture();
    machine.enqueue(stream, {});
    machine.wait(stream.end());
  });
}

cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  return call([&](Machine& machine) { *id = machine.find(stream).id; });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return call([&](Machine& machine) { query(machine, machine.find(stream).end()); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  return call([&](Machine& machine) {
    machine.enqueue(machine.find(stream), {}, {machine.find(event).point});
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* result, unsigned flags) {
  return call([&](Machine& machine) {
    *result = machine.new_handle<cudaEvent_t>();
    machine.events[*result] = {.device = Machine::current_ordinal,
                               .is_timed = (flags & cudaEventDisableTiming) == 0};
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return call([&](Machine& machine) {
    require(machine.events.erase(event) == 1, cudaErrorInvalidResourceHandle);
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t handle) {
  return call([&](Machine& machine) {
    Stream& stream = machine.find(handle);
    require(machine.find(event).device == stream.device, cudaErrorInvalidResourceHandle);
    machine.refuse_captured(stream);  // CUDA allows it, but the event could then never be read.
    const auto seconds = machine.find(event).seconds = std::make_shared<double>();
    machine.enqueue(stream, [seconds, &stream] { *seconds = stream.seconds; });
    machine.find(event).point = stream.end();
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return call([&](Machine& machine) {
    machine.refuse_during_capture();
    machine.wait(machine.find(event).point);
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t stop) {
  return call([&](Machine& machine) {
    for (const Event& event : {machine.find(start), machine.find(stop)}) {
      require(event.is_timed && event.seconds, cudaErrorInvalidResourceHandle);
      query(machine, event.point);
    }
    *milliseconds =
        static_cast<float>((*machine.find(stop).seconds - *machine.find(start).seconds) * 1e3);
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return call([&](Machine& machine) { query(machine, machine.find(event).point); });
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  return call([&](Machine& machine) {
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return;
    require(value >= 0 && std::cmp_less_equal(value, machine.current().properties.shared_bytes));
    machine.current().shared_opt_ins[kernel] = static_cast<std::size_t>(value);
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* result, const void* kernel) {
  return call([&](Machine& machine) {
    *result = {};
    result->maxThreadsPerBlock = static_cast<int>(max_threads(kernel));
    result->numRegs = 64;
    result->ptxVersion = machine.current().properties.architecture;
    result->maxDynamicSharedSizeBytes =
        static_cast<int>(max_shared_bytes(machine.current(), kernel));
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* kernel,
                                                                   int threads, size_t shared_bytes,
                                                                   unsigned) {
  return call([&](Machine& machine) {
    require(threads > 0);
    const std::size_t by_shared =
        (machine.current().properties.shared_bytes + kReservedSharedBytes) /
        (shared_bytes + kReservedSharedBytes);
    const bool fits = std::cmp_less_equal(threads, max_threads(kernel)) &&
                      shared_bytes <= max_shared_bytes(machine.current(), kernel);
    *blocks = fits ? std::min({kBlocksPerMultiprocessor, kThreadsPerMultiprocessor / threads,
                               static_cast<int>(by_shared)})
                   : 0;
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel,
                                                          int threads, size_t shared_bytes) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, kernel, threads,
                                                                shared_bytes, 0);
}

// NOLINTEND(readability-identifier-naming)
