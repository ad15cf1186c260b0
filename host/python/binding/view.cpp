#include "host/python/binding/view.hpp"

#include <algorithm>
#include <utility>

#include "dagmill/device.hpp"
#include "host/python/binding/call.hpp"

namespace dagmill::python {
namespace {

Memory memory_of(const nb::ndarray<nb::ro>& array, std::optional<int> ordinal) {
  switch (array.device_type()) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value:
      return Memory::host();
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value:
      return Memory::cuda(ordinal.value_or(array.device_id()));
    default:
      throw InputError("an array is on a device that is neither the host nor a CUDA GPU");
  }
}

void wait(const View& view, std::uintptr_t stream) {
  if (!view.memory().is_host()) cuda_synchronize(view.memory().cuda_ordinal, to_stream(stream));
}

}  // namespace

View::View(nb::ndarray<nb::ro> array, std::optional<int> ordinal)
    : array_(std::move(array)), memory_(memory_of(array_, ordinal)) {
  if (array_.dtype() != nb::dtype<float>() && array_.dtype() != nb::dtype<double>()) {
    throw InputError("an array is neither float32 nor float64");
  }
  const std::size_t rank = array_.ndim();
  if (rank != 2 && rank != 3) throw InputError("an array has neither 2 nor 3 axes");

  // DLPack gives no meaning to the stride of an axis that is never stepped along.
  const auto axis = [&](std::size_t index, std::int64_t dense_stride) {
    const bool is_stepped = array_.shape(index) > 1 && array_.size() > 0;
    return Axis{array_.shape(index), is_stepped ? array_.stride(index) : dense_stride};
  };
  columns_ = axis(rank - 1, 1);
  rows_ = axis(rank - 2, columns_.length());
  members_ = rank == 3 ? axis(0, rows_.length()) : Axis{1, rows_.length()};
}

bool View::has_row_layout() const {
  return begin() % array_.itemsize() == 0 && columns_.stride == 1 &&
         rows_.stride >= columns_.length() &&
         (members_.stride == 0 || members_.stride >= columns_.length());
}

bool View::has_output_layout() const {
  return has_row_layout() && members_.stride >= rows_.length();
}

bool View::overlaps(const View& other) const {
  return memory_ == other.memory_ &&
         std::max(begin(), other.begin()) < std::min(end(), other.end());
}

void View::check(std::size_t element_bytes) const {
  if (element_bytes != array_.itemsize()) {
    throw InputError("the arrays of one call must all be float32, or all float64");
  }
  if (!has_row_layout()) throw InputError("an array's rows are not contiguous");
}

std::uintptr_t View::begin() const { return reinterpret_cast<std::uintptr_t>(array_.data()); }

std::uintptr_t View::end() const {
  if (array_.size() == 0) return begin();
  std::int64_t last = 0;
  for (const Axis& axis : {members_, rows_, columns_}) last += axis.length() - axis.stride;
  return begin() + static_cast<std::uintptr_t>(last + 1) * array_.itemsize();
}

void bind_view(nb::module_& module) {
  nb::class_<View>(module, "View", "A matrix, or a stack of them, borrowed through DLPack.")
      .def(nb::init<nb::ndarray<nb::ro>, std::optional<int>>(), "array"_a.noconvert(),
           "ordinal"_a = nb::none(),
           nb::sig("def __init__(self, array: object, ordinal: int | None = None) -> None"))
      .def_prop_ro("has_row_layout", &View::has_row_layout)
      .def_prop_ro("has_output_layout", &View::has_output_layout)
      .def("overlaps", &View::overlaps, "other"_a)
      .def("wait", wait, "stream"_a, WithoutGil(), "Returns once a stream has finished with it.");
}

}  // namespace dagmill::python
