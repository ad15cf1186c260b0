#include "host/compile/lower.hpp"

#include <algorithm>
#include <optional>

#include "host/compile/arithmetic.hpp"

namespace dagmill {
namespace {

// Below this share of kept weights, a mask takes edges away at once. Above it, `specialize`
// decides.
constexpr double kSparseDensity = 0.1;

class Lowering {
 public:
  Lowering(const Architecture& architecture, Precision precision, Known known, LoweredModel& model)
      : architecture_(architecture),
        model_(model),
        arithmetic_(model, precision, known.theta,
                    known.theta.empty() ? std::vector<bool>() : trainable_elements(architecture)) {
    values_.reserve(architecture.value_count());
    if (!known.is_short) return;
    for (const Parameter& parameter : architecture.optional_parameters()) {
      for (const double number : parameter.defaults) {
        defaults_.push_back(number == 0 ? Ref::zero() : arithmetic_.constant(number));
      }
    }
  }

  void add(const Node& node) {
    const Function& function = architecture_.function(node);
    const std::optional<Reduce> reduce = function.reduce();
    if (!reduce) {
      collect_terms(node);
      for (const Expression& expression : function.expressions()) {
        arithmetic_.evaluate(expression, terms_, values_);
      }
      return;
    }
    const Expression& activation = function.expressions()[0];
    const std::optional<Activation> plain = find_activation(activation.text());
    if (reduce == Reduce::sum && plain) {
      values_.push_back(sum(node, Epilogue::of(*plain)));
      return;
    }
    Term reduced;
    if (reduce == Reduce::sum) {
      reduced = {sum(node, {})};
    } else {
      collect_terms(node);
      reduced = arithmetic_.reduce(*reduce, terms_);
    }
    if (!plain) reduced = {arithmetic_.value(reduced)};
    arithmetic_.evaluate(activation, {&reduced, 1}, values_);
  }

  Ref output(Ref ref) { return arithmetic_.rows().varying(translate(ref)); }
  std::vector<Ref> values() && { return std::move(values_); }

 private:
  // A list of the architecture, translated; `list` is absent unless it is wholly of the sort
  // wanted.
  struct Translation {
    RefList original{};
    std::optional<RefList> list = RefList{};
  };

  [[nodiscard]] Ref translate(Ref ref) const {
    if (ref.kind() == Ref::Kind::value) return values_[ref.index()];
    const bool is_left_out =
        ref.kind() == Ref::Kind::parameter && ref.index() >= model_.parameter_count;
    return is_left_out ? defaults_[ref.index() - model_.parameter_count] : ref;
  }

  // Remembering the last list makes a dense layer cost its nodes and not its edges.
  void translate(RefList original, bool should_vary, Translation& last) {
    if (original == last.original) return;
    last = {original, std::nullopt};
    const RefSpan refs = architecture_.refs(original);
    if (original.size > 0 && !original.pooled() && refs[0].kind() != Ref::Kind::value &&
        translate(refs[0]) == refs[0] &&
        translate(refs[original.size - 1]) == refs[original.size - 1]) {
      if (varies(refs[0]) == should_vary) last.list = original;
      return;
    }
    refs_.clear();
    for (const Ref ref : refs) {
      refs_.push_back(translate(ref));
      if (varies(refs_.back()) != should_vary) return;
    }
    last.list = arithmetic_.rows().list(refs_);
  }

  void collect_terms(const Node& node) {
    terms_.clear();
    if (node.bias) terms_.push_back({translate(node.bias)});
    const RefSpan sources = architecture_.refs(node.sources);
    const RefSpan weights = architecture_.refs(node.weights);
    for (std::size_t i = 0; i < sources.size(); ++i) {
      terms_.push_back({translate(sources[i]), translate(weights[i])});
    }
  }

  // Whether a mask has left few of a node's weights. If so, `terms_` are their edges.
  bool find_sparse_edges(const Node& node) {
    const RefSpan weights = architecture_.refs(node.weights);
    if (weights[0].kind() != Ref::Kind::value) return false;
    const RefSpan sources = architecture_.refs(node.sources);
    const auto most = static_cast<std::size_t>(kSparseDensity * node.weights.size);
    terms_.clear();
    for (std::size_t i = 0; i < weights.size(); ++i) {
      const Ref weight = translate(weights[i]);
      if (weight == Ref::zero()) continue;
      if (terms_.size() == most || varies(weight)) return false;
      terms_.push_back({translate(sources[i]), weight});
    }
    return true;
  }

  Ref sum(const Node& node, const Epilogue& epilogue) {
    const Ref bias = node.bias ? translate(node.bias) : Ref::zero();
    if (node.sources.size > 0 && !varies(bias)) {
      translate(node.sources, true, sources_);
      if (sources_.list && find_sparse_edges(node))
        return arithmetic_.rows().sum(terms_, bias, epilogue, true);
      if (sources_.list) translate(node.weights, false, weights_);
      if (sources_.list && weights_.list) {
        return arithmetic_.rows().add({.sources = *sources_.list,
                                       .weights = *weights_.list,
                                       .bias = bias,
                                       .may_drop_zeros = true,
                                       .epilogue = epilogue});
      }
    }
    collect_terms(node);
    return arithmetic_.sum(terms_, epilogue, true);
  }

  const Architecture& architecture_;
  const LoweredModel& model_;
  Arithmetic arithmetic_;
  std::vector<Ref> defaults_;  // The constants that complete a short θ.
  std::vector<Ref> values_;    // What each value of the architecture has become.
  Translation sources_;
  Translation weights_;
  std::vector<Ref> refs_;
  std::vector<Term> terms_;
};

}  // namespace

std::vector<bool> trainable_elements(const Architecture& architecture,
                                     const std::vector<bool>& frozen) {
  std::vector<bool> trainable;
  for (std::size_t i = 0; i < architecture.parameters().size(); ++i) {
    const Parameter& parameter = architecture.parameters()[i];
    trainable.insert(trainable.end(), element_count(parameter.shape),
                     parameter.trainable && (frozen.empty() || !frozen[i]));
  }
  return trainable;
}

LoweredModel lower(const Architecture& architecture, Precision precision, Known known) {
  LoweredModel model;
  model.parameter_count = static_cast<std::uint32_t>(
      known.is_short ? architecture.short_parameter_count() : architecture.parameter_count());
  model.rows.input_count = static_cast<std::uint32_t>(architecture.input_count());
  model.rows.constants = architecture.data().constants;
  model.rows.nodes.reserve(architecture.nodes().size());
  model.rows.pool.reserve(architecture.data().pool.size());

  Lowering lowering(architecture, precision, known, model);
  for (const Node& node : architecture.nodes()) lowering.add(node);
  for (const Ref output : architecture.outputs()) {
    model.rows.outputs.push_back(lowering.output(output));
  }
  model.values = std::move(lowering).values();

  model.uniforms.input_count = model.parameter_count;
  if (!model.uniforms.nodes.empty()) model.uniforms.constants = model.rows.constants;
  for (std::uint32_t node = 0; node < model.uniforms.nodes.size(); ++node) {
    model.uniforms.outputs.push_back(Ref::value(node));
  }
  return model;
}

}  // namespace dagmill
