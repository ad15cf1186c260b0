// Stands in for the CUDA back end in a build without it.

#include "dagmill/errors.hpp"
#include "host/runtime/backend.hpp"

namespace dagmill {

namespace {

constexpr const char* kAbsent =
    "this dagmill was built without CUDA; use the CPU, or build it again with nvcc on the path";

}  // namespace

std::unique_ptr<Backend> make_cuda_backend(std::span<const Member> /*members*/,
                                           const Options& /*options*/, int /*ordinal*/,
                                           std::shared_ptr<void>& /*shared*/) {
  throw DeviceError(kAbsent);
}

std::string print_ptx(const Member& /*member*/) { throw DeviceError(kAbsent); }

int cuda_device_count() { return 0; }

bool cuda_has_started() { return false; }

std::vector<std::string> cuda_devices() { return {}; }

void cuda_synchronize(int /*ordinal*/, void* /*stream*/) {}

}  // namespace dagmill
