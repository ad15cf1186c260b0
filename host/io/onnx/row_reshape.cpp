#include "host/io/onnx/row_reshape.hpp"

#include <numeric>

#include "host/graph/shapes.hpp"
#include "host/io/onnx/operators.hpp"

namespace dagmill::onnx {
namespace {

// Of the last `count` axes.
std::int64_t block_size(const Shape& shape, std::int64_t count) {
  return volume(std::span(shape).last(std::min<std::size_t>(count, shape.size())));
}

}  // namespace

void follow_reshape(RowStep& step, const Shape& shape, RowTrack& result) {
  const RowTrack input = step.track(0);
  if (!input.has_rows() || volume(shape) == 0) return;
  const std::int64_t old_step = contiguous_strides(step.call().value(0).shape())[input.axis];
  const std::int64_t new_step = contiguous_strides(shape)[result.axis];
  const std::int64_t old_span = old_step * input.extent;
  const std::int64_t new_span = new_step * result.extent;

  RowRuns flat = input.is_flat ? input.runs : input.runs.scaled(1, old_step);
  if (flat.is_uniform()) {
    if (new_step % old_step == 0 && old_span % new_span == 0) return;
    const std::int64_t longest = std::gcd(old_span, new_span);
    flat = RowRuns(longest % old_step == 0 ? longest : old_span);
  }
  result.is_flat = !flat.is_made_of(new_step) || !flat.fills(new_span);
  result.runs = result.is_flat ? flat : flat.scaled(new_step, 1);
}

void follow_flat(RowStep& step, const Shape& shape, RowTrack& result) {
  Call& call = step.call();
  const RowsLost lost{"works on a tensor that a reshape has cut across the rows"};
  const std::int64_t rank = std::ssize(shape);
  const bool is_elementwise = works_on_elements(call.operation());
  std::int64_t axes = is_elementwise ? 0 : step.findings().last_axes.value_or(rank);
  const Shape* flat_shape = nullptr;
  for (std::size_t i = 0; i < step.input_count(); ++i) {
    if (!call.has(i)) continue;
    const Shape& operand = call.value(i).shape();
    if (step.track(i).is_flat) {
      if (flat_shape != nullptr && *flat_shape != operand) throw lost;
      flat_shape = &operand;
    } else if (!step.track(i).runs.is_uniform()) {
      throw lost;
    } else if (is_elementwise) {
      // It is the same for every block of the axes along which it varies.
      for (std::int64_t axis = 0; axis < std::ssize(operand); ++axis) {
        if (operand[axis] == 1 || axis == step.track(i).axis) continue;
        axes = std::max(axes, std::ssize(operand) - axis);
      }
    }
  }
  if (result.axis >= rank - axes || std::ssize(*flat_shape) != rank ||
      extents(*flat_shape, 0, rank - axes) != extents(shape, 0, rank - axes) ||
      volume(shape) == 0) {
    throw lost;
  }
  result.is_flat = true;
  result.runs = step.common_runs().scaled(block_size(*flat_shape, axes), block_size(shape, axes));
}

}  // namespace dagmill::onnx
