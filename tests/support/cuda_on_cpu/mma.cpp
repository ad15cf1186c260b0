#include "tests/support/cuda_on_cpu/mma.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "tests/support/cuda_on_cpu/block.hpp"

namespace cuda_on_cpu {
namespace {

struct Format {
  int fraction_bits;
  int bias;
  [[nodiscard]] int infinity() const { return (2 * bias + 1) << fraction_bits; }
};

Format format_of(Half half) { return half == Half::float16 ? Format{10, 15} : Format{7, 127}; }

struct Fragments {
  unsigned a[4];
  unsigned b[2];
};

}  // namespace

std::uint16_t round_to(Half half, float value) {
  const Format format = format_of(half);
  if (std::isnan(value)) return 0x7FFF;
  int bits = std::isinf(value) ? format.infinity() : 0;
  if (std::isfinite(value) && value != 0) {
    const int exponent = std::max(std::ilogb(value), 1 - format.bias);
    const auto units = static_cast<int>(
        std::nearbyint(std::ldexp(std::abs(double{value}), format.fraction_bits - exponent)));
    bits =
        std::min(((exponent + format.bias - 1) << format.fraction_bits) + units, format.infinity());
  }
  return static_cast<std::uint16_t>(bits | (std::signbit(value) ? 0x8000 : 0));
}

float widen(Half half, std::uint16_t bits) {
  if (half == Half::bfloat16) return std::bit_cast<float>(std::uint32_t{bits} << 16);
  const std::uint32_t size = bits & 0x7FFFU;
  const float magnitude = size >= 0x7C00 ? std::bit_cast<float>(0x7F800000 | size << 13)
                                         : std::bit_cast<float>(size << 13) * 0x1p112F;
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

// Lane 4 g + t holds the rows g and g + 8 of a and c, and column g of b. Of the inner axis it holds
// 2t, 2t + 1, 2t + 8 and 2t + 9, and of c the columns 2t and 2t + 1. The products are exact, and
// their sum is cut off towards zero.
void multiply_fragments(Half half, const unsigned (&a)[4], const unsigned (&b)[2], float (&c)[4]) {
  const Fragments mine{{a[0], a[1], a[2], a[3]}, {b[0], b[1]}};
  std::array<Fragments, 32> warp;
  const unsigned lane = gather_warp(&mine, sizeof mine, warp.data());
  const auto element = [&](unsigned word, unsigned k) {
    return double{widen(half, static_cast<std::uint16_t>(word >> (k % 2 * 16)))};
  };
  for (unsigned i = 0; i < 4; ++i) {
    const unsigned column = lane % 4 * 2 + i % 2;
    double sum = c[i];
    for (unsigned k = 0; k < 16; ++k) {
      sum += element(warp[lane / 4 * 4 + k % 8 / 2].a[k / 8 * 2 + i / 2], k) *
             element(warp[column * 4 + k % 8 / 2].b[k / 8], k);
    }
    c[i] = static_cast<float>(sum);
    if (std::isfinite(c[i]) && std::abs(c[i]) > std::abs(sum)) c[i] = std::nextafter(c[i], 0.0F);
  }
}

}  // namespace cuda_on_cpu
