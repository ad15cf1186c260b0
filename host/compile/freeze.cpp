#include "host/compile/freeze.hpp"

#include <algorithm>
#include <utility>

namespace dagmill {
namespace {

class Freezer {
 public:
  Freezer(LoweredModel& model, const UniformValues<>& values, std::vector<bool>& trainable)
      : model_(model), values_(values), trainable_(trainable) {}

  void hold_zero_weights(std::span<const Parameter> parameters) {
    const std::vector<std::uint8_t> edges = count_zero_edges();
    std::size_t start = 0;
    for (const Parameter& parameter : parameters) {
      const auto tensor = values_.theta.subspan(start, element_count(parameter.shape));
      const bool is_zero = std::ranges::all_of(tensor, [](double value) { return value == 0; });
      for (const std::size_t end = start + tensor.size(); start < end; ++start) {
        const bool is_new = is_zero && (tensor.size() > 1 || edges[start] > 1);
        if (edges[start] > 0 && !is_new) trainable_[start] = false;
      }
    }
  }

  void substitute_constants() {
    can_move_ = trainable_;
    for (const ScalarNode& node : model_.uniforms.nodes) can_move_.push_back(can_move(node));
    constant_of_.resize(can_move_.size());
    for (ScalarNode& node : model_.rows.nodes) {
      node.weights = substitute(node.weights);
      for (Ref* ref :
           {&node.bias, &node.epilogue.scale, &node.epilogue.shift, &node.epilogue.gain}) {
        *ref = substitute(*ref);
      }
    }
  }

 private:
  // By parameter: how many weights of zero it is, or is a zero behind, counting up to 2.
  [[nodiscard]] std::vector<std::uint8_t> count_zero_edges() const {
    std::vector<std::uint8_t> edges(values_.theta.size() + values_.uniforms.size());
    const auto count = [&](Ref ref, int more) {
      if (ref.kind() == Ref::Kind::parameter && values_[ref] == 0) {
        edges[ref.index()] = static_cast<std::uint8_t>(std::min(edges[ref.index()] + more, 2));
      }
    };
    for (const ScalarNode& node : model_.rows.nodes) {
      for (const Ref weight : model_.rows.refs(node.weights)) count(weight, 1);
    }
    for (std::size_t index = model_.uniforms.nodes.size(); index-- > 0;) {
      for (const Ref source : model_.uniforms.refs(model_.uniforms.nodes[index].sources)) {
        count(model_.as_parameter(source), edges[model_.parameter_count + index]);
      }
    }
    return edges;
  }

  // Of the graph of uniforms.
  [[nodiscard]] bool can_move(const ScalarNode& node) const {
    const RefSpan sources = model_.uniforms.refs(node.sources);
    const auto moves = [&](std::size_t i) {
      return can_move_[model_.as_parameter(sources[i]).index()];
    };
    const auto masks = [&](std::size_t i) {
      return !moves(i) && values_[model_.as_parameter(sources[i])] == 0;
    };
    bool any_moves = false;
    for (std::size_t i = 0; i < sources.size(); ++i) {
      if (masks(i) && (node.op == Op::product || (node.op == Op::divide && i == 0))) return false;
      const bool is_masked =
          node.op == Op::dot
              ? masks(i ^ 1)
              : node.op == Op::sum &&
                    model_.uniforms.constants[model_.uniforms.refs(node.weights)[i].index()] == 0;
      any_moves = any_moves || (moves(i) && !is_masked);
    }
    return any_moves;
  }

  Ref substitute(Ref ref) {
    if (ref.kind() != Ref::Kind::parameter || can_move_[ref.index()]) return ref;
    if (values_[ref] == 0) return Ref::zero();
    Ref& constant = constant_of_[ref.index()];
    if (!constant) constant = add_constant(model_.rows, values_[ref]);
    return constant;
  }

  RefList substitute(RefList list) {
    refs_.clear();
    bool changed = false;
    for (const Ref ref : model_.rows.refs(list)) {
      refs_.push_back(substitute(ref));
      changed = changed || refs_.back() != ref;
    }
    return changed ? lists_.intern(refs_, model_.rows.pool) : list;
  }

  LoweredModel& model_;
  const UniformValues<>& values_;  // Its constants are not read, as they move.
  std::vector<bool>& trainable_;
  std::vector<bool> can_move_;  // By parameter, uniforms included, as is the next.
  std::vector<Ref> constant_of_;
  ListInterner lists_;
  std::vector<Ref> refs_;
};

}  // namespace

void freeze(LoweredModel& model, const Architecture& architecture, const UniformValues<>& values,
            std::vector<bool>& trainable) {
  Freezer freezer(model, values, trainable);
  if (architecture.description().keep_zeros) freezer.hold_zero_weights(architecture.parameters());
  freezer.substitute_constants();
}

}  // namespace dagmill
