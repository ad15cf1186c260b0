#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "dagmill/architecture.hpp"

namespace dagmill::onnx {

/// Thrown where rows are mixed in such a way that they cannot be followed further.
struct RowsLost {
  std::string cause;  ///< A phrase that has the node as its subject.
};

/// How N rows lie along an axis whose extent is a multiple of N.
///
/// A *run* of length k has k elements of the first row, then k of the second, and so on. The axis
/// is a pattern of runs, repeated. Nearly always that is one run, and the axis is [outer, N, k].
/// Extents and offsets are those for one row. What would cut through a run throws RowsLost.
class RowRuns {
 public:
  struct Part;

  /// For an axis along which all elements are the same, as after Expand. Any runs would fit it.
  RowRuns() = default;
  /// A negative length has the rows in reverse order, and 0 is the default.
  explicit RowRuns(std::int64_t length) : RowRuns(length == 0 ? Shape{} : Shape{length}) {}

  [[nodiscard]] bool is_uniform() const { return lengths_.empty(); }
  /// Whether the axis is [outer, N, k].
  [[nodiscard]] bool is_regular() const {
    return is_uniform() || (lengths_.size() == 1 && lengths_[0] > 0);
  }
  /// That k, or `if_uniform`. Throws RowsLost if the runs are not regular.
  [[nodiscard]] std::int64_t length(std::int64_t if_uniform) const;
  [[nodiscard]] bool fills(std::int64_t extent) const { return extent % period() == 0; }
  /// Whether each run is a whole number of blocks of this size.
  [[nodiscard]] bool is_made_of(std::int64_t block) const;

  /// After each block of `from` elements has become `to`.
  [[nodiscard]] RowRuns scaled(std::int64_t from, std::int64_t to) const;
  [[nodiscard]] RowRuns cut(std::int64_t offset, std::int64_t extent) const;
  [[nodiscard]] RowRuns reversed() const;
  static RowRuns joined(std::span<const Part> parts);

  friend bool operator==(const RowRuns&, const RowRuns&) = default;

 private:
  explicit RowRuns(Shape lengths);
  [[nodiscard]] std::int64_t period() const;
  void list(std::int64_t offset, std::int64_t extent, Shape& lengths) const;

  Shape lengths_;
};

struct RowRuns::Part {
  RowRuns runs;
  std::int64_t extent;
};

}  // namespace dagmill::onnx
