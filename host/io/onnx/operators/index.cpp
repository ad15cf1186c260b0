// Gathers and scatters, whose indices are constants, and the one index that is not: a label.

#include <array>
#include <numeric>
#include <utility>

#include "host/io/onnx/call.hpp"
#include "host/io/onnx/operators.hpp"
#include "host/layers/formula.hpp"
#include "host/layers/shapes.hpp"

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
  if (batch_axes < 0 || batch_axes > tuple_rank || index_shape.back() < 1 ||
      batch_axes + index_shape.back() > data.rank() ||
      extents(index_shape, 0, batch_axes) != extents(data.shape(), 0, batch_axes)) {
    refuse("indices of shape ", to_string(index_shape), " do not fit ", to_string(data.shape()));
  }
  const std::int64_t depth = index_shape.back();
  const Shape block = extents(data.shape(), batch_axes + depth, data.rank());
  Places places{{}, joined(extents(index_shape, 0, tuple_rank), block)};
  call.translator().charge(volume(places.shape));
  const std::int64_t tuples_in_batch = volume(extents(index_shape, batch_axes, tuple_rank));
  const std::int64_t block_size = volume(block);
  for (std::int64_t tuple = 0; tuple * depth < std::ssize(indices); ++tuple) {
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

  const std::string_view name = call.text("reduction", "none");
  if (name == "none") {
    for (std::int64_t i = 0; i < updates.size(); ++i) own[places.positions[i]] = data.size() + i;
    return call.set(terms.gather(0, own).reshape(data.shape()));
  }
  const std::optional<Reduce> reduce = name == "add"   ? Reduce::sum
                                       : name == "mul" ? Reduce::product
                                                       : find_reduce(name);
  if (!reduce) refuse("the reduction '", name, "' is not supported");
  const Shape targets = joined(std::move(own), places.positions);
  call.set(call.net().reduce_into(*reduce, terms, targets, data.size()).reshape(data.shape()));
}

void gather(Call& call) {
  const Tensor data = call.input(0);
  if (call.value(1).choices > 0 && data.rank() == 1) {
    return call.set(look_up(call, data, call.value(1)));
  }
  const std::int64_t axis = data.axis(call.integer("axis", 0));
  Shape indices = call.integers(1);
  for (std::int64_t& index : indices) index = from_start(index, data.extent(axis));
  const Shape shape = joined(joined(extents(data.shape(), 0, axis), call.value(1).shape()),
                             extents(data.shape(), axis + 1, data.rank()));
  call.set_moved(data.gather(axis, indices).reshape(shape));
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
    {"Gather", gather},
    {"GatherElements", gather_places<element_places>},
    {"GatherND", gather_places<block_places>},
    {"Scatter", scatter_places<element_places>},
    {"ScatterElements", scatter_places<element_places>},
    {"ScatterND", scatter_places<block_places>},
    {"ArgMax", arg<Reduce::max>},
    {"ArgMin", arg<Reduce::min>},
};

}  // namespace

// Each element that equals the extreme offers its index, and the first or last offer wins.
Value arg_extreme(Call& call, Reduce extreme, const Tensor& x, std::int64_t axis,
                  bool prefer_last) {
  TensorBuilder& net = call.net();
  const std::int64_t count = x.extent(axis);
  if (count == 0) refuse("an empty axis has no extreme");
  const Function offer = Function::of_arguments(
      concat("where(equal(a[0], a[1]), a[2], ", prefer_last ? -1 : count, ")"));
  const Tensor offers = net.map(offer, std::array{x, net.reduce(extreme, x, {axis}),
                                                  places_along(call, count, axis, x.rank())});
  return {
      net.reduce(prefer_last ? Reduce::max : Reduce::min, offers, {axis}), Type::int64, {}, count};
}

Tensor look_up(Call& call, const Tensor& table, const Value& indices) {
  if (indices.choices > table.size()) {
    refuse("an index below ", indices.choices, " reads a table of only ", table.size());
  }
  const Tensor entries = table.slice(0, 0, indices.choices);
  const Tensor places = places_along(call, indices.choices, 0, 1);
  Translator& translator = call.translator();
  if (translator.is_constant({entries}) &&
      translator.numbers({entries}) == translator.numbers({places})) {
    return indices.tensor;
  }
  const Tensor picked =
      call.net().map(Function::of_arguments("where(equal(a[0], a[1]), a[2], 0)"),
                     std::array{indices.tensor.reshape({-1, 1}), places, entries});
  return call.net().reduce(Reduce::sum, picked, {1}).reshape(indices.shape());
}

std::span<const Operator> index_operators() { return kOperators; }

}  // namespace dagmill::onnx
