#pragma once

// Takes the place of the product's header of this name, by coming first on the include path.

#include <cstddef>

#include "dagmill/options.hpp"
#include "tests/support/cuda_on_cpu/device.hpp"
#include "tests/support/cuda_on_cpu/mma.hpp"

// Thrust is slow to compile, and a file that uses it has included it by now.
#ifdef THRUST_VERSION
#include "tests/support/cuda_on_cpu/thrust_policy.hpp"
#define DAGMILL_THRUST_POLICY(stream) ::cuda_on_cpu::OnStream(stream)
#endif

namespace dagmill::cuda {

template <typename Arguments>
const void* entry_of(void (*kernel)(Arguments)) {
  static_assert(sizeof(Arguments) <= 4096, "more than every GPU takes as a kernel's parameters");
  return cuda_on_cpu::register_kernel(
      reinterpret_cast<const void*>(kernel), [=](const void* given) {
        return [=, arguments = *static_cast<const Arguments*>(given)] { kernel(arguments); };
      });
}

template <typename T>
T* dynamic_shared() {
  return static_cast<T*>(cuda_on_cpu::shared_memory());
}

template <bool kShared>
unsigned char* held_in_register(unsigned char* pointer) {
  return pointer;
}

inline void pretend_to_use(unsigned word) { asm volatile("" : : "r"(word)); }

template <Math kMath>
inline constexpr auto kHalfOf =
    kMath == Math::fp16 ? cuda_on_cpu::Half::float16 : cuda_on_cpu::Half::bfloat16;

template <Math kMath>
unsigned round_pair(float first, float second) {
  return round_to(kHalfOf<kMath>, first) | unsigned{round_to(kHalfOf<kMath>, second)} << 16;
}

template <Math kMath>
void multiply_fragments(const unsigned (&a)[4], const unsigned (&b)[2], float (&c)[4]) {
  if (cuda_on_cpu::running_architecture < 80) cuda_on_cpu::undefined("this card has no such mma");
  cuda_on_cpu::multiply_fragments(kHalfOf<kMath>, a, b, c);
}

template <typename T>
T clamp(T x, T low, T high) {
  if constexpr (sizeof(T) == 4) {
    using cuda_on_cpu::max_or_nan;
    if (cuda_on_cpu::running_architecture >= 80) return -max_or_nan(-max_or_nan(x, low), -high);
  }
  return x < low ? low : (high < x ? high : x);
}

}  // namespace dagmill::cuda
