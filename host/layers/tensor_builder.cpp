// The ends of a network, its size, and the operations that work element by element.

#include "dagmill/tensor_builder.hpp"

#include <array>
#include <iomanip>
#include <utility>

#include "host/graph/memory.hpp"
#include "host/graph/nodes.hpp"
#include "host/graph/shapes.hpp"

namespace dagmill {
namespace {

bool is_only(const Tensor& tensor, Ref ref) {
  return !tensor.is_placeholder() && tensor.without_broadcast().size() == 1 && tensor.at(0) == ref;
}

}  // namespace

void NetworkSize::check() const {
  std::string cause = memory_shortfall(listed_refs * 3 * sizeof(Ref) +
                                       parameters * (sizeof(double) + sizeof(float)));
  if (nodes > limits::kTensorNodes) cause = concat("the limit is ", limits::kTensorNodes, " nodes");
  if (edges > limits::kTensorEdges) cause = concat("the limit is ", limits::kTensorEdges, " edges");
  if (cause.empty()) return;
  refuse(std::fixed, std::setprecision(0), "the network has ", edges, " edges and ", nodes,
         " nodes, which is too large: ", cause,
         ". Use a tensor runtime, such as ONNX Runtime or PyTorch, for networks of this size");
}

Tensor TensorBuilder::record(TensorNode node, const Function& function) {
  Dependence dependence = Dependence::parameters;
  for (const Tensor& operand : node.operands) {
    dependence = std::max(dependence, operand.dependence());
    if (operand.is_strided() || operand.is_placeholder()) continue;
    size_.listed_refs += static_cast<double>(operand.without_broadcast().entry_count());
  }
  const Shape shape = node.shape;
  if (volume(shape) > 0) {
    size_.nodes += static_cast<double>(volume(shape));
    size_.edges += edge_count(node);
  }
  if (mode_ == Mode::count) return Tensor::placeholder(shape, dependence);
  size_.check();
  if (volume(shape) == 0) return {shape, std::vector<Ref>(), dependence};
  check_shapes(node);

  if (node.has_function()) {
    node.function = static_cast<std::uint32_t>(builder_.add_function(function));
  }
  node.name = name_;
  return {shape, builder_.add_node(std::move(node)), dependence};
}

Tensor TensorBuilder::add_input(std::string name, const Shape& shape) {
  builder_.description().input_tensors.push_back({std::move(name), shape});
  if (mode_ == Mode::count) return Tensor::placeholder(shape, Dependence::inputs);
  return {shape, builder_.add_inputs(element_count(shape))};
}

Tensor TensorBuilder::add_parameter(std::string name, const Shape& shape, bool trainable,
                                    std::vector<double> defaults) {
  size_.parameters += static_cast<double>(volume(shape));
  if (mode_ == Mode::count) return Tensor::placeholder(shape, Dependence::parameters);
  return {shape, builder_.add_parameter(std::move(name), shape, trainable, std::move(defaults))};
}

Tensor TensorBuilder::constant(double number) { return {{}, builder_.constant(number)}; }

Tensor TensorBuilder::constant(Shape shape, std::span<const double> numbers) {
  std::vector<Ref> refs(numbers.size());
  for (std::size_t i = 0; i < refs.size(); ++i) refs[i] = builder_.constant(numbers[i]);
  return {std::move(shape), std::move(refs), Dependence::constants};
}

void TensorBuilder::add_output(std::string name, const Tensor& tensor) {
  builder_.description().output_tensors.push_back({std::move(name), tensor.shape()});
  size_.listed_refs += static_cast<double>(tensor.size());
  if (mode_ == Mode::count) return;
  size_.check();
  for (const Ref ref : tensor.refs()) builder_.add_output(ref);
}

Tensor TensorBuilder::map(const Function& function, std::span<const Tensor> operands) {
  if (function.result_count() != 1) refuse("a function of elements must return one value");
  TensorNode node{.kind = TensorNode::Kind::map};
  for (const Tensor& operand : operands) node.shape = broadcast_shape(node.shape, operand.shape());
  for (const Tensor& operand : operands) {
    node.operands.push_back(with_rank(operand, node.shape.size()));
  }
  return record(std::move(node), function);
}

Tensor TensorBuilder::multiply_add(const Tensor& x, const Tensor& scale, const Tensor& shift) {
  const Shape shape = broadcast_shape(broadcast_shape(x.shape(), scale.shape()), shift.shape());
  if (is_only(scale, Ref::one()) && is_only(shift, Ref::zero()) &&
      x.dependence() != Dependence::constants) {
    return x.broadcast_to(shape);
  }
  const auto one_term = [&](const Tensor& factor) {
    return with_rank(factor.reshape(joined(factor.shape(), {1})), shape.size() + 1);
  };
  return record({.kind = TensorNode::Kind::reduce,
                 .shape = shape,
                 .operands = {one_term(x), one_term(scale), with_rank(shift, shape.size())}});
}

// Whatever does not vary with the row becomes a bias or a weight, which the compiler can fuse.
Tensor TensorBuilder::add(const Tensor& x, const Tensor& y) {
  if (y.dependence() != Dependence::inputs) return multiply_add(x, constant(1), y);
  if (x.dependence() != Dependence::inputs) return multiply_add(y, constant(1), x);
  return map(Reduce::sum, std::array{x, y});
}

Tensor TensorBuilder::subtract(const Tensor& x, const Tensor& y) {
  if (x.dependence() != Dependence::inputs) return multiply_add(y, constant(-1), x);
  if (y.dependence() != Dependence::inputs) return add(x, multiply(y, constant(-1)));
  return map(Function::of_arguments("a[0] - a[1]"), std::array{x, y});
}

Tensor TensorBuilder::multiply(const Tensor& x, const Tensor& y) {
  if (x.dependence() < y.dependence()) return multiply_add(y, x, constant(0));
  if (y.dependence() != Dependence::inputs) return multiply_add(x, y, constant(0));
  return map(Reduce::product, std::array{x, y});
}

}  // namespace dagmill
