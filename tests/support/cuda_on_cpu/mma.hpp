#pragma once

// The tensor cores' `mma.sync.aligned.m16n8k16`, with 16-bit factors and float32 sums.

#include <cstdint>

namespace cuda_on_cpu {

enum class Half : std::uint8_t { bfloat16, float16 };

/// To the nearest, and of two to the even one.
std::uint16_t round_to(Half half, float value);
float widen(Half half, std::uint16_t bits);

/// c += a b, for the calling thread's fragments. Its whole warp has to call this.
void multiply_fragments(Half half, const unsigned (&a)[4], const unsigned (&b)[2], float (&c)[4]);

}  // namespace cuda_on_cpu
