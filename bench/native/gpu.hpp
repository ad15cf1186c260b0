#pragma once

#include <cstddef>
#include <memory>

/// The little of CUDA that a caller with rows on the device needs. Failures throw DeviceError.
namespace dagmill::bench::gpu {

std::shared_ptr<float[]> allocate(std::size_t count);
/// Copies in any direction, in order with the work on `stream()`, and waits.
void copy(float* to, const float* from, std::size_t count);
/// One stream for the whole program.
void* stream();
void wait();

}  // namespace dagmill::bench::gpu
