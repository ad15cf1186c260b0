// Operators that keep every element, and give the tensor another shape or order.

#include "host/graph/shapes.hpp"
#include "host/io/onnx/operators.hpp"
#include "host/io/onnx/row_step.hpp"

namespace dagmill::onnx {
namespace {

void keep_order(RowStep& step) {
  step.findings().reshapes = true;
  step.allow(RowStep::Counts::operand, 0);
}

// Guesses which extent counts the rows of a traced example, and has it count those at hand.
void scale_traced_rows(Shape& shape, std::int64_t traced, std::int64_t rows) {
  const auto is_multiple = [&](std::int64_t extent) { return extent > 0 && extent % traced == 0; };
  auto extent = std::ranges::find(shape, traced);
  if (std::ranges::count(shape, -1) > 0 && extent != shape.begin()) return;
  if (extent == shape.end()) extent = std::ranges::find_if(shape, is_multiple);
  if (extent != shape.end()) *extent = volume(Shape{*extent / traced, rows});
}

void reshape(Call& call) {
  const Tensor x = call.input(0);
  Shape shape = call.integers(1);
  if (const std::int64_t traced = call.translator().source().traced_rows;
      traced > 0 && call.value(1).stored != nullptr && x.dependence() == Dependence::inputs) {
    scale_traced_rows(shape, traced, call.translator().rows());
  }
  Shape known = shape;
  const bool copies_zeros = !call.flag("allowzero");
  for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 0 && copies_zeros) shape[axis] = x.extent(axis);
    known[axis] = shape[axis] == -1 ? 1 : shape[axis];
  }
  const std::int64_t needed = volume(known);
  if (x.size() > 0 && needed > 0 && x.size() % needed != 0) {
    call.translator().source().reshape_shortfall =
        known == shape ? needed / x.size() : std::max(shape[0], needed / x.size());
  }
  call.set_moved(x.reshape(shape));
}

void follow_new_shape(RowStep& step) {
  keep_order(step);
  step.allow(RowStep::Counts::setting, 1);
}

void flatten(Call& call) {
  const Tensor x = call.input(0);
  std::int64_t axis = call.integer("axis", 1);
  if (axis != x.rank()) axis = x.axis(axis);
  call.set_moved(
      x.reshape({volume(extents(x.shape(), 0, axis)), volume(extents(x.shape(), axis, x.rank()))}));
}

void transpose(Call& call) {
  const Tensor x = call.input(0);
  Shape reversed = counting(0, x.rank());
  std::ranges::reverse(reversed);
  call.set_moved(x.transpose(call.integers("perm", reversed)));
}

void squeeze(Call& call) {
  const Tensor x = call.input(0);
  const Shape axes = call.list("axes", 1).value_or(Shape{});
  Shape shape = x.shape();
  for (const std::int64_t axis : axes) {
    if (x.extent(axis) != 1) refuse("axis ", axis, " of ", to_string(x.shape()), " is not 1");
    shape[x.axis(axis)] = -1;
  }
  std::erase(shape, axes.empty() ? 1 : -1);
  call.set_moved(x.reshape(shape));
}

// Without a list of axes, it takes the rows' own axis too if there is one row.
void follow_squeeze(RowStep& step) {
  keep_order(step);
  if (step.track(0).extent == 1 && step.call().list("axes", 1).value_or(Shape{}).empty()) {
    step.findings().one_row_is_special = true;
  }
}

void unsqueeze(Call& call) {
  const Tensor x = call.input(0);
  Shape axes = call.list("axes", 1).value_or(Shape{});
  for (std::int64_t& axis : axes) axis = from_start(axis, x.rank() + std::ssize(axes));
  std::ranges::sort(axes);
  if (std::ranges::adjacent_find(axes) != axes.end()) refuse("an axis is given twice");
  Shape shape = x.shape();
  for (const std::int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  call.set_moved(x.reshape(shape));
}

// Whether a block's place, and not the channel, varies slowest along the depth.
bool is_block_major(const Call& call) { return call.choice("mode", {"DCR", "CRD"}) == "DCR"; }

void depth_to_space(Call& call) {
  const Tensor x = call.input(0);
  const std::int64_t block = call.integer("blocksize");
  const std::int64_t images = x.extent(0);
  const std::int64_t height = volume(Shape{x.extent(2), block});
  const std::int64_t width = volume(Shape{x.extent(3), block});
  const Tensor moved = is_block_major(call)
                           ? x.reshape({images, block, block, -1, x.extent(2), x.extent(3)})
                                 .transpose({0, 3, 4, 1, 5, 2})
                           : x.reshape({images, -1, block, block, x.extent(2), x.extent(3)})
                                 .transpose({0, 1, 4, 2, 5, 3});
  call.set(moved.reshape({images, -1, height, width}));
}

void space_to_depth(Call& call) {
  const Tensor x = call.input(0);
  const std::int64_t block = call.integer("blocksize");
  if (block < 1) refuse("its block size must be positive");
  const std::int64_t height = x.extent(2) / block;
  const std::int64_t width = x.extent(3) / block;
  call.set(x.reshape({x.extent(0), x.extent(1), height, block, width, block})
               .transpose(is_block_major(call) ? Shape{0, 3, 5, 1, 2, 4} : Shape{0, 1, 3, 5, 2, 4})
               .reshape({x.extent(0), -1, height, width}));
}

template <bool kToSpace>
void follow_blocks(RowStep& step) {
  step.works_across(0, 1);
  if (!step.has_rows_on(0, 2, -1)) return;
  const RowRuns runs(step.track(0).run_length());
  const std::int64_t block = std::max<std::int64_t>(step.call().integer("blocksize"), 1);
  step.set_runs(kToSpace ? runs.scaled(1, block) : runs.scaled(block, 1));
}

constexpr Operator kOperators[] = {
    {"Reshape", reshape, follow_new_shape},
    {"Flatten", flatten, keep_order},
    {"Transpose", transpose, rows::linear},
    {"Squeeze", squeeze, follow_squeeze},
    {"Unsqueeze", unsqueeze, keep_order},
    {"DepthToSpace", depth_to_space, follow_blocks<true>},
    {"SpaceToDepth", space_to_depth, follow_blocks<false>},
};

}  // namespace

std::span<const Operator> shape_operators() { return kOperators; }

}  // namespace dagmill::onnx
