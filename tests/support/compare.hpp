#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <string_view>

#include "dagmill/errors.hpp"
#include "dagmill/matrix.hpp"
#include "dagmill/reference.hpp"

namespace dagmill {

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// Relative above `floor` and absolute below it. Equal infinities, or two NaNs, have none.
inline double error_of(double got, double want, double floor = 1) {
  if (got == want || (std::isnan(got) && std::isnan(want))) return 0;
  if (!std::isfinite(got) || !std::isfinite(want)) return kInf;
  return std::abs(got - want) / std::max(floor, std::abs(want));
}

/// Whether the shapes are equal and `matches(got, want)` holds for each element.
template <typename Matches>
testing::AssertionResult each_matches(const Matrix<double>& got, const Matrix<double>& want,
                                      Matches matches) {
  if (got.rows() != want.rows() || got.columns() != want.columns()) {
    return testing::AssertionFailure() << "the shape is " << got.rows() << " x " << got.columns()
                                       << ", not " << want.rows() << " x " << want.columns();
  }
  for (std::size_t row = 0; row < got.rows(); ++row) {
    for (std::size_t column = 0; column < got.columns(); ++column) {
      if (matches(got(row, column), want(row, column))) continue;
      return testing::AssertionFailure()
             << "row " << row << " of " << got.rows() << ", column " << column << " is "
             << got(row, column) << ", not " << want(row, column);
    }
  }
  return testing::AssertionSuccess();
}

/// The floor is 1, or the largest finite number that is wanted, so zeros never pass for small ones.
inline testing::AssertionResult is_close(const Matrix<double>& got, const Matrix<double>& want,
                                         double tolerance) {
  double largest = 0;
  for (const double value : want.values()) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  const double floor = largest > 0 ? std::min(1.0, largest) : 1;
  return each_matches(got, want,
                      [=](double a, double b) { return error_of(a, b, floor) <= tolerance; });
}

/// All NaNs count as the same.
inline testing::AssertionResult has_same_bits(const Matrix<double>& got,
                                              const Matrix<double>& want) {
  return each_matches(got, want, [](double a, double b) {
    return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
  });
}

/// Whether `action` throws an `Expected` whose message holds `text`.
template <typename Expected = InputError, typename Action>
testing::AssertionResult refuses(Action action, std::string_view text = "") {
  try {
    action();
  } catch (const Expected& error) {
    if (std::string_view(error.what()).find(text) != std::string_view::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "the message is: " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

/// The reference's outputs, computed in `Real`.
template <typename Real = double>
Matrix<double> reference_outputs(const Model& model, const Matrix<double>& inputs) {
  Matrix<Real> outputs(inputs.rows(), model.output_count());
  evaluate_reference(model, Matrix<Real>(inputs.view()), outputs);
  return Matrix<double>(outputs.view());
}

}  // namespace dagmill
