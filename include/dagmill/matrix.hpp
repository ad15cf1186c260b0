#pragma once

#include <cstddef>
#include <span>
#include <type_traits>
#include <vector>

namespace dagmill {

/// Where an array lies: on the host, or on one CUDA device.
struct Memory {
  int cuda_ordinal = -1;

  static constexpr Memory host() { return {}; }
  static constexpr Memory cuda(int ordinal = 0) { return {ordinal}; }
  [[nodiscard]] constexpr bool is_host() const { return cuda_ordinal < 0; }
  friend constexpr bool operator==(Memory, Memory) = default;
};

/// Rows that someone else owns. Each row is contiguous.
template <typename T>
struct MatrixView {
  T* data = nullptr;
  std::size_t rows = 0;
  std::size_t columns = 0;
  std::size_t stride = columns;  ///< Elements from one row to the next.
  Memory memory{};

  [[nodiscard]] std::span<T> row(std::size_t index) const {
    return {data + index * stride, columns};
  }
  [[nodiscard]] MatrixView slice(std::size_t first_row, std::size_t count) const {
    return {data + first_row * stride, count, columns, stride, memory};
  }
  operator MatrixView<const T>() const  // NOLINT(*-explicit-*)
    requires(!std::is_const_v<T>)
  {
    return {data, rows, columns, stride, memory};
  }
};

/// A matrix for each member of a population, or for each of many checkpoints.
template <typename T>
struct StackView {
  MatrixView<T> first;
  std::size_t members = 1;
  /// Elements from one member's matrix to the next; 0 if all share one.
  std::size_t stride = first.rows * first.stride;

  /// The same rows for every member.
  static StackView shared(MatrixView<T> rows, std::size_t members) { return {rows, members, 0}; }
  MatrixView<T> operator[](std::size_t member) const {
    return {first.data + member * stride, first.rows, first.columns, first.stride, first.memory};
  }
  /// The same range of rows of every member.
  [[nodiscard]] StackView slice(std::size_t first_row, std::size_t count) const {
    return {first.slice(first_row, count), members, stride};
  }
  operator StackView<const T>() const  // NOLINT(*-explicit-*)
    requires(!std::is_const_v<T>)
  {
    return {first, members, stride};
  }
};

/// Rows in host memory, in C order.
template <typename T>
class Matrix {
 public:
  Matrix() = default;
  Matrix(std::size_t rows, std::size_t columns)
      : rows_(rows), columns_(columns), values_(rows * columns) {}
  /// Copies rows that lie on the host, converting their type.
  template <typename U>
  explicit Matrix(MatrixView<U> other) : Matrix(other.rows, other.columns) {
    for (std::size_t row = 0; row < rows_; ++row) {
      for (std::size_t column = 0; column < columns_; ++column) {
        (*this)(row, column) = static_cast<T>(other.row(row)[column]);
      }
    }
  }

  [[nodiscard]] std::size_t rows() const { return rows_; }
  [[nodiscard]] std::size_t columns() const { return columns_; }
  [[nodiscard]] std::span<T> values() { return values_; }
  [[nodiscard]] std::span<const T> values() const { return values_; }
  T& operator()(std::size_t row, std::size_t column) { return values_[row * columns_ + column]; }
  T operator()(std::size_t row, std::size_t column) const {
    return values_[row * columns_ + column];
  }

  [[nodiscard]] MatrixView<T> view() { return {values_.data(), rows_, columns_}; }
  [[nodiscard]] MatrixView<const T> view() const { return {values_.data(), rows_, columns_}; }
  operator MatrixView<T>() { return view(); }              // NOLINT(*-explicit-*)
  operator MatrixView<const T>() const { return view(); }  // NOLINT(*-explicit-*)

 private:
  std::size_t rows_ = 0;
  std::size_t columns_ = 0;
  std::vector<T> values_;
};

}  // namespace dagmill
