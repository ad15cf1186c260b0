#pragma once

// What passes need in order to treat the two kinds of node alike.

#include <optional>

#include "dagmill/architecture.hpp"

namespace dagmill {

/// Calls `on_scalar` or `on_tensor` with each node, in the order of their values.
template <typename OnScalar, typename OnTensor>
void for_each_node(const Architecture::Data& data, OnScalar on_scalar, OnTensor on_tensor) {
  auto scalar = data.nodes.begin();
  for (const TensorNode& node : data.tensor_nodes) {
    while (scalar != data.nodes.end() && scalar->first_value < node.first_value) {
      on_scalar(*scalar++);
    }
    on_tensor(node);
  }
  while (scalar != data.nodes.end()) on_scalar(*scalar++);
}

/// The node that gives a value. Each is null if it is of the other kind, or `ref` is no value.
const Node* scalar_node_of(const Architecture::Data& data, Ref ref);
const TensorNode* tensor_node_of(const Architecture::Data& data, Ref ref);

/// The element of an operand that element `index` of a result of this shape reads. Any further axes
/// of the operand have extent 1.
Ref broadcast_element(const Tensor& operand, const Shape& shape, std::int64_t index);

/// `function(bias + source * weight)`.
struct OnlyTerm {
  const Function* function;
  Ref source;
  Ref weight;
  Ref bias;  ///< The constant 0 if there is none.

  [[nodiscard]] bool is(Activation activation) const;
};

/// How `ref` is computed, if that is as a sum of one term.
std::optional<OnlyTerm> only_term(const Architecture::Data& data, Ref ref);

/// Throws InputError if a node's operands or its shape do not fit its kind.
void check_shapes(const TensorNode& node);
/// The edges of the nodes that it stands for. It is a double so that it cannot overflow.
double edge_count(const TensorNode& node);
/// The nodes that it stands for: a softmax is one for each vector.
std::int64_t node_count(const TensorNode& node);

}  // namespace dagmill
