// The ends of a network, its size, and the operations that work element by element.

#include "dagmill/tensor_builder.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <iomanip>
#include <utility>

#include "host/layers/shapes.hpp"

namespace dagmill {
namespace {

double usable_memory() {
  const double physical =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  rlimit cap{};
  if (getrlimit(RLIMIT_AS, &cap) != 0) return physical;
  return std::min(physical, static_cast<double>(cap.rlim_cur));
}

}  // namespace

void NetworkSize::check() const {
  // While a network is compiled, each of these exists in a few forms at once.
  const double bytes = nodes * 4 * sizeof(Node) + listed_refs * 3 * sizeof(Ref) +
                       parameters * (sizeof(double) + sizeof(float));
  std::string cause;
  if (edges > limits::kTensorEdges) {
    cause = concat("the limit is ", limits::kTensorEdges, " edges");
  } else if (nodes > limits::kTensorNodes) {
    cause = concat("the limit is ", limits::kTensorNodes, " nodes");
  } else if (constexpr double kMegabyte = 1e6; bytes > 64 * kMegabyte && bytes > usable_memory()) {
    cause = concat(std::fixed, std::setprecision(0), "it needs about ", bytes / kMegabyte,
                   " MB of memory and there are ", usable_memory() / kMegabyte);
  } else {
    return;
  }
  refuse(std::fixed, std::setprecision(0), "the network has ", edges, " edges and ", nodes,
         " nodes, which is too large: ", cause,
         ". Use a tensor runtime, such as ONNX Runtime or PyTorch, for networks of this size");
}

bool TensorBuilder::admit(const Shape& shape, double fan_in, double listed_refs) {
  const auto nodes = static_cast<double>(volume(shape));
  size_.nodes += nodes;
  size_.edges += nodes * fan_in;
  size_.listed_refs += listed_refs;
  if (mode_ == Mode::count) return false;
  size_.check();
  return true;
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
  if (!admit({0}, 0, static_cast<double>(tensor.size()))) return;
  for (const Ref ref : tensor.refs()) builder_.add_output(ref);
}

Ref TensorBuilder::add_unweighted(Builder::FunctionId function, std::span<const Ref> terms) {
  const RefList sources = builder_.add_list(terms);
  return builder_.add_node(function, sources, RefList::run(Ref::one(), sources.size, 0));
}

Tensor TensorBuilder::map(const Function& function, std::span<const Tensor> operands) {
  if (function.result_count() != 1) refuse("a function of elements must return one value");
  Shape shape;
  Dependence dependence = Dependence::parameters;
  for (const Tensor& operand : operands) {
    shape = broadcast_shape(shape, operand.shape());
    dependence = std::max(dependence, operand.dependence());
  }
  const auto fan_in = static_cast<double>(operands.size());
  if (!admit(shape, fan_in, (fan_in - 1) * static_cast<double>(volume(shape)))) {
    return Tensor::placeholder(shape, dependence);
  }

  std::vector<std::vector<Ref>> elements;
  for (const Tensor& operand : operands) elements.push_back(operand.broadcast_to(shape).refs());
  const Builder::FunctionId id = builder_.add_function(function);
  std::vector<Ref> result(stored_volume(shape));
  std::vector<Ref> terms(operands.size());
  for (std::size_t i = 0; i < result.size(); ++i) {
    for (std::size_t term = 0; term < terms.size(); ++term) terms[term] = elements[term][i];
    result[i] = add_unweighted(id, terms);
  }
  return {shape, std::move(result), dependence};
}

Tensor TensorBuilder::multiply_add(const Tensor& x, const Tensor& scale, const Tensor& shift) {
  const Shape shape = broadcast_shape(broadcast_shape(x.shape(), scale.shape()), shift.shape());
  const Dependence dependence = computed_from(x, scale, shift);
  if (!admit(shape, 1, 0)) return Tensor::placeholder(shape, dependence);

  std::vector<Ref> result = x.broadcast_to(shape).refs();
  const std::vector<Ref> weights = scale.broadcast_to(shape).refs();
  const std::vector<Ref> biases = shift.broadcast_to(shape).refs();
  const Builder::FunctionId sum = builder_.add_function({});
  for (std::size_t i = 0; i < result.size(); ++i) {
    const Ref bias = biases[i] == Ref::zero() ? Ref() : biases[i];
    if (weights[i] == Ref::one() && !bias) continue;
    result[i] =
        builder_.add_node(sum, RefList::run(result[i], 1, 0), RefList::run(weights[i], 1, 0), bias);
  }
  return {shape, std::move(result), dependence};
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
