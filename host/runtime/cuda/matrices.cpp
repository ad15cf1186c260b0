#include "host/runtime/cuda/matrices.hpp"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>

namespace dagmill::cuda {

std::optional<std::vector<std::uint16_t>> round_matrices(const Panels& panels,
                                                         std::span<const float> weights) {
  constexpr std::size_t kMatrix = std::size_t{kPanelSide} * kPanelSide;
  std::vector<float> exact(panels.place_count);
  for (const auto& [weight, place] : panels.placements) exact[place] += weights[weight];

  const std::size_t terms = term_count(panels.math);
  std::vector<std::uint16_t> rounded(exact.size() * terms);
  for (std::size_t place = 0; place < exact.size(); ++place) {
    float left = exact[place];
    for (std::size_t term = 0; term < terms && left != 0; ++term) {
      std::uint16_t& bits = rounded[(place / kMatrix * terms + term) * kMatrix + place % kMatrix];
      if (panels.math == Math::fp16) {
        const __half half = __float2half_rn(left);
        bits = __half_raw(half).x;
        left -= __half2float(half);
      } else {
        const __nv_bfloat16 half = __float2bfloat16_rn(left);
        bits = __nv_bfloat16_raw(half).x;
        left -= __bfloat162float(half);
      }
    }
    if (!std::isfinite(left)) return std::nullopt;
  }
  return rounded;
}

}  // namespace dagmill::cuda
