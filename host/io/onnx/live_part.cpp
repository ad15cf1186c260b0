#include "host/io/onnx/live_part.hpp"

#include <algorithm>
#include <optional>
#include <vector>

#include "host/graph/nodes.hpp"
#include "host/graph/operands.hpp"
#include "host/graph/ref_pool.hpp"

namespace dagmill::onnx {
namespace {

using Data = Architecture::Data;

bool is_run_of_parameters(RefList list) {
  return !list.pooled() && list.size > 0 && RefSpan(list, {})[0].kind() == Ref::Kind::parameter;
}

// Which nodes are needed, and what their values are numbered once the others are gone. A tensor
// node is kept whole if any of its values is needed.
class Liveness {
 public:
  Liveness(const Data& graph, std::span<const Ref> outputs, std::span<const Ref> others)
      : graph_(graph) {
    for_each_node(
        graph, [&](const Node& node) { places_.push_back({node.first_value, &node, nullptr}); },
        [&](const TensorNode& node) { places_.push_back({node.first_value, nullptr, &node}); });
    for (const Ref output : outputs) mark(output);
    for (const Ref other : others) mark(other);
    for (std::size_t i = places_.size(); i-- > 0;) {
      if (places_[i].is_live) mark_operands(places_[i]);
    }
    for (std::size_t i = 1; i < places_.size(); ++i) {
      const Place& previous = places_[i - 1];
      places_[i].dead_before =
          previous.dead_before +
          (previous.is_live ? 0 : places_[i].first_value - previous.first_value);
    }
  }

  bool is_live(std::uint32_t value) { return places_[place_of(value)].is_live; }
  Ref renumbered(Ref value) {
    return Ref::value(value.index() - places_[place_of(value.index())].dead_before);
  }

 private:
  struct Place {
    std::uint32_t first_value;
    const Node* scalar;
    const TensorNode* tensor;
    std::uint32_t dead_before = 0;  // Values.
    bool is_live = false;
  };

  // The Refs of a list tend to name the same node, or neighbours.
  std::size_t place_of(std::uint32_t value) {
    for (const std::size_t guess : {recent_, recent_ + 1}) {
      if (guess + 1 < places_.size() && places_[guess].first_value <= value &&
          value < places_[guess + 1].first_value) {
        return recent_ = guess;
      }
    }
    const auto after = std::ranges::upper_bound(places_, value, {}, &Place::first_value);
    return recent_ = static_cast<std::size_t>(after - places_.begin()) - 1;
  }

  void mark(Ref ref) {
    if (ref.kind() == Ref::Kind::value) places_[place_of(ref.index())].is_live = true;
  }

  void mark(const Tensor& operand) {
    if (operand.size() == 0) return;
    if (!operand.is_strided()) {
      for (const Ref ref : stored_refs(operand)) mark(ref);
    } else if (const auto [low, high] = ends_of(operand); low.kind() == Ref::Kind::value) {
      // All that lies between its ends is kept, so that it keeps its strides.
      const std::size_t last = place_of(high.index());
      for (std::size_t i = place_of(low.index()); i <= last; ++i) places_[i].is_live = true;
    }
  }

  void mark_operands(const Place& place) {
    if (place.tensor != nullptr) {
      for (const Tensor& operand : place.tensor->operands) mark(operand);
      return;
    }
    mark(place.scalar->bias);
    for (const RefList list : {place.scalar->sources, place.scalar->weights}) {
      if (is_run_of_parameters(list)) continue;
      marked_.get(list, [&] {
        for (const Ref ref : RefSpan(list, graph_.pool)) mark(ref);
        return true;
      });
    }
  }

  const Data& graph_;
  std::vector<Place> places_;  // Of all nodes, in order.
  std::size_t recent_ = 0;
  ListMemo<bool> marked_;
};

// Copies live nodes, with the constants and functions that they use.
class Copier {
 public:
  Copier(const Data& graph, Liveness& liveness, Builder& builder)
      : graph_(graph),
        liveness_(liveness),
        builder_(builder),
        constants_(graph.constants.size()),
        functions_(graph.functions.size()) {}

  void add(const Node& node) {
    if (!liveness_.is_live(node.first_value)) return;
    const Builder::FunctionId function = copy_function(node.function);
    const RefList sources = copy(node.sources);
    const RefList weights = copy(node.weights);
    builder_.add_node(function, sources, weights, copy(node.bias));
  }

  void add(TensorNode node) {
    if (!liveness_.is_live(node.first_value)) return;
    if (node.has_function()) {
      node.function = static_cast<std::uint32_t>(copy_function(node.function));
    }
    for (Tensor& operand : node.operands) operand = copy(operand);
    builder_.add_node(std::move(node));
  }

  Ref copy(Ref ref) {
    if (ref.kind() == Ref::Kind::value) return liveness_.renumbered(ref);
    if (!ref || ref.kind() != Ref::Kind::constant) return ref;
    Ref& constant = constants_[ref.index()];
    if (!constant) constant = builder_.constant(graph_.constants[ref.index()]);
    return constant;
  }

 private:
  Builder::FunctionId copy_function(std::uint32_t index) {
    std::optional<Builder::FunctionId>& id = functions_[index];
    if (!id) id = builder_.add_function(graph_.functions[index]);
    return *id;
  }

  RefList copy(RefList list) {
    if (is_run_of_parameters(list)) return list;
    return lists_.get(list, [&] {
      refs_.clear();
      for (const Ref ref : RefSpan(list, graph_.pool)) refs_.push_back(copy(ref));
      return builder_.add_list(refs_);
    });
  }

  Tensor copy(const Tensor& operand) {
    if (operand.size() == 0) return operand;
    const Ref first = operand.at(0);
    if (!operand.is_sparse() && operand.without_broadcast().size() == 1) {
      return Tensor::strided(operand.shape(), Shape(operand.shape().size()), copy(first));
    }
    if (operand.is_strided() && first.kind() != Ref::Kind::constant) {
      return Tensor::strided(operand.shape(), operand.strides(), copy(first));
    }
    return with_refs_replaced(operand, [this](Ref ref) { return copy(ref); });
  }

  const Data& graph_;
  Liveness& liveness_;
  Builder& builder_;
  std::vector<Ref> constants_;
  std::vector<std::optional<Builder::FunctionId>> functions_;
  ListMemo<RefList> lists_;
  std::vector<Ref> refs_;
};

}  // namespace

Builder live_part(const Data& graph, std::size_t input_count, std::span<const Ref> outputs,
                  std::span<Ref> others) {
  Builder builder;
  builder.add_inputs(input_count);
  for (const Parameter& parameter : graph.parameters) {
    builder.add_parameter(parameter.name, parameter.shape, parameter.trainable, parameter.defaults);
  }
  Liveness liveness(graph, outputs, others);
  Copier copier(graph, liveness, builder);
  const auto add = [&](const auto& node) { copier.add(node); };
  for_each_node(graph, add, add);
  for (const Ref output : outputs) builder.add_output(copier.copy(output));
  for (Ref& other : others) other = copier.copy(other);
  return builder;
}

}  // namespace dagmill::onnx
