#include "host/compile/differentiate.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "host/compile/levelize.hpp"
#include "host/compile/scalar_builder.hpp"

namespace dagmill {
namespace {

constexpr std::uint32_t kNone = ~std::uint32_t{0};
// So many sums with the same sources are a layer, whose transposed sums should form groups.
constexpr std::uint32_t kSmallestLayer = 4;

bool gives_truth_value(const ScalarNode& node) {
  const Activation activation = node.epilogue.activation;
  return node.op == Op::less || node.op == Op::equal || activation == Activation::step ||
         activation == Activation::isnan || activation == Activation::isinf;
}

// Takes the nodes last to first. By then all of a node's readers have left it their contributions:
// it adds them up, takes them back through its epilogue, and leaves its own to its sources.
class Reverser {
 public:
  Reverser(ScalarGraph& graph, std::span<const Ref> wanted_inputs)
      : graph_(graph),
        builder_(graph),
        node_count_(static_cast<std::uint32_t>(graph.nodes.size())),
        has_branches_(std::ranges::count(graph.nodes, Op::select, &ScalarNode::op) > 0),
        is_active_(graph.input_count + node_count_),
        first_contribution_(is_active_.size(), kNone) {
    for (const Ref input : wanted_inputs) is_active_[input.index()] = 1;
    for (std::uint32_t index = 0; index < node_count_; ++index) {
      is_active_[graph.input_count + index] = needs_gradient(graph.nodes[index]) ? 1 : 0;
    }
    result_.ones = builder_.varying(Ref::one());
    zeros_ = builder_.varying(Ref::zero());
    minus_one_ = constant(-1);
  }

  Derivative run(std::span<const Ref> seeds, std::span<const Ref> wanted_inputs) && {
    for (std::size_t i = 0; i < seeds.size(); ++i) contribute(graph_.outputs[i], {seeds[i]});
    for (std::uint32_t index = node_count_; index-- > 0;) {
      if (const Ref gradient = add_up(Ref::value(index))) reverse(Ref::value(index), gradient);
    }
    for (const Ref input : wanted_inputs) {
      const Ref gradient = add_up(input);
      result_.input_gradients.push_back(gradient ? gradient : zeros_);
    }
    return std::move(result_);
  }

 private:
  // The sums that read one list. They leave one contribution for each source and not for each edge.
  struct Family {
    RefList sources;
    std::uint32_t first_member = kNone;
    std::uint32_t size = 0;
  };
  struct Member {
    Ref delta;
    RefList weights;
    std::uint32_t next;
  };
  // A gradient times a factor, or else what a family passes to its source at `position`.
  struct Contribution {
    Term term;
    std::uint32_t family = kNone;
    std::uint32_t position = 0;
    std::uint32_t next = kNone;
  };

  [[nodiscard]] bool is_active(Ref ref) const { return is_active_[value_index(graph_, ref)] != 0; }

  [[nodiscard]] bool has_parameters(const ScalarNode& node) const {
    for (const Ref weight : graph_.refs(node.weights)) {
      if (weight.kind() == Ref::Kind::parameter) return true;
    }
    return node.bias.kind() == Ref::Kind::parameter;
  }

  [[nodiscard]] bool needs_gradient(const ScalarNode& node) const {
    if (gives_truth_value(node)) return false;
    for (const Ref source : graph_.refs(node.sources)) {
      if (is_active(source)) return true;
    }
    return has_parameters(node);
  }

  Ref constant(double number) { return add_constant(graph_, number); }
  Ref apply(Op op, std::initializer_list<Ref> operands) {
    return builder_.apply(op, {operands.begin(), operands.size()});
  }

  void contribute(Ref to, Contribution contribution) {
    if (!is_active(to)) return;
    contribution.next = std::exchange(first_contribution_[value_index(graph_, to)],
                                      static_cast<std::uint32_t>(contributions_.size()));
    contributions_.push_back(contribution);
  }

  // The gradient for a value, or no Ref if nothing contributes. What layers contribute is summed
  // apart, so that a skip connection does not give each source a list of its own.
  Ref add_up(Ref value) {
    terms_.clear();
    layer_terms_.clear();
    pairs_.clear();
    for (std::uint32_t index = first_contribution_[value_index(graph_, value)]; index != kNone;
         index = contributions_[index].next) {
      const Contribution& contribution = contributions_[index];
      if (contribution.family != kNone) {
        const Family& family = families_[contribution.family];
        for (std::uint32_t i = family.first_member; i != kNone; i = members_[i].next) {
          (family.size >= kSmallestLayer ? layer_terms_ : terms_)
              .push_back(
                  {members_[i].delta, graph_.refs(members_[i].weights)[contribution.position]});
        }
      } else if (varies(contribution.term.weight)) {
        pairs_.insert(pairs_.end(), {contribution.term.source, contribution.term.weight});
      } else {
        terms_.push_back(contribution.term);
      }
    }
    if (!layer_terms_.empty()) terms_.push_back({builder_.sum(layer_terms_)});
    for (std::size_t first = 0; first < pairs_.size(); first += kMaxTerms) {
      const std::size_t count = std::min(std::size_t{kMaxTerms}, pairs_.size() - first);
      terms_.push_back({builder_.add(
          {.sources = builder_.list(std::span(pairs_).subspan(first, count)), .op = Op::chain})});
    }
    if (terms_.empty()) return {};
    return terms_.size() == 1 && terms_[0].weight == Ref::one() ? terms_[0].source
                                                                : builder_.sum(terms_);
  }

  // An absent bound becomes NaN, which nothing equals, so that an infinite result passes.
  Ref through_clamp(Ref gradient, Ref result, const Epilogue& clamp) {
    if (clamp != last_clamp_.first) {
      const auto bound = [&](double number) { return constant(std::isinf(number) ? NAN : number); };
      last_clamp_ = {clamp, builder_.list(std::array{bound(clamp.low), bound(clamp.high)})};
    }
    return builder_.add({.sources = builder_.list(std::array{gradient, result}),
                         .weights = last_clamp_.second,
                         .op = Op::gate});
  }

  void reverse(Ref result, Ref delta) {
    const ScalarNode node = graph_.nodes[result.index()];  // A copy, as the graph grows.
    const auto source = [&](std::size_t index) { return graph_.refs(node.sources)[index]; };
    if (node.epilogue.activation != Activation::identity) {
      return contribute(
          source(0), {builder_.add({.sources = builder_.list(std::array{delta, source(0), result}),
                                    .op = Op::slope,
                                    .epilogue = {.activation = node.epilogue.activation}})});
    }
    if (node.epilogue.clamps()) delta = through_clamp(delta, result, node.epilogue);
    if (has_parameters(node)) {
      result_.weighted_nodes.push_back(
          {delta, node.op == Op::sum ? node.sources : RefList{}, node.weights, node.bias});
    }

    switch (node.op) {
      case Op::sum:
        return reverse_sum(node, delta);
      case Op::dot:
        for (std::size_t i = 0; i < node.sources.size; ++i) {
          contribute(source(i), {{delta, source(i ^ 1)}});
        }
        return;
      case Op::divide:
        return reverse_divide(source(0), source(1), result, delta);
      case Op::power:
        return reverse_power(source(0), source(1), result, delta);
      case Op::select:
        contribute(source(1), {apply(Op::select, {source(0), delta, zeros_})});
        return contribute(source(2), {apply(Op::select, {source(0), zeros_, delta})});
      default:
        return reverse_extremum(node, result, delta);
    }
  }

  void reverse_sum(const ScalarNode& node, Ref delta) {
    // An expression's weight, such as log(b), may be NaN just where its branch is not taken.
    if (has_branches_ && !node.may_drop_zeros) {
      for (std::uint32_t i = 0; i < node.sources.size; ++i) {
        const Ref weight = graph_.refs(node.weights)[i];
        const bool is_finite =
            weight.kind() == Ref::Kind::constant && std::isfinite(graph_.constants[weight.index()]);
        contribute(graph_.refs(node.sources)[i],
                   {{delta, is_finite ? weight : builder_.varying(weight)}});
      }
      return;
    }
    const auto next = static_cast<std::uint32_t>(families_.size());
    const std::uint32_t found = family_index_.find_or_add(
        Hasher().add(node.sources), next,
        [&](std::uint32_t other) { return families_[other].sources == node.sources; });
    if (found == next) {
      families_.push_back({node.sources});
      for (std::uint32_t i = 0; i < node.sources.size; ++i) {
        contribute(graph_.refs(node.sources)[i], {.family = found, .position = i});
      }
    }
    Family& family = families_[found];
    members_.push_back(
        {delta, node.weights,
         std::exchange(family.first_member, static_cast<std::uint32_t>(members_.size()))});
    ++family.size;
  }

  // d(a / b) = da / b - (a / b) / b db
  void reverse_divide(Ref a, Ref b, Ref result, Ref delta) {
    const Ref scaled = apply(Op::chain, {delta, apply(Op::divide, {result_.ones, b})});
    contribute(a, {scaled});
    contribute(b, {{apply(Op::chain, {scaled, result}), minus_one_}});
  }

  // d(aᵇ) = b aᵇ⁻¹ da + aᵇ log(a) db, where a first factor of 0 settles each product.
  void reverse_power(Ref a, Ref b, Ref result, Ref delta) {
    const Ref lowered = apply(Op::power, {a, builder_.sum(std::array{Term{b}}, minus_one_)});
    const Ref logarithm =
        builder_.sum(std::array{Term{a}}, Ref::zero(), Epilogue::of(Activation::log));
    contribute(a, {{delta, apply(Op::chain, {b, lowered})}});
    contribute(b, {{delta, apply(Op::chain, {result, logarithm})}});
  }

  // The first term that equals the result takes the whole gradient. Terms are ranked from the last,
  // so that a maximum finds it in one wave.
  void reverse_extremum(const ScalarNode& node, Ref result, Ref delta) {
    const std::size_t count = node.sources.size;
    while (ranks_.size() < count) {
      const Ref rank = constant(static_cast<double>(ranks_.size() + 1));
      ranks_.push_back({builder_.varying(rank), rank});
    }
    std::vector<Term> hits;
    for (std::size_t i = 0; i < count; ++i) {
      hits.push_back(
          {apply(Op::equal, {graph_.refs(node.sources)[i], result}), ranks_[count - 1 - i].weight});
    }
    const Ref best = builder_.reduce(Op::max, hits);
    // Among NaNs there is no winner. With no gradient to pass on, none is needed.
    const Ref winner = apply(Op::select, {delta, best, zeros_});
    for (std::size_t i = 0; i < count; ++i) {
      const Ref wins = apply(Op::equal, {winner, ranks_[count - 1 - i].source});
      contribute(graph_.refs(node.sources)[i], {{wins, delta}});
    }
  }

  ScalarGraph& graph_;
  ScalarBuilder builder_;
  std::uint32_t node_count_;
  bool has_branches_;
  Derivative result_;

  // By `value_index`.
  std::vector<std::uint8_t> is_active_;
  std::vector<std::uint32_t> first_contribution_;

  std::vector<Contribution> contributions_;
  std::vector<Family> families_;
  std::vector<Member> members_;
  HashIndex family_index_;

  Ref zeros_;
  Ref minus_one_;
  std::vector<Term> ranks_;  // 1, 2, ..., each as a node and as a constant.
  std::pair<Epilogue, RefList> last_clamp_;
  std::vector<Term> terms_;
  std::vector<Term> layer_terms_;
  std::vector<Ref> pairs_;
};

}  // namespace

Derivative differentiate(ScalarGraph& graph, std::span<const Ref> seeds,
                         std::span<const Ref> wanted_inputs) {
  return Reverser(graph, wanted_inputs).run(seeds, wanted_inputs);
}

}  // namespace dagmill
