#pragma once

// What each activation and reduction means. Only `isnan` and `isinf` turn a NaN into a number.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <span>

#include "dagmill/function.hpp"

namespace dagmill::reference {

template <typename Real>
Real sigmoid(Real x) {
  return x < 0 ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x));
}

// `x * gate`, for a gate that falls to 0 faster than x grows: the limit at -inf is 0.
template <typename Real>
Real gated(Real x, Real gate) {
  return gate == 0 ? 0 : x * gate;
}

template <typename Real>
Real activate(Activation activation, Real x) {
  if (std::isnan(x) && activation != Activation::isnan && activation != Activation::isinf) return x;
  // clang-format off
  switch (activation) {
    case Activation::identity: break;
    case Activation::relu:     return x > 0 ? x : 0;
    case Activation::sigmoid:  return sigmoid(x);
    case Activation::tanh:     return std::tanh(x);
    case Activation::gelu:     return gated(x, std::erfc(-x / std::numbers::sqrt2_v<Real>) / 2);
    case Activation::silu:     return gated(x, sigmoid(x));
    case Activation::elu:      return x > 0 ? x : std::expm1(x);
    case Activation::softplus: return std::max<Real>(x, 0) + std::log1p(std::exp(-std::abs(x)));
    case Activation::exp:      return std::exp(x);
    case Activation::log:      return std::log(x);
    case Activation::sqrt:     return std::sqrt(x);
    case Activation::abs:      return std::abs(x);
    case Activation::sin:      return std::sin(x);
    case Activation::cos:      return std::cos(x);
    case Activation::erf:      return std::erf(x);
    case Activation::step:     return x > 0 ? 1 : 0;
    case Activation::square:   return x * x;
    case Activation::isnan:    return std::isnan(x) ? 1 : 0;
    case Activation::isinf:    return std::isinf(x) ? 1 : 0;
  }
  // clang-format on
  return x;
}

template <typename Real>
Real sum(std::span<Real> terms) {
  return terms.size() == 1 ? terms[0] : std::accumulate(terms.begin(), terms.end(), Real{0});
}

// Of `exp(term - shift)`.
template <typename Real>
Real sum_of_exponentials(std::span<Real> terms, Real shift) {
  Real total = 0;
  for (const Real term : terms) total += std::exp(term - shift);
  return total;
}

/// A median reorders `terms`.
template <typename Real>
Real reduce(Reduce reduction, std::span<Real> terms) {
  if (terms.empty()) return reduction == Reduce::product ? 1 : 0;
  for (const Real term : terms) {
    if (std::isnan(term)) return term;
  }
  switch (reduction) {
    case Reduce::sum:
      break;
    case Reduce::product:
      return std::accumulate(terms.begin(), terms.end(), Real{1}, std::multiplies());
    case Reduce::max:
      return std::ranges::max(terms);
    case Reduce::min:
      return std::ranges::min(terms);
    case Reduce::mean:
      return sum(terms) / static_cast<Real>(terms.size());
    case Reduce::median: {
      std::ranges::sort(terms);
      const std::size_t middle = terms.size() / 2;
      return terms.size() % 2 == 1 ? terms[middle] : terms[middle - 1] / 2 + terms[middle] / 2;
    }
    case Reduce::maxabs:
      return *std::ranges::max_element(terms, {}, [](Real term) { return std::abs(term); });
    case Reduce::logsumexp: {
      const Real peak = std::ranges::max(terms);
      return std::isinf(peak) ? peak : peak + std::log(sum_of_exponentials(terms, peak));
    }
  }
  return sum(terms);
}

/// Replaces `terms` by their softmax, or by its logarithm.
template <typename Real>
void softmax(std::span<Real> terms, bool logarithm) {
  const Real peak = reduce(Reduce::max, terms);
  const Real total = sum_of_exponentials(terms, peak);
  for (Real& term : terms) {
    term = logarithm ? (term - peak) - std::log(total) : std::exp(term - peak) / total;
  }
}

}  // namespace dagmill::reference
