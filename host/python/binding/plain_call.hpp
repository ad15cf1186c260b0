#pragma once

#include "dagmill/evaluator.hpp"
#include "host/python/binding/binding.hpp"

namespace dagmill::python {

/// The commonest call, in a microsecond: a contiguous NumPy row or matrix of float32 or float64,
/// as wide as the inputs. The general path converts all else, and explains what is wrong.
class PlainCall {
 public:
  /// `evaluator` outlives this.
  explicit PlainCall(const Evaluator& evaluator);

  /// Returns the outputs, in `out` unless that is None. Returns None if the call is not plain.
  [[nodiscard]] nb::object attempt(nb::handle rows, nb::handle out) const;

 private:
  template <typename T>
  [[nodiscard]] nb::object attempt_as(nb::handle rows, nb::handle out) const;

  const Evaluator* evaluator_;
  std::size_t input_count_;
  std::size_t output_count_;
  Precision precision_;
  bool has_integers_;  // Then rows of another type need the check of the general path.
  nb::object array_type_;
  nb::object make_empty_;
  nb::object dtype_;
};

}  // namespace dagmill::python
