#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "host/io/onnx/batch.hpp"
#include "host/io/onnx/row_step.hpp"

namespace dagmill::onnx {

/// What a graph does with the rows of a batch, whatever their number.
struct RowVerdict {
  enum class Kind : std::uint8_t {
    independent,  ///< Each row's results are one function of that row alone.
    mixed,
    sized,  ///< Its shapes do not fit every number of rows.
  };

  struct Output {
    std::int64_t axis = -1;  ///< The one that has the rows, or -1.
    RowLayout layout;
    bool is_leading = false;  ///< Whether its first axis is just the rows.
  };

  Kind kind = Kind::independent;
  /// If they are independent: where each output has the rows.
  std::vector<Output> outputs;
  /// If they are independent: whether a batch of one takes a course of its own, as through Squeeze.
  bool one_row_is_special = false;
  RowMixing mixing;
  /// If it is sized: the number of rows that a tensor of fixed shape was made for, or 0.
  std::int64_t fitting_rows = 0;
};

/// Follows the batch axis through the operators, without building any node. `block` neighbouring
/// rows count as one. Throws InputError only if a limit is passed.
RowVerdict track_rows(Source& source, const Batch& batch, std::int64_t block = 1);

}  // namespace dagmill::onnx
