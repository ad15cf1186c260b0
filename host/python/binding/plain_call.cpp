#include "host/python/binding/plain_call.hpp"

#include <functional>
#include <type_traits>

#include "host/python/binding/call.hpp"

namespace dagmill::python {
namespace {

// An array held through the buffer protocol, which costs a fifth of what DLPack does.
template <typename T>
class Buffer {
 public:
  explicit Buffer(nb::handle array) {
    constexpr int kAccess = std::is_const_v<T> ? 0 : PyBUF_WRITABLE;
    if (PyObject_GetBuffer(array.ptr(), &buffer_, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | kAccess) !=
        0) {
      PyErr_Clear();
    }
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { PyBuffer_Release(&buffer_); }

  // A bare letter is NumPy's format for the native type, aligned.
  [[nodiscard]] bool holds_rows_of(std::size_t columns) const {
    const std::string_view format = sizeof(T) == sizeof(float) ? "f" : "d";
    return buffer_.obj != nullptr && buffer_.format == format && (rank() == 1 || rank() == 2) &&
           extent(rank() - 1) == columns;
  }
  [[nodiscard]] int rank() const { return buffer_.ndim; }
  [[nodiscard]] MatrixView<T> view() const {
    return {static_cast<T*>(buffer_.buf), rank() == 2 ? extent(0) : 1, extent(rank() - 1)};
  }

 private:
  [[nodiscard]] std::size_t extent(int axis) const {
    return static_cast<std::size_t>(buffer_.shape[axis]);
  }

  Py_buffer buffer_{};
};

template <typename T>
bool overlap(MatrixView<const T> first, MatrixView<const T> second) {
  const std::less<> before;
  return before(first.data, second.data + second.rows * second.columns) &&
         before(second.data, first.data + first.rows * first.columns);
}

}  // namespace

PlainCall::PlainCall(const Evaluator& evaluator)
    : evaluator_(&evaluator),
      input_count_(evaluator.model().input_count()),
      output_count_(evaluator.model().output_count()),
      precision_(evaluator.options().precision.value_or(Precision::float32)),
      has_integers_(!evaluator.model().architecture().description().integer_inputs.empty()) {
  const nb::module_ numpy = nb::module_::import_("numpy");
  array_type_ = numpy.attr("ndarray");
  make_empty_ = numpy.attr("empty");
  dtype_ = numpy.attr("dtype")(to_string(precision_));
}

nb::object PlainCall::attempt(nb::handle rows, nb::handle out) const {
  if (!rows.type().is(array_type_) || !(out.is_none() || out.type().is(array_type_))) {
    return nb::none();
  }
  return precision_ == Precision::float32 ? attempt_as<float>(rows, out)
                                          : attempt_as<double>(rows, out);
}

template <typename T>
nb::object PlainCall::attempt_as(nb::handle rows, nb::handle out) const {
  const Buffer<const T> inputs(rows);
  if (!inputs.holds_rows_of(input_count_)) {
    using Other = std::conditional_t<std::is_same_v<T, float>, double, float>;
    if (has_integers_ || !Buffer<const Other>(rows).holds_rows_of(input_count_)) return nb::none();
    return attempt_as<T>(rows.attr("astype")(dtype_), out);
  }

  nb::object result = nb::borrow(out);
  if (out.is_none()) {
    result = inputs.rank() == 1
                 ? make_empty_(output_count_, dtype_)
                 : make_empty_(nb::make_tuple(inputs.view().rows, output_count_), dtype_);
  }
  const Buffer<T> outputs(result);
  if (!outputs.holds_rows_of(output_count_) || outputs.rank() != inputs.rank() ||
      outputs.view().rows != inputs.view().rows || overlap<T>(inputs.view(), outputs.view())) {
    return nb::none();
  }
  {
    const ReleasedGil released;
    evaluator_->evaluate(inputs.view(), outputs.view(), make_call());
  }
  return result;
}

}  // namespace dagmill::python
