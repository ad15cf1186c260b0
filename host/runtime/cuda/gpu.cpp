#include "host/runtime/cuda/gpu.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <map>

#include "host/graph/message.hpp"
#include "host/runtime/backend.hpp"
#include "kernels/cuda/kernels.hpp"

namespace dagmill {
namespace {

std::atomic<bool> started{false};
std::atomic<bool> forked{false};  // CUDA was started in an ancestor, and cannot be used here.

// Reporting an error leaves it as the thread's last one too, for Thrust or the application to trip
// over.
cudaError_t cleared(cudaError_t status) {
  if (status != cudaSuccess) cudaGetLastError();
  return status;
}

// Without a driver, the runtime leaves the count unwritten.
cudaError_t count_devices(int& count) {
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { forked = started.load(); });
  count = 0;
  if (forked) return cudaErrorInitializationError;
  const cudaError_t status = cleared(cudaGetDeviceCount(&count));
  if (count > 0) started = true;
  return status;
}

void refuse_after_fork() {
  if (forked) {
    throw DeviceError(
        "CUDA cannot be used in a forked child of a process that has used it; use the CPU, or "
        "start children with 'spawn'");
  }
}

}  // namespace

int cuda_device_count() {
  int count = 0;
  count_devices(count);
  return count;
}

bool cuda_has_started() { return started; }

std::vector<std::string> cuda_devices() {
  std::vector<std::string> names;
  for (int ordinal = 0, count = cuda_device_count(); ordinal < count; ++ordinal) {
    cudaDeviceProp properties{};
    cuda::check(cudaGetDeviceProperties(&properties, ordinal), "reading a GPU's name");
    names.emplace_back(properties.name);
  }
  return names;
}

void cuda_synchronize(int ordinal, void* stream) {
  const cuda::CurrentGpu current(ordinal);
  cuda::check(cudaStreamSynchronize(static_cast<cudaStream_t>(stream)), "running a model");
}

namespace cuda {

void check(cudaError_t status, const char* action) {
  if (cleared(status) == cudaSuccess) return;
  const std::string message = concat("CUDA failed while ", action, ": ", cudaGetErrorString(status),
                                     " (", cudaGetErrorName(status), ")");
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory(message);
  throw DeviceError(message);
}

Channel::~Channel() {
  if (pinned != nullptr) cleared(cudaFreeHost(pinned));
  if (stream != nullptr) cleared(cudaStreamDestroy(stream));
}

void Channel::reserve(std::size_t bytes) {
  if (bytes <= capacity) return;
  capacity = 0;
  if (pinned != nullptr) {
    check(cudaFreeHost(std::exchange(pinned, nullptr)), "freeing pinned memory");
  }
  void* memory = nullptr;
  check(cudaMallocHost(&memory, bytes), "pinning host memory");
  pinned = static_cast<std::byte*>(memory);
  capacity = bytes;
}

Gpu& Gpu::get(int ordinal) {
  refuse_after_fork();
  int count = 0;
  const cudaError_t status = count_devices(count);
  if (ordinal < 0 || ordinal >= count) {
    const std::string cause =
        status == cudaSuccess ? concat("this machine has ", count, count == 1 ? " GPU" : " GPUs")
                              : cudaGetErrorString(status);
    throw DeviceError(concat("cuda:", ordinal, " is not available: ", cause,
                             "; use another device, such as 'cpu'"));
  }

  // Never destroyed, since the runtime may already be gone when the process ends.
  static std::mutex mutex;
  static auto& gpus = *new std::map<int, Gpu>;
  const std::scoped_lock lock(mutex);
  Gpu& gpu = gpus[ordinal];
  if (gpu.pool != nullptr) return gpu;

  const CurrentGpu current(ordinal);
  const auto attribute = [&](cudaDeviceAttr name) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, name, ordinal), "reading a GPU's properties");
    return value;
  };
  const int shared_bytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  gpu.ordinal = ordinal;
  gpu.multiprocessors = attribute(cudaDevAttrMultiProcessorCount);
  gpu.block_shared_bytes = shared_bytes;
  gpu.l2_bytes = attribute(cudaDevAttrL2CacheSize);
  check(Kernels<float>::allow_shared_memory(shared_bytes), "loading the kernels");
  check(Kernels<double>::allow_shared_memory(shared_bytes), "loading the kernels");

  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = ordinal;
  check(cudaMemPoolCreate(&gpu.pool, &properties), "creating a memory pool");
  std::uint64_t kept_between_calls = std::uint64_t{1} << 30;
  check(cudaMemPoolSetAttribute(gpu.pool, cudaMemPoolAttrReleaseThreshold, &kept_between_calls),
        "creating a memory pool");
  return gpu;
}

Gpu::Lease Gpu::lease_channel() {
  const std::scoped_lock lock(mutex_);
  std::unique_ptr<Channel> channel;
  if (idle_channels_.empty()) {
    channel = std::make_unique<Channel>();
    check(cudaStreamCreateWithFlags(&channel->stream, cudaStreamNonBlocking), "creating a stream");
  } else {
    channel = std::move(idle_channels_.back());
    idle_channels_.pop_back();
  }
  return {channel.release(), {this}};
}

void Gpu::ReturnChannel::operator()(Channel* channel) const {
  constexpr std::size_t kMostKept = 8;
  std::unique_ptr<Channel> owned(channel);
  if (cleared(cudaStreamSynchronize(channel->stream)) != cudaSuccess) return;
  const std::scoped_lock lock(gpu->mutex_);
  if (gpu->idle_channels_.size() < kMostKept) gpu->idle_channels_.push_back(std::move(owned));
}

CurrentGpu::CurrentGpu(int ordinal) {
  refuse_after_fork();
  int current = 0;
  check(cudaGetDevice(&current), "reading the current GPU");
  if (current == ordinal) return;
  check(cudaSetDevice(ordinal), "choosing a GPU");
  previous_ = current;
}

CurrentGpu::~CurrentGpu() {
  if (previous_ >= 0) cleared(cudaSetDevice(previous_));
}

Scratch::Scratch(const Gpu& gpu, std::size_t bytes, cudaStream_t stream) {
  if (bytes == 0) return;
  void* memory = nullptr;
  check(cudaMallocFromPoolAsync(&memory, bytes, gpu.pool, stream), "allocating scratch memory");
  memory_ = {memory, {stream}};
}

void Scratch::Free::operator()(void* memory) const { cleared(cudaFreeAsync(memory, stream)); }

const void* Upload::place_bytes(std::span<const std::byte> bytes) {
  constexpr std::size_t kAlignment = 32;
  const std::size_t offset = size_;
  size_ += (bytes.size() + kAlignment - 1) / kAlignment * kAlignment;
  if (!memory_) return nullptr;
  std::ranges::copy(bytes, staged_.data() + offset);
  return memory_.get() + offset;
}

void Upload::allocate() {
  staged_.resize(std::exchange(size_, 0));
  void* memory = nullptr;
  check(cudaMalloc(&memory, staged_.size()), "allocating memory for a model");
  memory_.reset(static_cast<std::byte*>(memory));
}

// A copy from pageable memory may return before it has arrived, and any stream may read it next.
void Upload::finish(Gpu& gpu) {
  const Gpu::Lease channel = gpu.lease_channel();
  check(cudaMemcpyAsync(memory_.get(), staged_.data(), staged_.size(), cudaMemcpyHostToDevice,
                        channel->stream),
        "copying a model");
  check(cudaStreamSynchronize(channel->stream), "copying a model");
  staged_ = std::vector<std::byte>();
}

void Upload::Free::operator()(std::byte* memory) const {
  try {
    const CurrentGpu current(ordinal);
    cleared(cudaDeviceSynchronize());
    cleared(cudaFree(memory));
  } catch (
      const DeviceError&) {  // NOLINT(bugprone-empty-catch): CUDA is gone, and the memory with it.
  }
}

}  // namespace cuda
}  // namespace dagmill
