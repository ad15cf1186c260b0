#pragma once

#include <vector_types.h>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>

namespace cuda_on_cpu {

inline constexpr unsigned kMaxBlockThreads = 1024;
inline constexpr std::size_t kMaxSharedBytes = std::size_t{256} << 10;

/// Reports behaviour that CUDA leaves undefined, and aborts.
[[noreturn]] void undefined(const char* what);

/// DAGMILL_HARNESS_SEED, or 0.
unsigned seed();
/// From the seeded sequence.
unsigned random_below(std::size_t bound);
/// Fills memory with NaN for even seeds and, since `fmax` hides NaN, with huge numbers for odd
/// ones.
void fill_with_junk(void* bytes, std::size_t size);

/// Calls `thread` for each thread of the grid, one block at a time. Not reentrant.
void run_grid(dim3 grid, dim3 block, std::size_t shared_bytes, const std::function<void()>& thread);

// For the threads of a running block.

void* shared_memory();
void sync_block(int line);
void sync_warp(unsigned mask);
/// Returns the `bits` that `source_lane` passes.
std::uint64_t exchange(unsigned mask, std::uint64_t bits, unsigned source_lane);
/// Every lane of the warp passes `bytes` bytes, and gets those of all 32. Returns its own lane.
unsigned gather_warp(const void* mine, std::size_t bytes, void* all);

/// PTX's `max.NaN`, to which +0 is more than -0.
inline float max_or_nan(float a, float b) {
  if (std::isunordered(a, b)) return NAN;
  return a < b || (a == b && std::signbit(a)) ? b : a;
}

}  // namespace cuda_on_cpu

// NOLINTBEGIN(readability-identifier-naming): CUDA's names.
extern uint3 threadIdx;
extern uint3 blockIdx;
extern dim3 blockDim;
extern dim3 gridDim;
// NOLINTEND(readability-identifier-naming)
