#pragma once

#include <cstdint>

#include "dagmill/model.hpp"

namespace dagmill::conformance {

inline constexpr std::size_t kMixedInputs = 72;
inline constexpr std::size_t kMixedOutputs = 12;

/// A small seeded network of tensor nodes and scalar nodes: layers on an image of rank 1 to 3, and
/// then on its pixels as tokens. Its values stay near 1, and its weights are exact in float32.
Model mixed_network(std::uint64_t seed);

/// A 3 x 3 convolution of a 3 x 3 image with a residual, of which `density` of the weights are not
/// 0.
Model wide_convolution(std::int64_t channels, std::int64_t outputs, double density);

Model wide_attention(std::int64_t tokens, std::int64_t heads);

}  // namespace dagmill::conformance
