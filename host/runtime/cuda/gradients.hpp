#pragma once

#include "host/runtime/backend.hpp"
#include "host/runtime/cuda/gpu.hpp"

namespace dagmill {

/// `gpu` is current.
std::unique_ptr<Backend> make_cuda_gradient_backend(std::span<const Member> members,
                                                    const Options& options, cuda::Gpu& gpu);

}  // namespace dagmill
