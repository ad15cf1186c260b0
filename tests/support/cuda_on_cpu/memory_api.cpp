// The runtime's functions for memory and copies.

#include <cstdlib>
#include <cstring>
#include <new>

#include "tests/support/cuda_on_cpu/block.hpp"
#include "tests/support/cuda_on_cpu/machine.hpp"

namespace cuda_on_cpu {
namespace {

constexpr std::align_val_t kPinnedAlignment{256};

// The device in whose address range this lies, or -1.
int device_of(const Machine& machine, const void* address) {
  for (int i = 0; i < kDevices; ++i) {
    if (machine.devices[i].arena.spans(address)) return i;
  }
  return -1;
}

void* allocate(Machine& machine, int ordinal, std::size_t size) {
  machine.check_allocation();
  if (size == 0) return nullptr;
  Device& device = machine.devices[ordinal];
  void* start = device.arena.allocate(size, device.properties.memory_bytes);
  if (start == nullptr) {
    machine.wait_for_device(ordinal);  // Queued frees may make room.
    start = device.arena.allocate(size, device.properties.memory_bytes);
  }
  require(start != nullptr, cudaErrorMemoryAllocation);
  return start;
}

std::function<void()> release_of(Machine& machine, void* start) {
  const int ordinal = device_of(machine, start);
  require(ordinal >= 0);
  Arena& arena = machine.devices[ordinal].arena;
  require(arena.allocations().sizes.contains(static_cast<char*>(start)));
  return [&machine, &arena, ordinal, start] {
    machine.open_only(ordinal);
    arena.release(start);
  };
}

// The junk arrives in stream order, so it overwrites what another stream writes too early. What a
// capture allocates belongs to its graph.
void* allocate_on(Machine& machine, Stream& stream, int ordinal, std::size_t size) {
  void* const start = allocate(machine, ordinal, size);
  machine.enqueue(stream, [&machine, ordinal, start, size] {
    machine.open_only(ordinal);
    fill_with_junk(start, size);
  });
  if (stream.capture == cudaStreamCaptureStatusNone) return start;
  machine.graphs[stream.graph].owned.emplace_back(start, [&machine](void* memory) {
    release_of(machine, memory)();
    machine.open_only(-1);
  });
  return start;
}

// One end of a copy.
struct Rectangle {
  void check(const Machine& machine, std::size_t width, std::size_t height) const {
    require(start != nullptr);
    require(pitch >= width, cudaErrorInvalidPitchValue);
    const std::size_t extent = pitch * (height - 1) + width;
    if (device >= 0) require(machine.devices[device].arena.allocations().hold(start, extent));
    if (machine.pinned.hold(start)) require(machine.pinned.hold(start, extent));
  }

  char* start;
  std::size_t pitch;
  int device;
};

void copy_rows(Rectangle to, Rectangle from, std::size_t width, std::size_t height) {
  for (std::size_t row = 0; row < height; ++row) {
    std::memcpy(to.start + row * to.pitch, from.start + row * from.pitch, width);
  }
}

}  // namespace
}  // namespace cuda_on_cpu

using namespace cuda_on_cpu;

// NOLINTBEGIN(readability-identifier-naming)

cudaError_t cudaMalloc(void** result, size_t size) {
  return call([&](Machine& machine) {
    machine.refuse_during_capture();
    *result = allocate(machine, Machine::current_ordinal, size);
    machine.open_only(Machine::current_ordinal);
    fill_with_junk(*result, size);
    machine.open_only(-1);
  });
}

cudaError_t cudaFree(void* start) {
  return call([&](Machine& machine) {
    if (start == nullptr) return;
    machine.refuse_during_capture();
    const std::function<void()> release = release_of(machine, start);
    ++machine.activity.device_waits;
    machine.wait_for_device(device_of(machine, start));
    release();
    machine.open_only(-1);
  });
}

cudaError_t cudaMallocAsync(void** result, size_t size, cudaStream_t handle) {
  return call([&](Machine& machine) {
    Stream& stream = machine.find(handle);
    *result = allocate_on(machine, stream, stream.device, size);
  });
}

cudaError_t cudaMallocFromPoolAsync(void** result, size_t size, cudaMemPool_t pool,
                                    cudaStream_t stream) {
  return call([&](Machine& machine) {
    require(machine.pools.contains(pool));
    *result = allocate_on(machine, machine.find(stream), machine.pools[pool], size);
  });
}

cudaError_t cudaFreeAsync(void* start, cudaStream_t stream) {
  return call([&](Machine& machine) {
    Stream& queue = machine.find(stream);
    if (start == nullptr || queue.capture != cudaStreamCaptureStatusNone) return;
    machine.enqueue(queue, release_of(machine, start));
  });
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* result, const cudaMemPoolProps* properties) {
  return call([&](Machine& machine) {
    const cudaMemLocation location = properties->location;
    require(properties->allocType == cudaMemAllocationTypePinned);
    require(location.type == cudaMemLocationTypeDevice && location.id >= 0 &&
            location.id < kDevices);
    require(machine.devices[location.id].properties.has_pools, cudaErrorNotSupported);
    *result = machine.new_handle<cudaMemPool_t>();
    machine.pools[*result] = location.id;
  });
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
  return call([&](Machine& machine) { require(machine.pools.erase(pool) == 1); });
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr, void* value) {
  return call([&](Machine& machine) { require(machine.pools.contains(pool) && value != nullptr); });
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t) {
  return call([&](Machine& machine) { require(machine.pools.contains(pool)); });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return call([&](Machine& machine) {
    *total = machine.current().properties.memory_bytes;
    *free = *total - std::min(*total, machine.current().arena.allocations().bytes);
  });
}

cudaError_t cudaHostAlloc(void** result, size_t size, unsigned) {
  return call([&](Machine& machine) {
    machine.refuse_during_capture();
    machine.check_allocation();
    *result = nullptr;
    if (size == 0) return;
    *result = operator new((size + 7) / 8 * 8, kPinnedAlignment);
    fill_with_junk(*result, size);
    machine.pinned.sizes[static_cast<char*>(*result)] = size;
    machine.pinned.bytes += size;
  });
}

cudaError_t cudaMallocHost(void** result, size_t size) { return cudaHostAlloc(result, size, 0); }

// It is not documented to wait for copies in flight, so it does not.
cudaError_t cudaFreeHost(void* start) {
  return call([&](Machine& machine) {
    if (start == nullptr) return;
    machine.refuse_during_capture();
    const auto range = machine.pinned.sizes.extract(static_cast<char*>(start));
    require(!range.empty());
    machine.pinned.bytes -= range.mapped();
    operator delete(start, kPinnedAlignment);
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  return call([&](Machine& machine) {
    *attributes = {.type = cudaMemoryTypeUnregistered, .device = cudaInvalidDeviceId};
    const int ordinal = device_of(machine, address);
    void* const pointer = const_cast<void*>(address);
    if (ordinal >= 0 && machine.devices[ordinal].arena.allocations().hold(address)) {
      *attributes = {cudaMemoryTypeDevice, ordinal, pointer, nullptr};
    } else if (machine.pinned.hold(address)) {
      *attributes = {cudaMemoryTypeHost, 0, pointer, pointer};
    }
  });
}

// All is read and written when the stream gets there. A pageable source may also be staged at once,
// so it has to stay as it is until then.
cudaError_t cudaMemcpy2DAsync(void* target, size_t target_pitch, const void* source,
                              size_t source_pitch, size_t width, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
  return call([&](Machine& machine) {
    if (width == 0 || height == 0) return;
    const Rectangle to{static_cast<char*>(target), target_pitch, device_of(machine, target)};
    const Rectangle from{static_cast<char*>(const_cast<void*>(source)), source_pitch,
                         device_of(machine, source)};
    to.check(machine, width, height);
    from.check(machine, width, height);
    require(kind == cudaMemcpyDefault ||
            kind == (from.device < 0 ? 0 : 2) + (to.device < 0 ? 0 : 1));
    require(machine.sticky_error == cudaSuccess, machine.sticky_error);
    require(!machine.strikes(Fault::copy), cudaErrorUnknown);

    std::shared_ptr<char[]> staging;
    if (from.device < 0 && !machine.pinned.hold(source)) {
      staging.reset(new char[width * height]);
      copy_rows({staging.get(), width, -1}, from, width, height);
    }
    const bool pinned[] = {machine.pinned.hold(to.start), machine.pinned.hold(from.start)};
    machine.enqueue(machine.find(stream), [=, &machine, staging = std::move(staging)] {
      if (machine.sticky_error != cudaSuccess) return;
      for (int i = 0; const Rectangle& end : {to, from}) {
        const bool freed = end.device < 0
                               ? pinned[i] && !machine.pinned.hold(end.start)
                               : !machine.devices[end.device].arena.allocations().hold(end.start);
        if (freed) undefined("memory was freed while a copy of it was queued");
        if (end.device >= 0) machine.devices[end.device].arena.set_open(true);
        ++i;
      }
      for (std::size_t row = 0; staging && row < height; ++row) {
        if (std::memcmp(&staging[row * width], from.start + row * from.pitch, width) == 0) continue;
        undefined("pageable memory was changed or freed while a copy of it was queued");
      }
      copy_rows(to, from, width, height);
    });
  });
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return cudaMemcpy2DAsync(target, size, source, size, size, 1, kind, stream);
}

// From pageable memory to a device it may return once the source is staged, before the data lands.
cudaError_t cudaMemcpy(void* target, const void* source, size_t size, cudaMemcpyKind kind) {
  return call([&](Machine& machine) {
    Stream& stream = *machine.current().default_stream;
    const bool is_staged = device_of(machine, target) >= 0 && device_of(machine, source) < 0 &&
                           !machine.pinned.hold(source);
    const auto* const first = static_cast<const char*>(source);
    const auto staged =
        std::make_shared<std::vector<char>>(first, is_staged ? first + size : first);
    const cudaError_t status =
        cudaMemcpyAsync(target, is_staged ? staged->data() : source, size, kind, nullptr);
    require(status == cudaSuccess, status);
    machine.enqueue(stream, [staged] {});
    if (!is_staged) machine.wait(stream.end());
  });
}

cudaError_t cudaMemsetAsync(void* target, int value, size_t size, cudaStream_t handle) {
  return call([&](Machine& machine) {
    if (size == 0) return;
    Stream& stream = machine.find(handle);
    require(machine.devices[stream.device].arena.allocations().hold(target, size));
    machine.enqueue(stream, [=] { std::memset(target, value, size); });
  });
}

// NOLINTEND(readability-identifier-naming)
