#include "dagmill/verify.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "dagmill/reference.hpp"
#include "host/graph/message.hpp"

namespace dagmill {
namespace {

template <typename T>
Agreement::Worst worst_of_row(MatrixView<const T> got, const Matrix<double>& want,
                              std::span<const double> scales, std::size_t row) {
  Agreement::Worst worst;
  for (std::size_t output = 0; output < got.columns; ++output) {
    const double value = got.row(row)[output];
    const double error = scaled_error(value, want(row, output), scales[output]);
    if (error > worst.error) worst = {error, row, output, value, want(row, output)};
  }
  return worst;
}

// An output that is always 0, as a ReLU may be, could be just past its kink by any other's scale.
std::vector<double> output_scales(const Matrix<double>& exact, const Matrix<float>& rounded) {
  std::vector<double> scales(exact.columns());
  double largest = 0;
  for (std::size_t row = 0; row < exact.rows(); ++row) {
    for (std::size_t output = 0; output < scales.size(); ++output) {
      const double want = exact(row, output);
      if (!std::isfinite(want)) continue;
      const double terms =
          std::abs(rounded(row, output) - want) / std::numeric_limits<float>::epsilon();
      scales[output] = std::min(1.0, std::max({scales[output], std::abs(want), terms}));
      largest = std::max(largest, scales[output]);
    }
  }
  std::ranges::replace(scales, 0, largest > 0 ? largest : 1);
  return scales;
}

}  // namespace

double scaled_error(double got, double want, double scale) {
  if (got == want || (std::isnan(got) && std::isnan(want))) return 0;
  if (!std::isfinite(got) || !std::isfinite(want)) return std::numeric_limits<double>::infinity();
  return std::abs(got - want) / std::max(scale, std::abs(want));
}

double default_tolerance(Precision precision, Math math) {
  if (precision == Precision::float64) return 1e-11;
  return math == Math::exact ? 1e-4 : math == Math::bf16x3 ? 1e-3 : 5e-2;
}

void Agreement::add(const Agreement& other, std::size_t first_row) {
  rows += other.rows;
  ill_conditioned_rows += other.ill_conditioned_rows;
  failed_rows += other.failed_rows;
  if (other.worst.error > worst.error) {
    worst = other.worst;
    worst.row += first_row;
  }
}

template <typename T>
Verifier<T>::Verifier(const Model& model, MatrixView<const T> inputs,
                      std::optional<double> tolerance)
    : tolerance_(tolerance.value_or(
          default_tolerance(sizeof(T) == 4 ? Precision::float32 : Precision::float64))),
      expected_(inputs.rows, model.output_count()),
      ill_conditioned_(inputs.rows) {
  if (!inputs.memory.is_host()) refuse("the rows to verify have to lie on the host.");
  evaluate_reference(model, Matrix<double>(inputs), expected_);
  Matrix<float> rounded(inputs.rows, model.output_count());
  evaluate_reference(model, Matrix<float>(inputs), rounded);
  scales_ = output_scales(expected_, rounded);
  if constexpr (std::is_same_v<T, float>) {
    for (std::size_t row = 0; row < inputs.rows; ++row) {
      ill_conditioned_[row] =
          worst_of_row<float>(rounded, expected_, scales_, row).error > tolerance_ / 4;
    }
  }
}

template <typename T>
Agreement Verifier<T>::check(MatrixView<const T> outputs) const {
  if (outputs.rows > expected_.rows() || outputs.columns != expected_.columns() ||
      !outputs.memory.is_host()) {
    refuse("expected at most ", expected_.rows(), " host rows of ", expected_.columns(),
           " outputs.");
  }
  Agreement agreement;
  for (std::size_t row = 0; row < outputs.rows; ++row) {
    Agreement one{.rows = 1};
    if (ill_conditioned_[row]) {
      one.ill_conditioned_rows = 1;
    } else {
      one.worst = worst_of_row(outputs, expected_, scales_, row);
      one.failed_rows = one.worst.error > tolerance_ ? 1 : 0;
    }
    agreement.add(one, 0);
  }
  return agreement;
}

template class Verifier<float>;
template class Verifier<double>;

}  // namespace dagmill
