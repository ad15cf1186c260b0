#pragma once

#include "host/runtime/backend.hpp"

namespace dagmill {

/// For one member that has stages and weights.
std::unique_ptr<Backend> make_cpu_stage_backend(const Member& member, const Options& options);

}  // namespace dagmill
