#pragma once

// The formulas, on CUDA's maths library, which is right over the whole range.

#include <cmath>
#include <cstdint>

#include "kernels/cuda/platform.cuh"
#include "kernels/program.hpp"

#define DAGMILL_OP __device__ __forceinline__

namespace dagmill::cuda {

using std::abs, std::sqrt, std::exp, std::expm1, std::log, std::log1p, std::tanh, std::sin,
    std::cos, std::erf, std::erfc, std::pow;

template <typename Real>
DAGMILL_OP Real splat(double number) {
  return static_cast<Real>(number);
}
template <typename Real>
DAGMILL_OP Real mul_add(Real a, Real b, Real c) {
  return std::fma(a, b, c);
}
template <typename Real>
DAGMILL_OP bool less(Real a, Real b) {
  return a < b;
}
template <typename Real>
DAGMILL_OP bool equal(Real a, Real b) {
  return a == b;
}
template <typename Real>
DAGMILL_OP bool is_nan(Real x) {
  return std::isnan(x);
}
template <typename Real>
DAGMILL_OP Real select(bool condition, Real a, Real b) {
  return condition ? a : b;
}

#include "kernels/formulas.inc"

}  // namespace dagmill::cuda
