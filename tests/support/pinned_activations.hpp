#pragma once

// Each activation's value over its whole range, computed without dagmill.

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <vector>

#include "dagmill/builder.hpp"
#include "dagmill/model.hpp"
#include "tests/support/compare.hpp"

namespace dagmill {

inline constexpr std::size_t kActivationCount = 19;

// clang-format off
inline constexpr double kPinnedActivations[][kActivationCount] = {
#include "tests/support/pinned_activations.inc"
// The limits, and NaN.
{kInf, kInf, 1, 1, kInf, kInf, kInf, kInf, kInf, kInf, kInf, kInf, kNan, kNan, 1, 1, kInf, 0, 1},
{-kInf, 0, 0, -1, 0, 0, -1, 0, 0, kNan, kNan, kInf, kNan, kNan, -1, 0, kInf, 0, 1},
{kNan, kNan, kNan, kNan, kNan, kNan, kNan, kNan, kNan, kNan, kNan, kNan, kNan, kNan, kNan, kNan, kNan,
 1, 0},
};
// clang-format on

/// Has one input, and an output for each activation.
inline Model every_activation() {
  Builder builder;
  const Ref x = builder.add_inputs(1);
#define DAGMILL_OUTPUT(name) builder.add_output(builder.add_node({x}, Activation::name));
  DAGMILL_ACTIVATIONS(DAGMILL_OUTPUT)
#undef DAGMILL_OUTPUT
  return Model(std::move(builder).build());
}

/// Checks `evaluate`, which maps rows of doubles through `every_activation()` in `precision`.
/// The error allowed is `tolerance` of the true value, however small, until that nears underflow.
template <typename Evaluate>
void expect_pinned_activations(Precision precision, double tolerance, Evaluate evaluate) {
  const bool single = precision == Precision::float32;
  const auto rounded = [&](double value) { return single ? static_cast<float>(value) : value; };
  std::vector<const double*> points;
  for (const double* point : kPinnedActivations) {
    if (rounded(point[0]) == point[0] || std::isnan(point[0])) points.push_back(point);
  }
  Matrix<double> inputs(points.size(), 1);
  for (std::size_t row = 0; row < points.size(); ++row) inputs(row, 0) = points[row][0];

  const Matrix<double> outputs = evaluate(inputs);
  ASSERT_EQ(outputs.columns(), kActivationCount);
  for (std::size_t row = 0; row < points.size(); ++row) {
    for (std::size_t column = 0; column < kActivationCount; ++column) {
      const double got = outputs(row, column);
      const double want = rounded(points[row][column]);
      EXPECT_LE(error_of(got, want, single ? 1e-30 : 1e-290), tolerance)
          << to_string(static_cast<Activation>(column)) << "(" << inputs(row, 0) << ") is " << got
          << ", not " << want;
    }
  }
}

}  // namespace dagmill
