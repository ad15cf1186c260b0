#include "bench/native/gpu.hpp"
#include "dagmill/errors.hpp"

namespace dagmill::bench::gpu {
namespace {

[[noreturn]] void absent() { throw DeviceError("this build has no CUDA"); }

}  // namespace

std::shared_ptr<float[]> allocate(std::size_t /*count*/) { absent(); }
void copy(float* /*to*/, const float* /*from*/, std::size_t /*count*/) { absent(); }
void* stream() { absent(); }
void wait() { absent(); }

}  // namespace dagmill::bench::gpu
