#pragma once

#include "host/runtime/backend.hpp"

namespace dagmill {

std::unique_ptr<Backend> make_cpu_gradient_backend(std::span<const Member> members,
                                                   const Options& options);

}  // namespace dagmill
