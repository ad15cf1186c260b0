#pragma once

// What a training step does for one parameter, for the CPU and for CUDA.

#include <cmath>
#include <cstdint>

#include "kernels/program.hpp"

namespace dagmill {

/// For each gradient, the sums of the patches that add up to it.
struct ShareView {
  const std::uint32_t*
      starts;  ///< Where each gradient's entries start in `sums`, and then the end.
  const std::uint32_t* sums;
};

DAGMILL_PORTABLE double collect(ShareView shares, const double* totals, std::size_t gradient) {
  double result = 0;
  for (std::uint32_t i = shares.starts[gradient]; i < shares.starts[gradient + 1]; ++i) {
    result += totals[shares.sums[i]];
  }
  return result;
}

/// The coefficients of one step. Adam's corrections for its first steps are folded into `rate` and
/// `epsilon`.
struct Step {
  bool adam;
  double rate;
  double mean_decay;  ///< The momentum, or β₁.
  double square_decay;
  double epsilon;
};

/// The moments of a dead unit would decay into subnormal numbers, which are slow on many CPUs.
template <typename T>
DAGMILL_PORTABLE T flushed(T moment) {
  return std::abs(moment) < static_cast<T>(sizeof(T) == 4 ? 1e-36 : 1e-300) ? 0 : moment;
}

template <bool kAdam, typename T>
DAGMILL_PORTABLE void descend(const Step& step, T gradient, T& parameter, T& mean, T& square) {
  const auto as_t = [](double number) { return static_cast<T>(number); };
  mean = flushed(as_t(step.mean_decay) * mean + as_t(kAdam ? 1 - step.mean_decay : 1) * gradient);
  if constexpr (kAdam) {
    square = flushed(as_t(step.square_decay) * square +
                     as_t(1 - step.square_decay) * gradient * gradient);
    parameter -= as_t(step.rate) * mean / (std::sqrt(square) + as_t(step.epsilon));
  } else {
    parameter -= as_t(step.rate) * mean;
  }
}

}  // namespace dagmill
