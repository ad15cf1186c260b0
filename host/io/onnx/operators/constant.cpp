// What is decided at import: constants, shapes, branches and sequences.

#include <cmath>
#include <memory>
#include <utility>

#include "host/graph/shapes.hpp"
#include "host/io/onnx/operators.hpp"
#include "host/io/onnx/row_step.hpp"

namespace dagmill::onnx {
namespace {

void set_list(Call& call, Shape shape, const Shape& integers) {
  call.set_constants(std::move(shape), {integers.begin(), integers.end()}, Type::int64);
}

void constant(Call& call) {
  if (call.operation().attributes.size() != 1) refuse("it must have exactly one attribute");
  const std::string_view name = call.operation().attributes.begin()->first;
  const std::optional<StoredTensor>& tensor = call.attribute(name)->tensor;
  if (tensor && (name == "value" || name == "sparse_value")) {
    return call.set(0, {.type = tensor->type, .stored = &*tensor});
  }
  const bool is_integer = name == "value_int" || name == "value_ints";
  if (!is_integer && name != "value_float" && name != "value_floats") {
    refuse("the attribute '", name, "' is not supported");
  }
  const std::vector<double> numbers = is_integer ? call.integer_data(name) : call.reals(name);
  call.set_constants(name.ends_with('s') ? Shape{std::ssize(numbers)} : Shape{}, numbers,
                     is_integer ? Type::int64 : Type::float32);
}

void constant_of_shape(Call& call) {
  Value fill{call.net().constant(0)};
  if (const Attribute* given = call.attribute("value"); given != nullptr) {
    if (!given->tensor) refuse("the attribute 'value' must be a tensor");
    fill = {.type = given->tensor->type, .stored = &*given->tensor};
  }
  const std::vector<double> numbers = call.translator().numbers(fill);
  if (numbers.size() != 1) refuse("its value must be one number");
  call.set(0, {call.net().constant(numbers[0]).broadcast_to(call.integers(0)), fill.type});
}

void shape(Call& call) {
  const Shape& whole = call.value(0).shape();
  const std::int64_t rank = std::ssize(whole);
  const auto bound = [&](std::int64_t axis) {
    return std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const std::int64_t start = bound(call.integer("start", 0));
  const std::int64_t end = std::max(start, bound(call.integer("end", rank)));
  set_list(call, {end - start}, extents(whole, start, end));
}

void range(Call& call) {
  call.ignore({"stash_type"});  // The steps are taken in float64.
  const double start = call.number(0);
  const double step = call.number(2);
  const std::int64_t count = to_integer(std::max(std::ceil((call.number(1) - start) / step), 0.0));
  call.translator().charge(count);
  std::vector<double> numbers(count);
  for (std::int64_t i = 0; i < count; ++i) numbers[i] = start + static_cast<double>(i) * step;
  call.set_constants({count}, std::move(numbers), call.value(0).type);
}

// A matrix that is 1 where `holds(column - row)`.
template <typename Holds>
Tensor diagonals(Call& call, const Shape& shape, Holds holds) {
  if (shape.size() < 2) refuse("it needs a matrix, not ", to_string(shape));
  const Shape matrix = extents(shape, std::ssize(shape) - 2, std::ssize(shape));
  call.translator().charge(volume(matrix));
  std::vector<Ref> refs(volume(matrix));
  for (std::int64_t i = 0; i < std::ssize(refs); ++i) {
    refs[i] = holds(i % matrix[1] - i / matrix[1]) ? Ref::one() : Ref::zero();
  }
  return {matrix, std::move(refs)};
}

void triangle(Call& call) {
  const std::int64_t k = call.has(1) ? call.integer(1) : 0;
  const bool is_upper = call.flag("upper", true);
  const Tensor x = call.input(0);
  const Tensor kept = diagonals(
      call, x.shape(), [&](std::int64_t offset) { return is_upper ? offset >= k : offset <= k; });
  call.set(select(call, {kept}, x, call.net().constant(0)));
}

void eye_like(Call& call) {
  const std::int64_t k = call.integer("k", 0);
  const auto type = static_cast<Type>(call.integer("dtype", static_cast<int>(call.value(0).type)));
  call.set(
      0, {diagonals(call, call.value(0).shape(), [&](std::int64_t offset) { return offset == k; }),
          type});
}

void branch(Call& call) {
  const std::vector<Value> results = call.translator().run(taken_branch(call));
  for (std::size_t i = 0; i < results.size(); ++i) call.set(i, results[i]);
}

void set_sequence(Call& call, std::vector<Value> items) {
  call.set(0, {.items = std::make_shared<const std::vector<Value>>(std::move(items))});
}

const std::vector<Value>& sequence(Call& call) {
  if (!call.value(0).items) refuse("its input is not a sequence");
  return *call.value(0).items;
}

void sequence_construct(Call& call) {
  std::vector<Value> items;
  for (Tensor& item : call.inputs()) items.push_back({std::move(item), call.value(0).type});
  set_sequence(call, std::move(items));
}

void split_to_sequence(Call& call) {
  const Tensor x = call.input(0);
  const std::int64_t axis = x.axis(call.integer("axis", 0));
  Shape sizes = call.has(1) ? call.integers(1) : Shape{1};
  call.translator().charge(x.extent(axis) * std::int64_t{sizeof(Value)});
  if (!call.has(1) || call.value(1).shape().empty()) {
    const std::int64_t size = sizes[0];
    if (size < 1) refuse("the size of a piece must be positive");
    sizes.assign(x.extent(axis) / size, size);
    if (x.extent(axis) % size != 0) sizes.push_back(x.extent(axis) % size);
  }
  const bool drops_axis = !call.flag("keepdims", true) && !call.has(1);
  std::vector<Value> items;
  std::int64_t start = 0;
  for (const std::int64_t size : sizes) {
    Tensor piece = x.slice(axis, start, size);
    start += size;
    if (drops_axis) {
      piece = piece.reshape(
          joined(extents(x.shape(), 0, axis), extents(x.shape(), axis + 1, x.rank())));
    }
    items.push_back({piece, call.value(0).type});
  }
  set_sequence(call, std::move(items));
}

void sequence_at(Call& call) {
  const std::vector<Value>& items = sequence(call);
  call.set(0, items[from_start(call.integer(1), std::ssize(items))]);
}

void concat_from_sequence(Call& call) {
  const bool is_stacked = call.flag("new_axis");
  std::vector<Tensor> parts;
  for (const Value& item : sequence(call)) {
    const Tensor& part = item.tensor;
    parts.push_back(is_stacked
                        ? part.reshape(joined({1}, part.shape())).move_axis(0, call.integer("axis"))
                        : part);
  }
  Tensor whole = concatenate(parts, call.integer("axis"));
  call.set(0, {std::move(whole), sequence(call)[0].type});
}

void follow_fill(RowStep& step) { step.allow(RowStep::Counts::setting, 0); }

// Each row adds the same number of steps.
void follow_range(RowStep& step) {
  const auto length = [](Call& call) { return (call.number(1) - call.number(0)) / call.number(2); };
  const double steps = length(step.larger_call()) - length(step.call());
  if (steps != 0 && (steps < 0 || steps != std::trunc(steps) || length(step.call()) < 0)) {
    throw RowsLost{"has a length that is not in proportion to the number of rows"};
  }
  step.allow(RowStep::Counts::operand, 0);
  step.allow(RowStep::Counts::operand, 1);
  step.set_runs(RowRuns(to_integer(steps)));
}

void follow_diagonals(RowStep& step) { step.works_across(0, -2, -1); }

void follow_branch(RowStep& step) {
  if (step.track(0).counts || step.track(0).has_rows()) {
    throw RowsLost{"has a condition that depends on the rows"};
  }
}

void follow_split_to_sequence(RowStep& step) {
  if (step.has_rows_on(0, step.call().integer("axis", 0))) rows::split(step);
}

void follow_sequence_at(RowStep& step) { step.findings().picks = true; }

constexpr Operator kOperators[] = {
    {"Constant", constant, rows::by_shapes},
    {"ConstantOfShape", constant_of_shape, follow_fill},
    {"Shape", shape, rows::measure},
    {"Size", [](Call& call) { set_list(call, {}, {volume(call.value(0).shape())}); },
     rows::measure},
    {"Range", range, follow_range},
    {"Trilu", triangle, follow_diagonals},
    {"EyeLike", eye_like, follow_diagonals},
    {"If", branch, follow_branch},
    {"SequenceConstruct", sequence_construct, rows::by_shapes},
    {"SplitToSequence", split_to_sequence, follow_split_to_sequence},
    {"SequenceAt", sequence_at, follow_sequence_at},
    {"ConcatFromSequence", concat_from_sequence, rows::by_shapes},
};

}  // namespace

const Graph& taken_branch(Call& call) {
  call.ignore({"then_branch", "else_branch"});
  const Attribute* taken = call.attribute(call.number(0) != 0 ? "then_branch" : "else_branch");
  if (taken == nullptr || !taken->graph) refuse("a branch is missing");
  return *taken->graph;
}

std::span<const Operator> constant_operators() { return kOperators; }

}  // namespace dagmill::onnx
