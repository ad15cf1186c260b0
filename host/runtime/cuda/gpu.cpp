#include "host/runtime/cuda/gpu.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <map>

#include "host/graph/message.hpp"
#include "host/runtime/backend.hpp"
#include "kernels/cuda/stages.hpp"

namespace dagmill {
namespace {

std::atomic<bool> started{false};
std::atomic<bool> forked{false};  // CUDA was started in an ancestor, and cannot be used here.

// Without a driver, the runtime leaves the count unwritten.
cudaError_t count_devices(int& count) {
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { forked = started.load(); });
  count = 0;
  if (forked) return cudaErrorInitializationError;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (cuda::succeeded(status) && count > 0) started = true;
  return status;
}

// The runtime reports an absent driver as one that is too old.
std::string why_absent(cudaError_t status, int count) {
  if (status == cudaSuccess) {
    return concat("this machine has ", count, count == 1 ? " GPU" : " GPUs");
  }
  int driver = 0;
  const bool has_driver = cuda::succeeded(cudaDriverGetVersion(&driver)) && driver > 0;
  return has_driver ? cudaGetErrorString(status) : "no NVIDIA driver is installed";
}

// Passes the ordinal on.
int refuse_after_fork(int ordinal) {
  if (forked) {
    throw DeviceError(
        "CUDA cannot be used in a forked child of a process that has used it; use the CPU, or "
        "start children with 'spawn'");
  }
  return ordinal;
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

namespace {

cudaMemPool_t make_pool(int ordinal, std::uint64_t kept_between_calls) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = ordinal;
  cudaMemPool_t pool = nullptr;
  check(cudaMemPoolCreate(&pool, &properties), "creating a memory pool");
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept_between_calls),
        "creating a memory pool");
  return pool;
}

}  // namespace

bool succeeded(cudaError_t status) {
  if (status != cudaSuccess) cudaGetLastError();
  return status == cudaSuccess;
}

void check(cudaError_t status, const char* action) {
  if (succeeded(status)) return;
  const std::string message = concat("CUDA failed while ", action, ": ", cudaGetErrorString(status),
                                     " (", cudaGetErrorName(status), ")");
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory(message);
  throw DeviceError(message);
}

bool is_capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &status), "looking at a stream");
  return status != cudaStreamCaptureStatusNone;
}

bool is_forked() { return forked; }

Channel::~Channel() {
  if (pinned != nullptr) succeeded(cudaFreeHost(pinned));
  if (stream != nullptr) succeeded(cudaStreamDestroy(stream));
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
  refuse_after_fork(ordinal);
  int count = 0;
  const cudaError_t status = count_devices(count);
  if (ordinal < 0 || ordinal >= count) {
    throw DeviceError(concat("cuda:", ordinal, " is not available: ", why_absent(status, count),
                             "; use another device, such as 'cpu'"));
  }

  // Never destroyed, since the runtime may already be gone when the process ends.
  static std::mutex mutex;
  static auto& gpus = *new std::map<int, Gpu>;
  const std::scoped_lock lock(mutex);
  Gpu& gpu = gpus[ordinal];
  if (gpu.model_stream == nullptr) {
    gpu.ordinal = ordinal;
    gpu.set_up();
  }
  return gpu;
}

void Gpu::set_up() {
  const CurrentGpu current(ordinal);
  const auto attribute = [&](cudaDeviceAttr name) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, name, ordinal), "reading a GPU's properties");
    return value;
  };
  const int shared_bytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  multiprocessors = attribute(cudaDevAttrMultiProcessorCount);
  block_shared_bytes = shared_bytes;
  l2_bytes = attribute(cudaDevAttrL2CacheSize);
  check(Kernels<float>::load(shared_bytes, architecture), "loading the kernels");
  check(Kernels<double>::load(shared_bytes, architecture), "loading the kernels");
  check(StageKernels<float>::load(shared_bytes), "loading the kernels");
  check(StageKernels<double>::load(shared_bytes), "loading the kernels");

  if (attribute(cudaDevAttrMemoryPoolsSupported) != 0) {
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "reading a GPU's properties");
    scratch_pool = make_pool(ordinal, std::min(std::size_t{2} << 30, total / 8));
    model_pool = make_pool(ordinal, std::size_t{64} << 20);
  }
  check(cudaStreamCreateWithFlags(&model_stream, cudaStreamNonBlocking), "creating a stream");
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
  clean_up(gpu->ordinal, [&] {
    std::unique_ptr<Channel> owned(channel);
    if (!succeeded(cudaStreamSynchronize(channel->stream))) return;
    const std::scoped_lock lock(gpu->mutex_);
    if (gpu->idle_channels_.size() < kMostKept) gpu->idle_channels_.push_back(std::move(owned));
  });
}

CurrentGpu::CurrentGpu(int ordinal) : CurrentGpu(refuse_after_fork(ordinal), std::nothrow) {
  check(status_, "choosing a GPU");
}

CurrentGpu::CurrentGpu(int ordinal, std::nothrow_t) noexcept {
  int current = ordinal;
  status_ = cudaGetDevice(&current);
  if (current != ordinal) {
    status_ = cudaSetDevice(ordinal);
    previous_ = current;
  }
  succeeded(status_);
  succeeded(cudaThreadExchangeStreamCaptureMode(&previous_mode_));
}

CurrentGpu::~CurrentGpu() {
  succeeded(cudaThreadExchangeStreamCaptureMode(&previous_mode_));
  if (previous_ >= 0) succeeded(cudaSetDevice(previous_));
}

}  // namespace cuda
}  // namespace dagmill
