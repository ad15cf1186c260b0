// Operators that only move references, by rules that need no list of indices.

#include <array>
#include <utility>

#include "host/io/onnx/call.hpp"
#include "host/io/onnx/operators.hpp"
#include "host/layers/shapes.hpp"

namespace dagmill::onnx {
namespace {

void reshape(Call& call) {
  const Tensor x = call.input(0);
  Shape shape = call.integers(1);
  Shape known = shape;
  for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 0 && !call.flag("allowzero")) shape[axis] = x.extent(axis);
    known[axis] = shape[axis] == -1 ? 1 : shape[axis];
  }
  const std::int64_t needed = volume(known);
  if (x.size() > 0 && needed > 0 && x.size() % needed != 0) {
    call.translator().source().reshape_shortfall =
        known == shape ? needed / x.size() : std::max(shape[0], needed / x.size());
  }
  call.set_moved(x.reshape(shape));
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

void split(Call& call) {
  const Tensor x = call.input(0);
  const std::int64_t axis = call.integer("axis", 0);
  const std::int64_t parts = std::ssize(call.operation().outputs);
  const std::int64_t extent = x.extent(axis);
  const Shape sizes = call.list("split", 1).value_or(Shape{});
  if (!sizes.empty() && std::ssize(sizes) != parts) {
    refuse("it has ", sizes.size(), " sizes for ", parts, " outputs");
  }
  std::int64_t start = 0;
  for (std::int64_t part = 0; part < parts; ++part) {
    const std::int64_t size =
        sizes.empty() ? std::min((extent + parts - 1) / parts, extent - start) : sizes[part];
    call.set(part, x.slice(axis, start, size));
    start += size;
  }
  if (start != extent) refuse("the sizes add up to ", start, ", not ", extent);
}

void slice(Call& call) {
  Tensor x = call.input(0);
  const Shape starts = call.list("starts", 1).value_or(Shape{});
  const Shape ends = call.list("ends", 2).value_or(Shape{});
  const Shape axes = call.list("axes", 3).value_or(counting(0, std::ssize(starts)));
  const Shape steps = call.list("steps", 4).value_or(Shape(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size() || std::ranges::count(steps, 0) > 0) {
    refuse("its starts, ends, axes and steps must be equally many, and no step 0");
  }
  for (std::size_t i = 0; i < starts.size(); ++i) {
    const std::int64_t extent = x.extent(axes[i]);
    if (extent == 0) continue;
    const std::int64_t step = steps[i];
    const auto bound = [&](std::int64_t index, std::int64_t least) {
      return std::clamp(index < 0 ? index + extent : index, least, step > 0 ? extent : extent - 1);
    };
    const std::int64_t start = bound(starts[i], 0);
    const std::int64_t distance = step > 0 ? bound(ends[i], 0) - start : start - bound(ends[i], -1);
    x = x.slice(axes[i], start, distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0, step);
  }
  call.set_moved(x);
}

void expand(Call& call) {
  const Tensor x = call.input(0);
  call.set_moved(x.broadcast_to(broadcast_shape(x.shape(), call.integers(1))));
}

void tile(Call& call) {
  Tensor x = call.input(0);
  const Shape repeats = call.integers(1);
  if (std::ssize(repeats) != x.rank()) refuse("it needs a count for each axis");
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    Shape shape = x.shape();
    const Tensor copies = x.broadcast_to(joined({repeats[axis]}, shape)).move_axis(0, axis);
    shape[axis] *= repeats[axis];
    x = copies.reshape(shape);
  }
  call.set_moved(x);
}

// The element that stands at `index`, which may be outside an axis, in one of Pad's copying modes.
std::int64_t padded_index(std::string_view mode, std::int64_t index, std::int64_t extent) {
  if (extent == 0) refuse("an empty axis has nothing to pad with");
  if (mode == "edge" || extent == 1) return std::clamp<std::int64_t>(index, 0, extent - 1);
  if (mode != "wrap" && mode != "reflect") refuse("the mode '", mode, "' is not supported");
  const std::int64_t period = mode == "wrap" ? extent : 2 * (extent - 1);
  index = (index % period + period) % period;
  return index < extent ? index : period - index;
}

Tensor pad_axis(Call& call, Tensor x, std::int64_t axis, std::int64_t before, std::int64_t after,
                const Tensor& fill) {
  const std::int64_t cut = std::max<std::int64_t>(-before, 0);
  x = x.slice(axis, cut, x.extent(axis) - cut + std::min<std::int64_t>(after, 0));
  before = std::max<std::int64_t>(before, 0);
  after = std::max<std::int64_t>(after, 0);
  if (before + after == 0) return x;

  const std::string_view mode = call.text("mode", "constant");
  if (mode == "constant") {
    const auto margin = [&](std::int64_t width) {
      Shape shape = x.shape();
      shape[axis] = width;
      return fill.broadcast_to(shape);
    };
    return concatenate(std::array{margin(before), x, margin(after)}, axis);
  }
  call.translator().charge(before + x.extent(axis) + after);
  Shape indices = counting(-before, x.extent(axis) + after);
  for (std::int64_t& index : indices) index = padded_index(mode, index, x.extent(axis));
  return x.gather(axis, indices);
}

void pad(Call& call) {
  Tensor x = call.input(0);
  const Shape pads = call.list("pads", 1).value_or(Shape{});
  const Shape axes = call.has(3) ? call.integers(3) : counting(0, x.rank());
  if (pads.size() != 2 * axes.size()) refuse("it needs two pads for each axis");
  const Tensor fill = !call.has(2)         ? call.net().constant(call.real("value", 0))
                      : call.is_literal(2) ? call.net().constant(call.number(2))
                                           : call.input(2).reshape({});
  for (std::size_t i = 0; i < axes.size(); ++i) {
    x = pad_axis(call, x, x.axis(axes[i]), pads[i], pads[axes.size() + i], fill);
  }
  call.set(x);
}

void dropout(Call& call) {
  if (call.has(2) && call.number(2) != 0 && (!call.has(1) || call.number(1) != 0)) {
    refuse("it is in training mode; export the model after calling eval()");
  }
  call.set(0, call.value(0));
  call.set(1, {call.net().constant(1).broadcast_to(call.value(0).shape()), Type::boolean});
}

void depth_to_space(Call& call) {
  const Tensor x = call.input(0);
  const std::int64_t block = call.integer("blocksize");
  const std::int64_t images = x.extent(0);
  const std::int64_t height = volume(Shape{x.extent(2), block});
  const std::int64_t width = volume(Shape{x.extent(3), block});
  const Tensor moved = call.text("mode", "DCR") == "DCR"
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
               .transpose({0, 3, 5, 1, 2, 4})
               .reshape({x.extent(0), -1, height, width}));
}

constexpr Operator kOperators[] = {
    {"Identity", [](Call& call) { call.set(0, call.value(0)); }},
    {"Dropout", dropout},
    {"Reshape", reshape},
    {"Flatten", flatten},
    {"Transpose", transpose},
    {"Squeeze", squeeze},
    {"Unsqueeze", unsqueeze},
    {"Concat", [](Call& call) { call.set(concatenate(call.inputs(), call.integer("axis"))); }},
    {"Split", split},
    {"Slice", slice},
    {"Expand", expand},
    {"Tile", tile},
    {"Pad", pad},
    {"DepthToSpace", depth_to_space},
    {"SpaceToDepth", space_to_depth},
};

}  // namespace

std::span<const Operator> movement_operators() { return kOperators; }

}  // namespace dagmill::onnx
