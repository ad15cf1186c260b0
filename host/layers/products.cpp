// Matrix products, and the operations that slide a window: convolution and pooling.

#include <algorithm>
#include <utility>

#include "dagmill/tensor_builder.hpp"
#include "host/graph/shapes.hpp"
#include "host/graph/sliding.hpp"

namespace dagmill {
namespace {

using Kind = TensorNode::Kind;

void require_sum(const Function& function) {
  if (function.reduce() != Reduce::sum) refuse("the function of a layer's nodes must be a sum");
}

void check_convolution(const Tensor& x, const Tensor& weights, std::int64_t groups,
                       bool is_transposed) {
  if (x.rank() < 3 || weights.rank() != x.rank() || weights.size() == 0 || groups < 1 ||
      weights.extent(0) % groups != 0 ||
      x.extent(1) != (is_transposed ? weights.extent(0) : weights.extent(1) * groups)) {
    refuse("weights of shape ", to_string(weights.shape()), " in ", groups,
           " group(s) cannot convolve a tensor of shape ", to_string(x.shape()));
  }
}

// Turns a border of the constant 0, as a separate padding leaves it, into the window's own.
Tensor absorb_border(Tensor x, Window& window) {
  if (x.is_placeholder() || x.is_strided() || x.size() == 0 || window.ceil_mode) return x;
  const Sliding check(x.shape(), window, false);  // Refuses a window that does not fit.
  if (window.end_padding.empty()) window.end_padding = window.padding;
  for (Shape* padding : {&window.padding, &window.end_padding}) {
    const bool is_front = padding == &window.padding;
    padding->resize(window.kernel.size(), padding->front());
    for (std::int64_t axis = 2; axis < x.rank(); ++axis) {
      for (; x.extent(axis) > 1; ++(*padding)[axis - 2]) {
        const Tensor edge = x.slice(axis, is_front ? 0 : x.extent(axis) - 1, 1);
        if (edge.at(0) != Ref::zero() || std::ranges::count(edge.refs(), Ref::zero()) < edge.size())
          break;
        x = x.slice(axis, is_front ? 1 : 0, x.extent(axis) - 1);
      }
    }
  }
  return x;
}

// `weights` is [outputs, channels / groups * taps].
TensorNode convolution(Kind kind, const Tensor& x, const Tensor& weights, const Tensor& bias,
                       Window window) {
  const Shape outputs = {weights.extent(0)};
  TensorNode node{.kind = kind,
                  .operands = {x, weights, bias.broadcast_to(outputs)},
                  .window = std::move(window)};
  node.shape = joined(joined({x.extent(0)}, Sliding(node).positions()), outputs);
  return node;
}

// A stack of matrices with an axis of extent 1 more, which then is axis `axis` from the end.
Tensor with_axis(const Tensor& matrices, std::int64_t axis, std::size_t rank) {
  Shape shape = matrices.shape();
  shape.insert(shape.end() + axis + 1, 1);
  return with_rank(matrices.reshape(shape), rank);
}

}  // namespace

Tensor TensorBuilder::matmul(const Tensor& a, const Tensor& b, const std::optional<Tensor>& bias,
                             const Function& function) {
  if (a.rank() == 0 || b.rank() == 0 || a.extent(-1) != b.extent(b.rank() == 1 ? 0 : -2)) {
    refuse("the shapes ", to_string(a.shape()), " and ", to_string(b.shape()),
           " cannot be multiplied as matrices");
  }
  require_sum(function);
  const std::int64_t depth = a.extent(-1);
  Tensor vectors = a.rank() == 1 ? a.reshape({1, depth}) : a;
  Tensor weights = b.rank() == 1 ? b.reshape({1, depth}) : b.move_axis(-1, -2);
  const Shape stack = broadcast_shape(extents(vectors.shape(), 0, vectors.rank() - 2),
                                      extents(weights.shape(), 0, weights.rank() - 2));
  Shape shape = stack;
  if (a.rank() > 1) shape.push_back(a.extent(-2));
  if (b.rank() > 1) shape.push_back(b.extent(-1));
  Tensor biases = bias.value_or(constant(0))
                      .broadcast_to(shape)
                      .reshape(joined(stack, {vectors.extent(-2), weights.extent(-2)}));

  // The operand that varies with the row gives the sources, on whichever side it stands.
  const bool is_swapped = a.dependence() != Dependence::inputs && b.dependence() > a.dependence();
  if (is_swapped) {
    std::swap(vectors, weights);
    biases = biases.move_axis(-1, -2);
  }
  const std::size_t rank = stack.size() + 3;
  const Tensor product =
      record({.kind = Kind::reduce,
              .shape = biases.shape(),
              .operands = {with_axis(vectors, -2, rank), with_axis(weights, -3, rank), biases}},
             function);
  return (is_swapped ? product.move_axis(-1, -2) : product).reshape(shape);
}

Tensor TensorBuilder::convolve(const Tensor& x, const Tensor& weights,
                               const std::optional<Tensor>& bias, Window window,
                               std::int64_t groups, const Function& function) {
  check_convolution(x, weights, groups, false);
  require_sum(function);
  window.kernel = extents(weights.shape(), 2, weights.rank());
  const Tensor image = absorb_border(x, window);
  return record(convolution(Kind::convolution, image, weights.reshape({weights.extent(0), -1}),
                            bias.value_or(constant(0)), std::move(window)),
                function)
      .move_axis(-1, 1);
}

Tensor TensorBuilder::convolve_transposed(const Tensor& x, const Tensor& weights,
                                          const std::optional<Tensor>& bias, Window window,
                                          std::int64_t groups) {
  check_convolution(x, weights, groups, true);
  window.kernel = extents(weights.shape(), 2, weights.rank());
  const Tensor by_output = weights.reshape({groups, -1, weights.extent(1), volume(window.kernel)})
                               .move_axis(2, 1)
                               .reshape({groups * weights.extent(1), -1});
  return record(convolution(Kind::transposed_convolution, x, by_output, bias.value_or(constant(0)),
                            std::move(window)))
      .move_axis(-1, 1);
}

Tensor TensorBuilder::pool(Pooling pooling, const Tensor& x, const Window& window) {
  const std::int64_t first_axis = x.rank() - std::ssize(window.kernel);
  if (first_axis < 0 || window.kernel.empty()) {
    refuse("a kernel of ", to_string(window.kernel), " cannot pool ", to_string(x.shape()));
  }
  TensorNode node{.kind = Kind::pool, .operands = {x}, .window = window, .pooling = pooling};
  node.shape = joined(extents(x.shape(), 0, first_axis), Sliding(node).positions());
  return record(std::move(node));
}

}  // namespace dagmill
