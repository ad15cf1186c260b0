#include "host/graph/nodes.hpp"

#include <algorithm>
#include <numeric>

#include "host/graph/shapes.hpp"
#include "host/graph/sliding.hpp"

namespace dagmill {
namespace {

using Kind = TensorNode::Kind;

template <typename AnyNode>
const AnyNode* last_at_or_before(const std::vector<AnyNode>& nodes, Ref ref) {
  if (ref.kind() != Ref::Kind::value) return nullptr;
  const auto after = std::ranges::upper_bound(nodes, ref.index(), {}, &AnyNode::first_value);
  return after == nodes.begin() ? nullptr : &*(after - 1);
}

bool broadcasts(const Tensor& operand, const Shape& shape, std::size_t more_axes = 0) {
  return operand.shape().size() == shape.size() + more_axes &&
         std::equal(shape.begin(), shape.end(), operand.shape().begin(),
                    [](std::int64_t full, std::int64_t own) { return own == full || own == 1; });
}

bool fits_convolution(const TensorNode& node) {
  const Tensor& x = node.operands[0];
  const Tensor& weights = node.operands[1];
  if (x.rank() != std::ssize(node.window.kernel) + 2 || weights.rank() != 2) return false;
  const Sliding sliding(node);
  const std::int64_t outputs = weights.extent(0);
  const std::int64_t group_channels = weights.extent(1) / sliding.tap_count();
  return group_channels > 0 && weights.extent(1) % sliding.tap_count() == 0 && x.extent(1) > 0 &&
         x.extent(1) % group_channels == 0 && outputs % (x.extent(1) / group_channels) == 0 &&
         node.operands[2].shape() == Shape{outputs} &&
         node.shape == joined(joined({x.extent(0)}, sliding.positions()), {outputs});
}

bool fits_pool(const TensorNode& node) {
  const Sliding sliding(node);
  const Shape& image = node.operands[0].shape();
  const std::int64_t leading = std::ssize(image) - std::ssize(node.window.kernel);
  if (node.pooling > Pooling::padded_mean ||
      node.shape != joined(extents(image, 0, leading), sliding.positions())) {
    return false;
  }
  if (node.pooling != Pooling::padded_mean && sliding.has_window_of_only_padding()) {
    refuse("a window holds only padding");
  }
  return true;
}

bool operands_fit(const TensorNode& node) {
  const std::vector<Tensor>& operands = node.operands;
  if (node.kind != Kind::map && operands.size() != (node.is_weighted() ? 3 : 1)) return false;
  switch (node.kind) {
    case Kind::map:
      return std::ranges::all_of(operands,
                                 [&](const Tensor& each) { return broadcasts(each, node.shape); });
    case Kind::reduce:
      return broadcasts(operands[0], node.shape, 1) && broadcasts(operands[1], node.shape, 1) &&
             broadcasts(operands[2], node.shape) &&
             operands[0].extent(-1) == operands[1].extent(-1);
    case Kind::softmax:
    case Kind::log_softmax:
      return !node.shape.empty() && operands[0].shape() == node.shape;
    case Kind::convolution:
    case Kind::transposed_convolution:
      return fits_convolution(node);
    case Kind::pool:
      return fits_pool(node);
  }
  return false;
}

double sliding_edge_count(const TensorNode& node) {
  const Sliding sliding(node);
  const std::vector<std::int64_t> reach = sliding.reach_of_taps();
  const double all_taps = std::accumulate(reach.begin(), reach.end(), 0.0);
  const Tensor& x = node.operands[0];
  if (node.kind == Kind::pool) {
    const std::int64_t images = x.size() / sliding.image_size();
    const bool reads_padding = node.pooling == Pooling::padded_mean;
    return (reads_padding ? sliding.padded_reach() : all_taps) * static_cast<double>(images);
  }
  const Tensor& weights = node.operands[1];
  const std::int64_t kernels = weights.is_sparse() ? 0 : weights.size() / sliding.tap_count();
  double edges = all_taps * static_cast<double>(kernels);
  for (const Tensor::Entry& entry : weights.entries()) {
    edges += static_cast<double>(reach[entry.position % sliding.tap_count()]);
  }
  return edges * static_cast<double>(x.extent(0));
}

}  // namespace

const Node* scalar_node_of(const Architecture::Data& data, Ref ref) {
  const Node* node = last_at_or_before(data.nodes, ref);
  const bool gives_it = node != nullptr && ref.index() - node->first_value <
                                               data.functions[node->function].result_count();
  return gives_it ? node : nullptr;
}

const TensorNode* tensor_node_of(const Architecture::Data& data, Ref ref) {
  const TensorNode* node = last_at_or_before(data.tensor_nodes, ref);
  return node != nullptr && ref.index() - node->first_value < volume(node->shape) ? node : nullptr;
}

Ref broadcast_element(const Tensor& operand, const Shape& shape, std::int64_t index) {
  std::int64_t own = 0;
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    if (operand.shape()[axis] > 1) own += index % shape[axis] * stride;
    stride *= operand.shape()[axis];
  }
  return operand.at(own);
}

bool OnlyTerm::is(Activation activation) const {
  return function->expressions()[0].text() == to_string(activation);
}

std::optional<OnlyTerm> only_term(const Architecture::Data& data, Ref ref) {
  if (const Node* node = scalar_node_of(data, ref)) {
    const Function& function = data.functions[node->function];
    if (node->sources.size != 1 || function.reduce() != Reduce::sum) return std::nullopt;
    return OnlyTerm{&function, RefSpan(node->sources, data.pool)[0],
                    RefSpan(node->weights, data.pool)[0], node->bias ? node->bias : Ref::zero()};
  }
  const TensorNode* node = tensor_node_of(data, ref);
  if (node == nullptr || node->kind > Kind::reduce ||
      data.functions[node->function].reduce() != Reduce::sum ||
      (node->kind == Kind::map ? std::ssize(node->operands) : node->operands[0].extent(-1)) != 1) {
    return std::nullopt;
  }
  const auto element = [&](std::size_t operand, Ref absent) {
    if (operand >= node->operands.size()) return absent;
    return broadcast_element(node->operands[operand], node->shape, ref.index() - node->first_value);
  };
  return OnlyTerm{&data.functions[node->function], element(0, {}), element(1, Ref::one()),
                  element(2, Ref::zero())};
}

void check_shapes(const TensorNode& node) {
  if (volume(node.shape) > 0 && operands_fit(node)) return;
  std::string shapes;
  for (const Tensor& operand : node.operands) shapes += " " + to_string(operand.shape());
  refuse("it cannot make a tensor of shape ", to_string(node.shape), " from",
         shapes.empty() ? " nothing" : shapes);
}

double edge_count(const TensorNode& node) {
  if (node.has_window()) return sliding_edge_count(node);
  const auto results = static_cast<double>(volume(node.shape));
  if (node.kind != Kind::reduce) return results * static_cast<double>(node.operands.size());
  const Tensor& weights = node.operands[1];
  const auto rows = static_cast<double>(volume(extents(weights.shape(), 0, weights.rank() - 1)));
  return rows == 0 ? 0 : results / rows * static_cast<double>(weights.entry_count());
}

std::int64_t node_count(const TensorNode& node) {
  const bool has_vectors = node.kind == Kind::softmax || node.kind == Kind::log_softmax;
  return volume(node.shape) / (has_vectors ? node.shape.back() : 1);
}

}  // namespace dagmill
