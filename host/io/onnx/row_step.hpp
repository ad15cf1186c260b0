#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "host/io/onnx/call.hpp"
#include "host/io/onnx/row_runs.hpp"

/// Following the rows of a batch of any size N through one operation.
///
/// Two things hold for every value that is followed, and the operators' rules keep them true:
///
/// - Its shape is fixed, but for at most one axis, whose extent is a multiple of N.
/// - If it is a constant that mixes no rows, each element is `a + b * N + c * row`.
///
/// So the value's shape and numbers at 2 rows and at 3 give them for every N.
namespace dagmill::onnx {

/// How rows came to be mixed.
struct RowMixing {
  std::string cause;         ///< The first node that does it, and how.
  bool is_reshaped = false;  ///< Whether a reshape had left the rows without an axis there.
};

/// Where a value has the rows.
struct RowTrack {
  std::int64_t axis = -1;   ///< The one that grows with the batch, or -1.
  std::int64_t extent = 0;  ///< Of that axis, for each row.
  RowRuns runs;
  /// Whether the runs are those of all elements in C order, since they do not fit the axis.
  bool is_flat = false;
  /// Whether it is a constant that depends on N or on the row, as Shape and Range give.
  bool counts = false;
  /// Null unless its elements mix rows. Its shape may still be read then.
  std::shared_ptr<const RowMixing> mixing;

  [[nodiscard]] bool has_rows() const { return axis >= 0; }
  /// The length of its one run. Where any would fit, the rows are outermost.
  [[nodiscard]] std::int64_t run_length() const { return runs.length(extent); }
};

/// The rows of a tensor in C order, as [outer, N, stride]. A *place* is an index into one row.
struct RowLayout {
  std::int64_t stride = 0;  ///< 0 if the tensor has no rows.

  static RowLayout of(const Shape& shape, std::int64_t axis, const RowRuns& runs);
  [[nodiscard]] std::int64_t position(std::int64_t place, std::int64_t row,
                                      std::int64_t rows) const {
    return stride == 0 ? place : (place / stride * rows + row) * stride + place % stride;
  }
  [[nodiscard]] std::int64_t place(std::int64_t position, std::int64_t rows) const {
    return stride == 0 ? position : position / (stride * rows) * stride + position % stride;
  }
};

/// An element of a constant, for every N and every row.
struct Count {
  double first = 0;  ///< In row 0 of 2.
  double per_size = 0;
  double per_row = 0;

  [[nodiscard]] bool varies() const { return per_size != 0 || per_row != 0; }
  [[nodiscard]] double at(double rows, double row) const {
    return first + (rows - 2) * per_size + row * per_row;
  }
};

/// A constant's elements at each place of a row, from its numbers at 2 rows and at 3.
std::vector<Count> to_counts(std::span<const double> at_two, std::span<const double> at_three,
                             RowLayout layout);
/// The axis that is half as long again at 3 rows as at 2, or -1 if the shapes are the same. Throws
/// RowsLost if they differ in any other way.
std::int64_t growing_axis(const Shape& at_two, const Shape& at_three);

/// An operation as its rule sees it, before it is translated. Without a word from the rule:
///
/// - The results have the rows on whichever axis grows, in the same runs as the inputs.
/// - Rows are mixed if an input has rows and no result does, or a result has them twice.
/// - Rows are mixed if an input counts them.
class RowStep {
 public:
  /// A bound on a batch's size or on an index beyond this is taken for "no bound".
  static constexpr std::int64_t kBeyondAnyBatch = 1 << 24;

  /// What may become of the numbers of an input that counts rows.
  enum class Counts : std::uint8_t {
    refused,
    setting,  ///< They decide shapes or places, and the rule has checked how.
    operand,  ///< The results are sums of multiples of them.
  };

  /// What the rule has said.
  struct Findings {
    std::string mixing;  ///< How it mixes rows, if it does.
    std::optional<RowRuns> runs;
    std::vector<Counts> counts;  ///< For each input.
    bool reshapes = false;  ///< Whether the result has the first input's elements in their order.
    bool splits = false;    ///< Whether the results are pieces of the first input's rows' axis.
    /// If it maps each block of so many last axes of its first input by itself, and all alike.
    std::optional<std::int64_t> last_axes;
    bool measures = false;  ///< Whether it gives constants that may count rows, from a shape.
    bool picks = false;     ///< Whether it may leave its input's rows unread.
    bool one_row_is_special = false;  ///< Whether it takes another course if N is 1.
  };

  RowStep(Call at_two, Call at_three, std::vector<RowTrack> tracks);

  /// The operation at 2 rows, and at 3.
  Call& call() { return at_two_; }
  Call& larger_call() { return at_three_; }
  Findings& findings() { return findings_; }

  /// Of those whose elements matter.
  [[nodiscard]] std::size_t input_count() const { return tracks_.size(); }
  /// An input that is left out has no rows.
  [[nodiscard]] RowTrack track(std::size_t input) const;
  /// In its elements' C order, the length of an input's runs.
  [[nodiscard]] std::int64_t flat_run_length(std::size_t input) const;
  /// Whether an input has its rows on an axis from `first` to `last`, which may count from the end.
  [[nodiscard]] bool has_rows_on(std::size_t input, std::int64_t first, std::int64_t last) const;
  [[nodiscard]] bool has_rows_on(std::size_t input, std::int64_t axis) const {
    return has_rows_on(input, axis, axis);
  }
  /// The runs of the inputs that have rows. Throws RowsLost unless they agree.
  [[nodiscard]] RowRuns common_runs() const;

  /// Says that the elements of only the first `count` inputs matter.
  void read_only(std::size_t count) { tracks_.resize(std::min(count, tracks_.size())); }
  void mix(std::string cause);
  /// Says that each result is computed from many elements along these axes of an input.
  void works_across(std::size_t input, std::int64_t first, std::int64_t last);
  void works_across(std::size_t input, std::int64_t axis) { works_across(input, axis, axis); }
  /// The same, for one that does so from `axis` to the last, and has no other use for the rest.
  void works_within_blocks(std::int64_t axis);
  void set_runs(RowRuns runs) { findings_.runs = std::move(runs); }
  void allow(Counts use, std::size_t input);
  void allow(Counts use);

  /// Allows the broadcast inputs as operands if `holds` for their elements wherever some count.
  void allow_if(const std::function<bool(std::span<const Count>)>& holds);
  /// Whether `test` gives one result for every N from 2 on and every row. It must give each result
  /// on a convex set, as a comparison does.
  bool is_steady(Count first, Count second, const std::function<double(double, double)>& test);
  /// Whether `first < second` is steady.
  bool keeps_order(Count first, Count second);

 private:
  [[nodiscard]] bool computes_with_counts() const;

  Call at_two_;
  Call at_three_;
  std::vector<RowTrack> tracks_;
  Findings findings_;
};

/// The rules that several families of operators share.
namespace rows {

/// The shapes tell all: the operator works on elements, or reduces or contracts whole axes.
inline void by_shapes(RowStep& /*step*/) {}
/// The same, for one that moves, adds or subtracts its inputs' elements.
inline void linear(RowStep& step) { step.allow(RowStep::Counts::operand); }
/// It reads nothing but its input's shape.
void measure(RowStep& step);
/// It cuts the rows' axis of its first input into pieces, whose sizes are its second.
void split(RowStep& step);
/// It rounds up, down or toward zero.
void round(RowStep& step);
/// It is linear as long as its inputs stay in one order, or its one input keeps its sign.
void extreme(RowStep& step);
/// Its result depends only on whether its inputs are equal and which is less, or on a sign.
void sign(RowStep& step);

}  // namespace rows

}  // namespace dagmill::onnx
