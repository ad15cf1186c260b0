// Gathers and scatters, whose indices are constants, and the one index that is not: a label.

#include <array>
#include <numeric>
#include <utility>

#include "host/graph/shapes.hpp"
#include "host/io/onnx/operators.hpp"
#include "host/io/onnx/row_step.hpp"
#include "host/layers/formula.hpp"

namespace dagmill::onnx {
namespace {

// Places in a flattened tensor, and the shape in which they are listed.
struct Places {
  Shape positions;
  Shape shape;
};

// For GatherElements and ScatterElements: each index replaces one coordinate of its own place.
Places element_places(Call& call, const Tensor& data) {
  const std::int64_t axis = data.axis(call.integer("axis", 0));
  Places places{call.integers(1), call.value(1).shape()};
  if (std::ssize(places.shape) != data.rank()) refuse("the indices and the data differ in rank");
  const Shape strides = contiguous_strides(data.shape());
  Shape place(data.rank());
  for (std::int64_t& position : places.positions) {
    const std::int64_t index = std::exchange(position, 0);
    for (std::int64_t i = 0; i < data.rank(); ++i) {
      position += from_start(i == axis ? index : place[i], data.shape()[i]) * strides[i];
    }
    advance(place, places.shape);
  }
  return places;
}

// For GatherND and ScatterND: each tuple of indices names a block of the last axes.
Places block_places(Call& call, const Tensor& data) {
  const Shape indices = call.integers(1);
  const Shape& index_shape = call.value(1).shape();
  const std::int64_t batch_axes = call.integer("batch_dims", 0);
  const std::int64_t tuple_rank = std::ssize(index_shape) - 1;
  if (batch_axes < 0 || batch_axes > tuple_rank || index_shape.back() < 0 ||
      batch_axes + index_shape.back() > data.rank() ||
      extents(index_shape, 0, batch_axes) != extents(data.shape(), 0, batch_axes)) {
    refuse("indices of shape ", to_string(index_shape), " do not fit ", to_string(data.shape()));
  }
  const std::int64_t depth = index_shape.back();
  const Shape block = extents(data.shape(), batch_axes + depth, data.rank());
  Places places{{}, joined(extents(index_shape, 0, tuple_rank), block)};
  call.translator().charge(volume(places.shape));
  const std::int64_t tuples_in_batch = volume(extents(index_shape, batch_axes, tuple_rank));
  const std::int64_t tuples = volume(extents(index_shape, 0, tuple_rank));
  const std::int64_t block_size = volume(block);
  for (std::int64_t tuple = 0; block_size > 0 && tuple < tuples; ++tuple) {
    std::int64_t start = tuple / tuples_in_batch;
    for (std::int64_t i = 0; i < depth; ++i) {
      const std::int64_t extent = data.shape()[batch_axes + i];
      start = start * extent + from_start(indices[tuple * depth + i], extent);
    }
    for (std::int64_t i = 0; i < block_size; ++i) {
      places.positions.push_back(start * block_size + i);
    }
  }
  return places;
}

template <Places (*kFind)(Call&, const Tensor&)>
void gather_places(Call& call) {
  const Tensor data = call.input(0);
  const Places places = kFind(call, data);
  call.set_moved(data.reshape({-1}).gather(0, places.positions).reshape(places.shape));
}

template <Places (*kFind)(Call&, const Tensor&)>
void scatter_places(Call& call) {
  const Tensor data = call.input(0);
  const Tensor updates = call.input(2);
  const Places places = kFind(call, data);
  if (updates.shape() != places.shape) {
    refuse("the updates have shape ", to_string(updates.shape()), ", not ",
           to_string(places.shape));
  }
  call.translator().charge(data.size());
  const Tensor terms = concatenate(std::array{data.reshape({-1}), updates.reshape({-1})}, 0);
  Shape own = counting(0, data.size());

  const std::string_view name =
      call.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (name == "none") {
    for (std::int64_t i = 0; i < updates.size(); ++i) own[places.positions[i]] = data.size() + i;
    return call.set(terms.gather(0, own).reshape(data.shape()));
  }
  if (name == "mean" && !is_real(call.value(0).type)) {
    refuse("a mean of integers would have to be rounded");
  }
  const Reduce reduce = name == "add"   ? Reduce::sum
                        : name == "mul" ? Reduce::product
                                        : *find_reduce(name);
  const Shape targets = joined(std::move(own), places.positions);
  call.set(call.net().reduce_into(reduce, terms, targets, data.size()).reshape(data.shape()));
}

// For Gather: places along its one axis.
Places axis_places(Call& call, const Tensor& data) {
  Places places{call.integers(1), call.value(1).shape()};
  const std::int64_t extent = data.extent(call.integer("axis", 0));
  for (std::int64_t& index : places.positions) index = from_start(index, extent);
  return places;
}

void gather(Call& call) {
  const Tensor data = call.input(0);
  const std::int64_t axis = data.axis(call.integer("axis", 0));
  if (call.value(1).choices > 0 && data.rank() == 1) {
    return call.set(look_up(call, data, call.value(1)));
  }
  const Places places = axis_places(call, data);
  const Shape shape = joined(joined(extents(data.shape(), 0, axis), places.shape),
                             extents(data.shape(), axis + 1, data.rank()));
  call.set_moved(data.gather(axis, places.positions).reshape(shape));
}

// Whether each row of a list names the same places of its own row of the data, at 2 rows and at 3.
bool stays_in_rows(const std::array<Places, 2>& lists, RowLayout list, RowLayout data) {
  const std::int64_t count = std::ssize(lists[0].positions) / (list.stride == 0 ? 1 : 2);
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t place = data.place(lists[0].positions[list.position(i, 0, 2)], 2);
    for (const std::int64_t rows : {2, 3}) {
      const Shape& positions = lists[rows - 2].positions;
      for (std::int64_t row = 0; row < rows; ++row) {
        if (positions[list.position(i, row, rows)] != data.position(place, row, rows)) return false;
      }
    }
  }
  return true;
}

struct IndexedRuns {
  RowRuns list;
  RowRuns data;
};

// Indices may count rows, as in `x[arange(N), 2]`. A range fits any runs, so those of each input
// are tried for the list of places. `step_in_data` is the stride there of the rows' axis, or 0.
IndexedRuns follow_places(RowStep& step, Places (*find)(Call&, const Tensor&),
                          std::int64_t step_in_data) {
  const std::array lists = {find(step.call(), step.call().input(0)),
                            find(step.larger_call(), step.larger_call().input(0))};
  const std::int64_t axis = growing_axis(lists[0].shape, lists[1].shape);
  const std::int64_t extent = axis < 0 ? 0 : lists[0].shape[axis] / 2;
  step.allow(RowStep::Counts::operand);
  step.allow(RowStep::Counts::setting, 1);
  const RowTrack data = step.track(0);
  const RowRuns updates = step.track(2).runs;
  for (const RowRuns& runs : {step.track(1).runs, data.runs, updates}) {
    if (!runs.fills(extent) || (!updates.is_uniform() && runs != updates)) continue;
    if (runs.is_uniform() && !(data.runs.is_uniform() && step.track(1).runs.is_uniform())) continue;
    const std::int64_t length =
        data.runs.length(extent == data.extent ? runs.length(1) : data.extent);
    if (stays_in_rows(lists, RowLayout::of(lists[0].shape, axis, runs), {step_in_data * length})) {
      return {runs, RowRuns(length)};
    }
  }
  throw RowsLost{"has indices that name other rows, or differ from row to row"};
}

void follow_gather(RowStep& step) {
  step.allow(RowStep::Counts::operand, 0);
  const std::int64_t axis = step.call().integer("axis", 0);
  if (!step.track(1).counts) return step.works_across(0, axis);
  step.set_runs(follow_places(step, axis_places, step.has_rows_on(0, axis) ? 1 : 0).list);
}

template <Places (*kFind)(Call&, const Tensor&), RowRuns IndexedRuns::* kResult>
void follow_flat_places(RowStep& step) {
  const RowLayout rows = RowLayout::of(step.call().input(0).shape(), step.track(0).axis, {});
  step.set_runs(follow_places(step, kFind, rows.stride).*kResult);
}

template <Places (*kFind)(Call&, const Tensor&)>
constexpr Operator gathering(std::string_view name) {
  return {name, gather_places<kFind>, follow_flat_places<kFind, &IndexedRuns::list>};
}

template <Places (*kFind)(Call&, const Tensor&)>
constexpr Operator scattering(std::string_view name) {
  return {name, scatter_places<kFind>, follow_flat_places<kFind, &IndexedRuns::data>};
}

// 0, 1, ... along one axis of a tensor of the given rank.
Tensor places_along(Call& call, std::int64_t count, std::int64_t axis, std::int64_t rank) {
  call.translator().charge(count);
  std::vector<double> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  Shape shape(rank, 1);
  shape[axis] = count;
  return call.net().constant(shape, numbers);
}

template <Reduce kExtreme>
void arg(Call& call) {
  const Tensor x = call.input(0);
  const std::int64_t axis = x.axis(call.integer("axis", 0));
  Value result = arg_extreme(call, kExtreme, x, axis, call.flag("select_last_index"));
  if (!call.flag("keepdims", true)) {
    result.tensor = result.tensor.reshape(
        joined(extents(x.shape(), 0, axis), extents(x.shape(), axis + 1, x.rank())));
  }
  call.set(0, result);
}

constexpr Operator kOperators[] = {
    {"Gather", gather, follow_gather},
    gathering<element_places>("GatherElements"),
    gathering<block_places>("GatherND"),
    scattering<element_places>("Scatter"),
    scattering<element_places>("ScatterElements"),
    scattering<block_places>("ScatterND"),
    {"ArgMax", arg<Reduce::max>, rows::by_shapes},
    {"ArgMin", arg<Reduce::min>, rows::by_shapes},
};

}  // namespace

// Each element that equals the extreme offers its index, and the first or last offer wins. As
// in NumPy and PyTorch, a NaN is more extreme than any number.
Value arg_extreme(Call& call, Reduce extreme, const Tensor& x, std::int64_t axis,
                  bool prefer_last) {
  TensorBuilder& net = call.net();
  const std::int64_t count = x.extent(axis);
  if (count == 0) refuse("an empty axis has no extreme");
  const Function offer = Function::of_arguments(
      concat("where(where(isnan(a[1]), isnan(a[0]), equal(a[0], a[1])), a[2], ",
             prefer_last ? -1 : count, ")"));
  const Tensor offers = net.map(offer, std::array{x, net.reduce(extreme, x, {axis}),
                                                  places_along(call, count, axis, x.rank())});
  const Tensor picks = net.reduce(prefer_last ? Reduce::max : Reduce::min, offers, {axis});
  call.translator().choices().push_back({picks, x.move_axis(axis, -1), extreme});
  return {picks, Type::int64, {}, count};
}

Tensor look_up(Call& call, const Tensor& table, const Value& indices) {
  if (indices.choices > table.size()) {
    refuse("an index below ", indices.choices, " reads a table of only ", table.size());
  }
  const Tensor entries = table.slice(0, 0, indices.choices);
  const Tensor places = places_along(call, indices.choices, 0, 1);
  Translator& translator = call.translator();
  std::vector<double> labels;
  if (translator.is_constant({entries})) labels = translator.numbers({entries});
  if (labels == translator.numbers({places})) return indices.tensor;
  const Tensor picked =
      call.net().map(Function::of_arguments("where(equal(a[0], a[1]), a[2], 0)"),
                     std::array{indices.tensor.reshape({-1, 1}), places, entries});
  const Tensor result = call.net().reduce(Reduce::sum, picked, {1}).reshape(indices.shape());
  translator.choices().push_back({result, indices.tensor, std::nullopt, std::move(labels)});
  return result;
}

std::span<const Operator> index_operators() { return kOperators; }

}  // namespace dagmill::onnx
