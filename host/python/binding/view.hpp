#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "dagmill/matrix.hpp"
#include "host/python/binding/binding.hpp"

namespace dagmill::python {

/// Another library's array of float32 or float64, borrowed through DLPack: [rows, columns], or
/// [members, rows, columns]. It keeps the array's memory alive.
class View {
 public:
  /// Throws InputError for another type, rank or kind of device. For an array on a GPU, `ordinal`
  /// overrides the one that DLPack reports.
  explicit View(nb::ndarray<nb::ro> array, std::optional<int> ordinal = {});

  [[nodiscard]] Memory memory() const { return memory_; }
  /// Whether the engine can take it as it lies: aligned, with contiguous rows that do not overlap,
  /// and no stride that runs backwards.
  [[nodiscard]] bool has_row_layout() const;
  /// The same, and no two members overlap either.
  [[nodiscard]] bool has_output_layout() const;
  /// Whether the two stretch over a common address.
  [[nodiscard]] bool overlaps(const View& other) const;

  /// Calls `function` with a float or a double, as the elements are.
  template <typename Function>
  decltype(auto) with_type(Function function) const {
    return array_.itemsize() == sizeof(float) ? function(float{}) : function(double{});
  }

  /// A matrix is shared by all `members`. `T` is const unless the array is to be written, and
  /// then the caller has made sure that its library allows that.
  template <typename T>
  [[nodiscard]] StackView<T> stack(std::size_t members) const {
    check(sizeof(T));
    // NOLINTNEXTLINE(*-const-cast)
    T* const data = static_cast<T*>(const_cast<void*>(array_.data()));
    const MatrixView<T> first{data, rows_.extent, columns_.extent,
                              static_cast<std::size_t>(rows_.stride), memory_};
    if (array_.ndim() == 2) return StackView<T>::shared(first, members);
    return {first, members_.extent, static_cast<std::size_t>(members_.stride)};
  }

  template <typename T>
  [[nodiscard]] MatrixView<T> matrix() const {
    if (array_.ndim() != 2) throw InputError("an array has 3 axes where a matrix is needed");
    return stack<T>(1).first;
  }

 private:
  struct Axis {
    std::size_t extent = 1;
    std::int64_t stride = 0;  // In elements.

    [[nodiscard]] std::int64_t length() const { return static_cast<std::int64_t>(extent) * stride; }
  };

  void check(std::size_t element_bytes) const;
  [[nodiscard]] std::uintptr_t begin() const;
  [[nodiscard]] std::uintptr_t end() const;

  nb::ndarray<nb::ro> array_;
  Memory memory_;
  Axis members_;
  Axis rows_;
  Axis columns_;
};

}  // namespace dagmill::python
