// Highway compiles this file once for each instruction set.

#include "bench/native/peak.hpp"

#include <array>
#include <future>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/native/peak.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace dagmill::bench::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Twelve independent chains hide the latency of any core's units, and fit 16 registers.
double multiply_add() {
  constexpr int kChains = 12;
  constexpr int kSteps = 1 << 23;
  const hn::CappedTag<float, 16> lanes;
  // Volatile, so that the compiler can neither fold the chains nor drop them.
  volatile float opaque = 0.5F;
  const auto factor = hn::Set(lanes, opaque);
  std::array<hn::Vec<decltype(lanes)>, kChains> sums;
  for (auto& sum : sums) sum = hn::Set(lanes, opaque);
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
    for (auto& sum : sums) sum = hn::MulAdd(sum, factor, factor);
  }
#pragma GCC unroll 12
  for (const auto& sum : sums) opaque = hn::GetLane(hn::SumOfLanes(lanes, sum));
  return static_cast<double>(hn::Lanes(lanes)) * kChains * kSteps;
}

}  // namespace dagmill::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dagmill::bench {

double multiply_add_at_peak([[maybe_unused]] std::string_view instruction_set, int threads) {
  auto* probe = &HWY_NAMESPACE::multiply_add;
#if HWY_TARGETS & HWY_AVX3
  if (instruction_set == "avx512") probe = &N_AVX3::multiply_add;
#endif
#if HWY_TARGETS & HWY_AVX2
  if (instruction_set == "avx2") probe = &N_AVX2::multiply_add;
#endif
  std::vector<std::future<double>> others;
  for (int i = 1; i < threads; ++i) others.push_back(std::async(std::launch::async, probe));
  double total = probe();
  for (std::future<double>& other : others) total += other.get();
  return total;
}

}  // namespace dagmill::bench
#endif
