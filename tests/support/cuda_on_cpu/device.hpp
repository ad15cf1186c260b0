#pragma once

// What nvcc gives to device code, for the host compiler.

#include <cuda_runtime.h>
#include <math.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "tests/support/cuda_on_cpu/block.hpp"
#include "tests/support/cuda_on_cpu/launch.hpp"

// A function cannot carry a number that its address reveals, except in its code: the bound is kept
// as one no-op for each warp at the kernel's entry.
#undef __launch_bounds__
#if defined(__x86_64__) && !defined(__clang__)
#define __launch_bounds__(threads, ...) __attribute__((patchable_function_entry((threads) / 32)))
#else
#define __launch_bounds__(...)
#endif

// Forced inlining only slows the build.
#undef __forceinline__
#define __forceinline__ inline
#undef __grid_constant__
#define __grid_constant__

// NOLINTBEGIN(readability-identifier-naming)

using std::max;
using std::min;

inline void __syncthreads(int line = __builtin_LINE()) { cuda_on_cpu::sync_block(line); }
inline void __syncwarp(unsigned mask = ~0U) { cuda_on_cpu::sync_warp(mask); }

template <typename T>
T __shfl_sync(unsigned mask, T value, unsigned lane) {
  static_assert(sizeof(T) <= sizeof(std::uint64_t));
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = cuda_on_cpu::exchange(mask, bits, lane);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

template <typename T>
T __shfl_xor_sync(unsigned mask, T value, unsigned lanes) {
  const unsigned thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  return __shfl_sync(mask, value, thread ^ lanes);
}

inline bool __any_sync(unsigned mask, bool condition) {
  for (unsigned lanes = 1; lanes < 32; lanes *= 2)
    condition |= __shfl_xor_sync(mask, condition, lanes);
  return condition;
}

inline int __ffs(unsigned word) { return __builtin_ffs(static_cast<int>(word)); }
inline float __uint_as_float(unsigned word) { return std::bit_cast<float>(word); }

template <typename T>
T __ldg(const T* address) {
  if (reinterpret_cast<std::uintptr_t>(address) % alignof(T) != 0)
    cuda_on_cpu::undefined("a load is misaligned");
  return *address;
}

// NOLINTEND(readability-identifier-naming)
