#include "dagmill/builder.hpp"

#include <bit>
#include <utility>

#include "dagmill/limits.hpp"
#include "host/graph/message.hpp"
#include "host/graph/ref_pool.hpp"

namespace dagmill {
namespace {

// Returns `used` as the index of the first of `count` more.
std::uint32_t first_of_next(std::size_t used, std::size_t count, const char* what) {
  if (count > limits::kValues - used) {
    refuse("the network has more than ", limits::kValues, " ", what, ", which is the limit");
  }
  return static_cast<std::uint32_t>(used);
}

std::string key_of(const Function& function) {
  const std::optional<Reduce> reduce = function.reduce();
  std::string key(reduce ? to_string(*reduce) : "");
  for (const Expression& expression : function.expressions()) (key += ';') += expression.text();
  return key;
}

}  // namespace

Builder::Builder(Architecture::Data data) : data_(std::move(data)) {
  for (const Parameter& parameter : data_.parameters) {
    parameter_count_ += element_count(parameter.shape);
  }
  for (std::uint32_t index = 0; index < data_.functions.size(); ++index) {
    function_ids_.try_emplace(key_of(data_.functions[index]), FunctionId{index});
  }
}

Ref Builder::add_input(std::string name) {
  data_.description.input_names.push_back(std::move(name));
  return add_inputs(1);
}

Ref Builder::add_inputs(std::size_t count) {
  const Ref first = Ref::input(first_of_next(data_.input_count, count, "inputs"));
  data_.input_count += static_cast<std::uint32_t>(count);
  return first;
}

Ref Builder::add_parameter(std::string name, Shape shape, bool trainable,
                           std::vector<double> defaults) {
  const std::size_t count = element_count(shape);
  const Ref first = Ref::parameter(first_of_next(parameter_count_, count, "parameters"));
  parameter_count_ += count;
  data_.parameters.push_back({std::move(name), std::move(shape), trainable, std::move(defaults)});
  return first;
}

// A small cache catches the constants that repeat, without a table as large as those that do not.
Ref Builder::constant(double number) {
  const auto bits = std::bit_cast<std::uint64_t>(number);
  if (bits == 0) return Ref::zero();
  if (number == 1) return Ref::one();
  std::uint32_t& index =
      recent_constants_[(bits * 0x9E3779B97F4A7C15U >> 58) % recent_constants_.size()];
  if (std::bit_cast<std::uint64_t>(data_.constants[index]) != bits) {
    index = first_of_next(data_.constants.size(), 1, "constants");
    data_.constants.push_back(number);
  }
  return {Ref::Kind::constant, index};
}

Ref Builder::add_node(std::span<const Argument> arguments, const Function& function) {
  std::vector<Ref> refs(arguments.size());
  for (std::size_t i = 0; i < refs.size(); ++i) refs[i] = arguments[i].source;
  const RefList sources = add_list(refs);
  for (std::size_t i = 0; i < refs.size(); ++i) refs[i] = arguments[i].weight;
  return add_node(add_function(function), sources, add_list(refs));
}

Ref Builder::add_node(std::initializer_list<Argument> arguments, const Function& function) {
  return add_node(std::span(arguments.begin(), arguments.size()), function);
}

Ref Builder::add_node(FunctionId function, RefList sources, RefList weights, Ref bias) {
  const auto index = static_cast<std::uint32_t>(function);
  if (index >= data_.functions.size()) refuse("function ", index, " is not one of this builder's");
  const std::uint32_t results = data_.functions[index].result_count();
  const std::uint32_t first = first_of_next(value_count_, results, "node values");
  value_count_ += results;
  data_.nodes.push_back({sources, weights, bias, index, first});
  return Ref::value(first);
}

Ref Builder::add_node(TensorNode node) {
  const std::size_t results = element_count(node.shape);
  node.first_value = first_of_next(value_count_, results, "node values");
  value_count_ += results;
  return Ref::value(data_.tensor_nodes.emplace_back(std::move(node)).first_value);
}

Builder::FunctionId Builder::add_function(const Function& function) {
  const auto [entry, is_new] =
      function_ids_.try_emplace(key_of(function), static_cast<FunctionId>(data_.functions.size()));
  if (is_new) data_.functions.push_back(function);
  return entry->second;
}

RefList Builder::add_list(std::span<const Ref> refs) {
  first_of_next(0, refs.size(), "arguments in one node");
  return store_list(refs, data_.pool);
}

void Builder::add_output(Ref source) {
  first_of_next(data_.outputs.size(), 1, "outputs");
  data_.outputs.push_back(source);
}

Architecture Builder::build() && { return Architecture(std::move(data_)); }

}  // namespace dagmill
