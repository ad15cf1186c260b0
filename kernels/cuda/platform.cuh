#pragma once

// All that the kernels need beyond plain CUDA C++: the CUDA-on-CPU harness replaces this one file.

#include <cuda_runtime.h>

#include <cstddef>

#include "dagmill/options.hpp"

/// The execution policy of Thrust's algorithms. They are queued, and not waited for.
#define DAGMILL_THRUST_POLICY(stream) thrust::cuda::par_nosync.on(stream)

namespace dagmill::cuda {

/// A kernel as the runtime's functions take it.
template <typename Arguments>
const void* entry_of(void (*kernel)(Arguments)) {
  return reinterpret_cast<const void*>(kernel);
}

template <typename T>
__device__ __forceinline__ T* dynamic_shared() {
  extern __shared__ __align__(128) unsigned char shared[];
  return reinterpret_cast<T*>(shared);
}

/// The same pointer, held in a register. Left to itself the compiler rebuilds it for every gather,
/// with four instructions where one multiply-add would do.
template <bool kShared>
__device__ __forceinline__ unsigned char* held_in_register(unsigned char* pointer) {
  if constexpr (kShared) {
    auto address = static_cast<unsigned>(__cvta_generic_to_shared(pointer));
    asm volatile("" : "+r"(address));
    return static_cast<unsigned char*>(__cvta_shared_to_generic(address));
  } else {
    std::size_t address = __cvta_generic_to_global(pointer);
    asm volatile("" : "+l"(address));
    return static_cast<unsigned char*>(__cvta_global_to_generic(address));
  }
}

/// Keeps the assembler from dropping the loads that made a word which nothing needs.
__device__ __forceinline__ void pretend_to_use(unsigned word) {
  if (word == 0x9E3779B9) __nanosleep(0);
}

/// Rounds two floats to the 16 bits that `kMath` multiplies in. The first takes the low half.
template <Math kMath>
__device__ __forceinline__ unsigned round_pair(float first, float second) {
  unsigned pair = 0;
#if __CUDA_ARCH__ >= 800
  if constexpr (kMath == Math::fp16) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  }
#endif
  return pair;
}

/// c += a b on the tensor cores, for a warp's fragments of 16 x 16 and 16 x 8 matrices.
template <Math kMath>
__device__ __forceinline__ void multiply_fragments(const unsigned (&a)[4], const unsigned (&b)[2],
                                                   float (&c)[4]) {
#if __CUDA_ARCH__ >= 800
#define DAGMILL_MMA(type)                                                    \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                       \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (kMath == Math::fp16) {
    DAGMILL_MMA("f16");
  } else {
    DAGMILL_MMA("bf16");
  }
#undef DAGMILL_MMA
#endif
}

/// Keeps a NaN. In float32 that is two instructions from sm_80 on.
template <typename T>
__device__ __forceinline__ T clamp(T x, T low, T high) {
#if __CUDA_ARCH__ >= 800
  if constexpr (sizeof(T) == 4) {
    asm("max.NaN.f32 %0, %0, %1;\n\tmin.NaN.f32 %0, %0, %2;" : "+&f"(x) : "f"(low), "f"(high));
    return x;
  }
#endif
  return x < low ? low : (high < x ? high : x);
}

}  // namespace dagmill::cuda
