#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <span>
#include <utility>

#include "dagmill/architecture.hpp"
#include "dagmill/errors.hpp"
#include "dagmill/printable.hpp"

namespace dagmill::python {

namespace nb = nanobind;
using namespace nanobind::literals;  // NOLINT(*-using-namespace)

/// Releases the GIL while it lives.
class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

  // Before 3.14, Python unwinds a daemon thread that asks for the GIL during shutdown, which would
  // abort the process from a destructor. Such a thread sleeps instead, as it does from 3.14 on.
  ~ReleasedGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      while (true) pause();
    }
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

/// Runs a bound function without the GIL.
using WithoutGil = nb::call_guard<ReleasedGil>;

/// A contiguous vector on the host.
template <typename T>
using Vector = nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

template <typename T>
std::span<const T> as_span(const Vector<T>& vector) {
  return {vector.data(), vector.size()};
}

/// `value`, or an InputError that says that `name` is none of `choices`.
template <typename T>
T known(std::optional<T> value, std::string_view name, std::string_view choices) {
  if (!value) throw InputError("'" + std::string(name) + "' is not " + std::string(choices));
  return *value;
}

inline Precision parse_precision(std::string_view name) {
  return known(find_precision(name), name, "a precision; use float32 or float64");
}

/// The result of `work(notice)`, and what it told `notice`. Python gives those as warnings.
template <typename Work>
auto with_notices(Work work) {
  std::vector<std::string> notices;
  auto result = work([&](std::string_view text) { notices.push_back(printable(text)); });
  return std::pair(std::move(result), std::move(notices));
}

/// For text that may quote bytes of a file, which need not be UTF-8.
inline nb::object decode(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

void bind_view(nb::module_& module);
void bind_model(nb::module_& module);
void bind_columns(nb::module_& module);
void bind_builder(nb::module_& module);
void bind_layers(nb::module_& module);
void bind_genomes(nb::module_& module);
void bind_evaluator(nb::module_& module);
void bind_training(nb::module_& module);

}  // namespace dagmill::python
