#pragma once

#include <optional>

#include "host/compile/stages/frame.hpp"
#include "host/compile/stages/ports.hpp"

namespace dagmill::stages {

/// Takes one position of a stage's units as its body, and says where that finds what it reads.
Stage make_stage(const Units& units, std::span<const Fusion> stages, std::uint32_t index,
                 Frame& frame, Paths& paths);

/// The live units that do not vary, if there are any, with all their values as outputs.
std::optional<Architecture> make_derived(const Units& units, const Frame& frame);

}  // namespace dagmill::stages
