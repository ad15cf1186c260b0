#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "dagmill/evaluator.hpp"
#include "dagmill/io.hpp"
#include "dagmill/reference.hpp"
#include "tests/io/scratch.hpp"

namespace dagmill {

inline const std::filesystem::path kSamples = DAGMILL_SOURCE_DIR "/tests/models/samples";

/// The reference's outputs, row after row.
inline std::vector<double> outputs_of(const Model& model, MatrixView<const double> rows) {
  std::vector<double> outputs(rows.rows * model.output_count());
  evaluate_reference(model, rows, {outputs.data(), rows.rows, model.output_count()});
  return outputs;
}

inline std::vector<double> outputs_of(const Model& model, const std::vector<double>& row) {
  return outputs_of(model, MatrixView<const double>{row.data(), 1, row.size()});
}

/// The largest |got - want| / max(1, |want|). Equal infinities, and two NaNs, agree.
inline double worst_error(std::span<const double> got, std::span<const double> want) {
  double worst = got.size() == want.size() ? 0 : INFINITY;
  for (std::size_t i = 0; i < std::min(got.size(), want.size()); ++i) {
    if (got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]))) continue;
    const double error = std::abs(got[i] - want[i]) / std::max(1.0, std::abs(want[i]));
    worst = std::isnan(error) ? INFINITY : std::max(worst, error);
  }
  return worst;
}

/// Checks both the reference and the CPU, in float64.
inline void expect_outputs(const Model& model, MatrixView<const double> rows,
                           std::span<const double> want) {
  EXPECT_LE(worst_error(outputs_of(model, rows), want), 1e-12) << "reference";
  Matrix<double> got(rows.rows, model.output_count());
  Evaluator(model, {.device = Device::cpu(), .precision = Precision::float64})
      .evaluate(rows, got.view());
  EXPECT_LE(worst_error(got.values(), want), 1e-12) << "CPU";
}

inline void expect_outputs(const Model& model, const std::vector<double>& row,
                           const std::vector<double>& want) {
  expect_outputs(model, MatrixView<const double>{row.data(), 1, row.size()}, want);
}

/// `text` with the first `from` replaced.
inline std::string edited(std::string text, std::string_view from, std::string_view to) {
  return text.replace(text.find(from), from.size(), to);
}

}  // namespace dagmill
