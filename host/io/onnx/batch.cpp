#include "host/io/onnx/batch.hpp"

#include <set>
#include <string>

#include "host/graph/shapes.hpp"

namespace dagmill::onnx {
namespace {

std::string symbol(const Port& input, std::size_t axis) {
  const std::string_view name = input.symbols[axis];
  return name.empty() ? concat(input.name, ".", axis) : std::string(name);
}

// The inputs' shapes, with the sizes that the caller has given.
std::vector<Shape> given_shapes(const Graph& graph, const LoadOptions& options) {
  std::vector<Shape> shapes;
  std::set<std::string> symbols;
  for (const Port& input : graph.inputs) {
    if (input.type == Type::undefined || input.type == Type::string || !input.shape) {
      refuse("input '", input.name, "' is not a tensor of numbers with a declared shape");
    }
    Shape& shape = shapes.emplace_back(*input.shape);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != Port::kSymbolic) continue;
      const auto given = options.dimensions.find(*symbols.insert(symbol(input, axis)).first);
      if (given != options.dimensions.end()) shape[axis] = given->second;
    }
  }
  for (const auto& [name, size] : options.dimensions) {
    if (!symbols.contains(name)) refuse("no input has a symbolic dimension called '", name, "'");
    if (size < 1) refuse("the dimension '", name, "' must be at least 1, not ", size);
  }
  return shapes;
}

bool has_symbol(const Shape& shape) { return std::ranges::count(shape, Port::kSymbolic) > 0; }

void require_sizes(const Port& input, const Shape& shape, std::int64_t batch_axis, bool is_chosen) {
  std::string names;
  bool is_complete = true;
  for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] != Port::kSymbolic || (is_chosen && axis == batch_axis)) continue;
    names += concat(names.empty() ? "'" : ", '", symbol(input, axis), "'");
    is_complete = is_complete && axis == batch_axis;
  }
  if (is_complete) return;
  refuse("input '", input.name, "' has symbolic dimensions: ", names, ". Give the size of each",
         is_chosen ? "" : " but the one that counts rows", " (--dimension NAME=SIZE)");
}

}  // namespace

std::vector<bool> Batch::shared_columns() const {
  std::vector<bool> result;
  for (const Input& input : inputs) {
    result.insert(result.end(), volume(input.row.shape), input.axis < 0);
  }
  return result;
}

Batch find_batch(const Graph& graph, const LoadOptions& options) {
  const std::vector<Shape> shapes = given_shapes(graph, options);
  const bool is_symbolic = std::ranges::any_of(shapes, has_symbol);
  const auto shares_first_extent = [&](const Shape& shape) {
    return !shape.empty() && shape[0] > 0 && shape[0] == shapes[0][0];
  };
  // A lone vector is a row of features, not a batch of numbers.
  const bool has_leading_batch =
      !is_symbolic && std::ranges::all_of(shapes, shares_first_extent) &&
      std::ranges::any_of(shapes, [](const Shape& shape) { return shape.size() > 1; });

  Batch batch{.is_guess = !options.batch_axis && has_leading_batch};
  std::set<std::int64_t> sizes;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const Port& input = graph.inputs[i];
    Shape shape = shapes[i];
    std::int64_t axis = batch.is_guess ? 0 : -1;
    if (!options.batch_axis && has_symbol(shape)) {
      axis = std::ranges::find(shape, Port::kSymbolic) - shape.begin();
    } else if (options.batch_axis && *options.batch_axis != LoadOptions::kNoBatchAxis) {
      axis = *options.batch_axis + (*options.batch_axis < 0 ? std::ssize(shape) : 0);
      if (axis < 0 || axis >= std::ssize(shape)) {
        refuse("input '", input.name, "' has ", shape.size(), " axes, so the batch axis cannot be ",
               *options.batch_axis);
      }
    }
    require_sizes(input, shape, axis, options.batch_axis.has_value());
    if (axis >= 0) {
      sizes.insert(shape[axis]);
      shape.erase(shape.begin() + axis);
    }
    batch.inputs.push_back({{std::string(input.name), shape}, axis});
  }

  if (sizes.erase(Port::kSymbolic) > 0) batch.rows = 0;
  if (sizes.size() > 1 || sizes.contains(0)) {
    refuse("the inputs do not share one positive size along the batch axis");
  }
  if (!sizes.empty()) batch.rows = *sizes.begin();
  return batch;
}

}  // namespace dagmill::onnx
