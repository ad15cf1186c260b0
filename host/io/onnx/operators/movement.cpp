// Operators that copy, join or drop elements, by rules that need no list of indices.

#include <array>
#include <memory>
#include <utility>

#include "host/graph/shapes.hpp"
#include "host/io/onnx/operators.hpp"
#include "host/io/onnx/row_step.hpp"

namespace dagmill::onnx {
namespace {

// A chain of these grows in place, so each element of it is counted once.
void join(Call& call) {
  const std::vector<Tensor> parts = call.inputs();
  const std::int64_t axis = parts[0].axis(call.integer("axis"));
  Value whole{concatenate(parts, axis), call.value(0).type};
  const Value& largest =
      call.value(std::ranges::max_element(parts, {}, &Tensor::size) - parts.begin());
  if (largest.open_axis && std::exchange(*largest.open_axis, std::nullopt) == axis) {
    whole.counted = largest.tensor.size();
  }
  whole.open_axis = std::make_shared<std::optional<std::int64_t>>(axis);
  call.set(0, std::move(whole));
}

// Batches may be laid end to end, as for a network that is shared by two inputs.
void follow_join(RowStep& step) {
  rows::linear(step);
  const std::int64_t axis = step.call().integer("axis");
  std::vector<RowRuns::Part> parts;
  for (std::size_t i = 0; i < step.call().input_count(); ++i) {
    if (step.has_rows_on(i, axis)) parts.push_back({step.track(i).runs, step.track(i).extent});
  }
  if (!parts.empty()) step.set_runs(RowRuns::joined(parts));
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
  if (call.integer("num_outputs", parts) != parts) refuse("'num_outputs' is not ", parts);
  std::int64_t start = 0;
  for (std::int64_t part = 0; part < parts; ++part) {
    const std::int64_t size =
        sizes.empty() ? std::min((extent + parts - 1) / parts, extent - start) : sizes[part];
    call.set(part, x.slice(axis, start, size));
    start += size;
  }
  if (start != extent) refuse("the sizes add up to ", start, ", not ", extent);
}

void follow_split(RowStep& step) {
  step.allow(RowStep::Counts::operand, 0);
  if (!step.has_rows_on(0, step.call().integer("axis", 0))) return;
  rows::split(step);
  for (std::size_t i = 0; i < step.call().operation().outputs.size(); ++i) {
    if (!step.call().wants(i)) throw RowsLost{"leaves out some of the rows"};
  }
}

struct Stretch {
  std::int64_t axis;
  std::int64_t start;
  std::int64_t end;
  std::int64_t step;
};

std::vector<Stretch> read_stretches(Call& call) {
  const Shape starts = call.list("starts", 1).value_or(Shape{});
  const Shape ends = call.list("ends", 2).value_or(Shape{});
  const Shape axes = call.list("axes", 3).value_or(counting(0, std::ssize(starts)));
  const Shape steps = call.list("steps", 4).value_or(Shape(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size() || std::ranges::count(steps, 0) > 0) {
    refuse("its starts, ends, axes and steps must be equally many, and no step 0");
  }
  std::vector<Stretch> stretches;
  for (std::size_t i = 0; i < starts.size(); ++i) {
    stretches.push_back({axes[i], starts[i], ends[i], steps[i]});
  }
  return stretches;
}

void slice(Call& call) {
  Tensor x = call.input(0);
  for (const Stretch& stretch : read_stretches(call)) {
    const std::int64_t extent = x.extent(stretch.axis);
    if (extent == 0) continue;
    const std::int64_t step = stretch.step;
    const auto bound = [&](std::int64_t index, std::int64_t least) {
      return std::clamp(index < 0 ? index + extent : index, least, step > 0 ? extent : extent - 1);
    };
    const std::int64_t start = bound(stretch.start, 0);
    const std::int64_t distance =
        step > 0 ? bound(stretch.end, 0) - start : start - bound(stretch.end, -1);
    x = x.slice(stretch.axis, start, distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0, step);
  }
  call.set_moved(x);
}

// Along an axis without rows, a bound may count them if it is always past the axis: PyTorch writes
// the tensor's size for "to the end".
void follow_fixed_stretch(std::int64_t extent, const Stretch& at_two, const Stretch& at_three) {
  const auto is_fixed = [&](std::int64_t bound, std::int64_t larger) {
    return larger == bound || (larger > bound && bound - (larger - bound) >= extent);
  };
  if (!is_fixed(at_two.start, at_three.start) || !is_fixed(at_two.end, at_three.end)) {
    throw RowsLost{"has bounds that depend on the number of rows"};
  }
}

// Along the rows, it may take whole runs, and every so-many-th element of each row in them. It may
// also reverse the whole axis, as long as that is undone.
RowRuns follow_row_stretch(const RowTrack& track, const Stretch& at_two, const Stretch& at_three) {
  constexpr const char* kCause = "takes some of the rows, or shifts them";
  const auto is_far = [](std::int64_t bound) {
    return std::abs(bound) >= RowStep::kBeyondAnyBatch;
  };
  if (at_two.step == -1 && (at_two.start == -1 || (at_two.start > 0 && is_far(at_two.start))) &&
      at_two.start == at_three.start && at_two.end == at_three.end && at_two.end < 0 &&
      is_far(at_two.end)) {
    return track.runs.reversed();
  }
  // Where a bound lies for one row. It may be less than `slack` elements past that edge.
  const auto edge = [&](std::int64_t bound, std::int64_t larger, std::int64_t slack) {
    const std::int64_t growth = larger - bound;
    if (growth == 0 && is_far(bound)) return bound < 0 ? 0 : track.extent;
    if (bound - 2 * growth < 0 || bound - 2 * growth >= slack) throw RowsLost{kCause};
    return std::clamp<std::int64_t>(growth < 0 ? track.extent + growth : growth, 0, track.extent);
  };
  const std::int64_t start = edge(at_two.start, at_three.start, at_two.step);
  const std::int64_t end = edge(at_two.end, at_three.end, 1);
  if (end <= start || (end - start) % at_two.step != 0) throw RowsLost{kCause};
  return track.runs.cut(start, end - start).scaled(at_two.step, 1);
}

void follow_slice(RowStep& step) {
  step.allow(RowStep::Counts::operand, 0);
  step.allow(RowStep::Counts::setting, 1);
  step.allow(RowStep::Counts::setting, 2);
  const std::vector<Stretch> at_two = read_stretches(step.call());
  const std::vector<Stretch> at_three = read_stretches(step.larger_call());
  if (at_two.size() != at_three.size()) throw RowsLost{"has a bound for each row"};
  for (std::size_t i = 0; i < at_two.size(); ++i) {
    if (!step.has_rows_on(0, at_two[i].axis)) {
      follow_fixed_stretch(step.call().input(0).extent(at_two[i].axis), at_two[i], at_three[i]);
    } else if (step.findings().runs) {
      refuse("an axis is given twice");
    } else {
      step.set_runs(follow_row_stretch(step.track(0), at_two[i], at_three[i]));
    }
  }
}

void expand(Call& call) {
  const Tensor x = call.input(0);
  call.set_moved(x.broadcast_to(broadcast_shape(x.shape(), call.integers(1))));
}

void follow_expand(RowStep& step) {
  step.allow(RowStep::Counts::operand, 0);
  step.allow(RowStep::Counts::setting, 1);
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

// A count that grows with the batch gives each row copies of its own.
void follow_tile(RowStep& step) {
  follow_expand(step);
  const Shape at_two = step.call().integers(1);
  const Shape at_three = step.larger_call().integers(1);
  const std::int64_t axis = growing_axis(at_two, at_three);
  if (axis < 0) return;
  const std::int64_t extent = step.call().input(0).extent(axis);
  step.set_runs(extent == 1 ? RowRuns() : RowRuns(volume(Shape{extent, at_two[axis] / 2})));
}

// The element that stands at `index`, which may be outside an axis, in one of Pad's copying modes.
std::int64_t padded_index(std::string_view mode, std::int64_t index, std::int64_t extent) {
  if (extent == 0) refuse("an empty axis has nothing to pad with");
  if (mode == "edge" || extent == 1) return std::clamp<std::int64_t>(index, 0, extent - 1);
  const std::int64_t period = mode == "wrap" ? extent : 2 * (extent - 1);
  index = (index % period + period) % period;
  return index < extent ? index : period - index;
}

struct Margins {
  std::int64_t axis;
  std::int64_t before;
  std::int64_t after;
};

std::vector<Margins> read_margins(Call& call) {
  const Tensor x = call.input(0);
  const Shape pads = call.list("pads", 1).value_or(Shape{});
  const Shape axes = call.has(3) ? call.integers(3) : counting(0, x.rank());
  if (pads.size() != 2 * axes.size()) refuse("it needs two pads for each axis");
  std::vector<Margins> margins;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    margins.push_back({x.axis(axes[i]), pads[i], pads[axes.size() + i]});
  }
  return margins;
}

Tensor pad_axis(Call& call, Tensor x, const Margins& margins, std::string_view mode,
                const Tensor& fill) {
  const std::int64_t axis = margins.axis;
  const std::int64_t extent = x.extent(axis) + margins.before + margins.after;
  if (extent < 0) refuse("its negative pads cut off more than axis ", axis, " has");
  // A negative pad on one side may cut through the tensor and into the other side's margin.
  const std::int64_t before = std::clamp<std::int64_t>(margins.before, 0, extent);
  const std::int64_t after = std::clamp<std::int64_t>(margins.after, 0, extent);
  x = x.slice(axis, std::max<std::int64_t>(-margins.before, 0), extent - before - after);
  if (before + after == 0) return x;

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
  const std::string_view mode = call.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Tensor fill = !call.has(2)         ? call.net().constant(call.real("value", 0))
                      : call.is_literal(2) ? call.net().constant(call.number(2))
                                           : call.input(2).reshape({});
  for (const Margins& margins : read_margins(call)) x = pad_axis(call, x, margins, mode, fill);
  call.set(x);
}

void follow_pad(RowStep& step) {
  step.allow(RowStep::Counts::operand, 0);
  for (const Margins& margins : read_margins(step.call())) {
    if (margins.axis == step.track(0).axis && (margins.before != 0 || margins.after != 0)) {
      throw RowsLost{"pads along the rows"};
    }
  }
}

void dropout(Call& call) {
  // Only training reads these.
  call.ignore({"ratio", "seed"});
  call.ignore(1);
  if (call.has(2) && call.number(2) != 0 && (!call.has(1) || call.number(1) != 0)) {
    refuse("it is in training mode; export the model after calling eval()");
  }
  call.set(0, call.value(0));
  call.set(1, {call.net().constant(1).broadcast_to(call.value(0).shape()), Type::boolean});
}

constexpr Operator kOperators[] = {
    {"Identity", [](Call& call) { call.set(0, call.value(0)); }, rows::linear},
    {"Dropout", dropout, rows::by_shapes},
    {"Concat", join, follow_join},
    {"Split", split, follow_split},
    {"Slice", slice, follow_slice},
    {"Expand", expand, follow_expand},
    {"Tile", tile, follow_tile},
    {"Pad", pad, follow_pad},
};

}  // namespace

std::span<const Operator> movement_operators() { return kOperators; }

}  // namespace dagmill::onnx
