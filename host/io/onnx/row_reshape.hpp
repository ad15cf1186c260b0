#pragma once

#include "host/io/onnx/row_step.hpp"

/// Following rows through a reshape, which may leave them without an axis of their own: [N, 6] as
/// [2, N, 3]. The result is then *flat*, until another reshape gives them one again.
namespace dagmill::onnx {

/// Completes `result`, which has its axis and extent, for a reshape of the step's first input.
void follow_reshape(RowStep& step, const Shape& shape, RowTrack& result);

/// The same for an operation with a flat input. Throws RowsLost unless it works within blocks of
/// the last axes, and each of those lies within one row.
void follow_flat(RowStep& step, const Shape& shape, RowTrack& result);

}  // namespace dagmill::onnx
