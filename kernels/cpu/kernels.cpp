// The CPU kernels. Highway compiles this file once for each instruction set.

#include "kernels/cpu/kernels.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <type_traits>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/cache_control.h>
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#define DAGMILL_OP HWY_INLINE
#define DAGMILL_INLINE_LAMBDA __attribute__((always_inline)) HWY_ATTR

HWY_BEFORE_NAMESPACE();
namespace dagmill::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Each builds on those before it.
// clang-format off
#include "kernels/cpu/primitives.inc"
#include "kernels/formulas.inc"
#include "kernels/cpu/transpose.inc"
#include "kernels/cpu/tile.inc"
#include "kernels/cpu/sums.inc"
#include "kernels/cpu/backward.inc"
// clang-format on

template <typename T, std::size_t kRows>
HWY_INLINE void run_groups(const Job<T>& job, Tile<T, kRows> tile, Run run, bool resumes = false) {
  const std::span groups(job.program.groups + run.first_group, run.group_count);
  const std::uint32_t kind_index = groups[0].kind;
  const Kind& kind = job.program.kinds[kind_index];
  const RunContext<Tile<T, kRows>> context(job, tile, kind_index, kind, resumes);
  switch (kind.op) {
    case Op::sum:
      if (kind.in_theta != 0) {
        run_sums<false>(context, kind.width, groups);
      } else {
        run_sums<true>(context, kind.width, groups);
      }
      break;
    case Op::slope:
      return run_slopes(context, kind.activation, groups);
#define DAGMILL_CASE(name)             \
  case Op::name:                       \
    run_op<Op::name>(context, groups); \
    break;
      DAGMILL_OPS_BESIDE_SUM(DAGMILL_CASE)
      DAGMILL_BACKWARD_OPS(DAGMILL_CASE)
#undef DAGMILL_CASE
  }
  finish_groups(job, tile, groups);
}

#include "kernels/cpu/stage.inc"

template <typename T, std::size_t kRows>
void run_program(const Job<T>& job, Tile<T, kRows> tile) {
  for (const Run run : std::span(job.program.runs, job.program.run_count)) {
    run_groups(job, tile, run);
  }
}

template <typename T, std::size_t kRows>
void run_tiles(const Job<T>& job, MatrixView<const T> inputs, MatrixView<T> outputs, T* values) {
  using TileType = Tile<T, kRows>;
  const TileType tile{values};
  const std::uint32_t* output_slots = job.program.outputs;
  for (std::size_t row = 0; row < inputs.rows; row += kRows) {
    const std::size_t count = std::min(kRows, inputs.rows - row);
    exchange_rows<kRows, TileType::kLanes>(
        inputs.slice(row, count), [=](std::size_t column) HWY_ATTR { return tile.slot(column); });
    run_program(job, tile);
    exchange_rows<kRows, TileType::kLanes>(
        outputs.slice(row, count),
        [=](std::size_t column) HWY_ATTR { return tile.slot(output_slots[column]); });
  }
}

template <typename T, std::size_t kLine = kNarrowTileBytes / sizeof(T)>
constexpr Kernels<T> kKernels = {
    .single_row = &run_tiles<T, 1>,
    .narrow = &run_tiles<T, kLine>,
    .wide = &run_tiles<T, kWideTileBytes / sizeof(T)>,
    .widest = &run_tiles<T, kWidestTileBytes / sizeof(T)>,
    .add_patches = &add_patches<T>,
    .stage = {.vector_lanes = kFullLanes<T>,
              .single_lane = &run_stage_tile<T, 1>,
              .by_lines = {&run_stage_tile<T, kLine>, &run_stage_tile<T, 2 * kLine>,
                           &run_stage_tile<T, 3 * kLine>, &run_stage_tile<T, 4 * kLine>}}};

constexpr InstructionSet named(const char* name) {
  return {name, kKernels<float>, kKernels<double>};
}

}  // namespace
}  // namespace dagmill::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dagmill::cpu {

// Asking the compiler's runtime, not Highway's, leaves Highway a dependency of headers alone.
std::span<const InstructionSet> instruction_sets() {
  static const std::vector<InstructionSet> sets = [] {
    std::vector<InstructionSet> found;
#if HWY_ARCH_X86
    __builtin_cpu_init();
    [[maybe_unused]] const bool has_avx2 = __builtin_cpu_supports("avx2") &&
                                           __builtin_cpu_supports("fma") &&
                                           __builtin_cpu_supports("bmi2");
#endif
#if HWY_TARGETS & HWY_AVX3
    if (has_avx2 && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw")) {
      constexpr InstructionSet kAvx512 = N_AVX3::named("avx512");
      found.push_back(kAvx512);
    }
#endif
#if HWY_TARGETS & HWY_AVX2
    constexpr InstructionSet kAvx2 = N_AVX2::named("avx2");
    if (has_avx2) found.push_back(kAvx2);
#endif
    constexpr InstructionSet kBaseline = HWY_NAMESPACE::named("baseline");
    found.push_back(kBaseline);
    return found;
  }();
  return sets;
}

}  // namespace dagmill::cpu
#endif
