#pragma once

#include <optional>
#include <span>
#include <vector>

#include "host/compile/panels.hpp"

namespace dagmill::cuda {

/// The `weights` of a PanelView, from those of the panels' program. There are none if a weight is
/// not finite in 16 bits.
std::optional<std::vector<std::uint16_t>> round_matrices(const Panels& panels,
                                                         std::span<const float> weights);

}  // namespace dagmill::cuda
