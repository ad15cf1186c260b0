#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "dagmill/matrix.hpp"
#include "dagmill/model.hpp"
#include "dagmill/options.hpp"

namespace dagmill {

/// |got - want| / max(scale, |want|). Equal infinities, or two NaNs, give 0, and any other pair
/// with one that is not finite gives infinity.
double scaled_error(double got, double want, double scale = 1);

/// 1e-11 for float64. For float32 it is 1e-4, or 1e-3 with `bf16x3` and 5e-2 with `fp16`.
double default_tolerance(Precision precision, Math math = Math::exact);

/// How some outputs compare with the reference's.
struct Agreement {
  struct Worst {
    double error = 0;
    std::size_t row = 0;
    std::size_t output = 0;
    double got = 0;
    double want = 0;
  };

  std::size_t rows = 0;
  /// Rows that float32 itself cannot compute well. They are not judged.
  std::size_t ill_conditioned_rows = 0;
  std::size_t failed_rows = 0;
  /// Of the rows that were judged.
  Worst worst;

  /// Whether no row has failed, and some row was judged.
  [[nodiscard]] bool passed() const { return failed_rows == 0 && ill_conditioned_rows < rows; }
  /// Counts in another comparison, whose rows are numbered from `first_row`.
  void add(const Agreement& other, std::size_t first_row);
};

/// Runs the float64 reference once, and then judges any device's outputs for the same rows.
///
/// T, float or double, is the precision under test. In float32 a row is ill-conditioned if the
/// float32 reference strays by over a quarter of the tolerance: another order of the same sums
/// could then stray by all of it.
///
/// An output's scale is 1, or its largest value if that is less, so that zeros cannot pass for
/// small numbers. One that is small only because its terms cancel has their scale, which shows in
/// how far the float32 reference strays.
template <typename T>
class Verifier {
 public:
  /// Rows lie on the host. Throws InputError if they do not fit the model.
  Verifier(const Model& model, MatrixView<const T> inputs, std::optional<double> tolerance = {});

  /// `outputs` are those of the first `outputs.rows` inputs. Throws InputError if they cannot be.
  [[nodiscard]] Agreement check(MatrixView<const T> outputs) const;

 private:
  double tolerance_;
  Matrix<double> expected_;
  std::vector<double> scales_;  // By output.
  std::vector<bool> ill_conditioned_;
};

}  // namespace dagmill
