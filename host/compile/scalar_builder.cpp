#include "host/compile/scalar_builder.hpp"

#include <algorithm>

#include "dagmill/limits.hpp"
#include "host/graph/message.hpp"

namespace dagmill {
namespace {

bool both_vary(Term term) { return varies(term.source) && varies(term.weight); }

}  // namespace

Ref ScalarBuilder::append(const ScalarNode& node) {
  if (graph_.nodes.size() >= limits::kValues) {
    refuse("the network needs more than ", limits::kValues, " scalar nodes, which is the limit");
  }
  graph_.nodes.push_back(node);
  return Ref::value(static_cast<std::uint32_t>(graph_.nodes.size() - 1));
}

Ref ScalarBuilder::add(ScalarNode node) {
  const std::uint32_t most = node.op == Op::dot ? 2 * kMaxTerms : kMaxTerms;
  while (node.sources.size > most) {
    std::vector<Ref> parts;
    for (std::uint32_t first = 0; first < node.sources.size; first += most) {
      const std::uint32_t count = std::min(most, node.sources.size - first);
      parts.push_back(
          append({.sources = node.sources.slice(first, count),
                  .weights = node.op == Op::dot ? RefList{} : node.weights.slice(first, count),
                  .op = node.op,
                  .may_drop_zeros = node.may_drop_zeros}));
    }
    node.sources = list(parts);
    node.weights = RefList::run(Ref::one(), node.sources.size, 0);
    if (node.op == Op::dot) {
      node.op = Op::sum;
      return add(node);
    }
  }
  return append(node);
}

Ref ScalarBuilder::varying(Ref ref) { return varies(ref) ? ref : append({.bias = ref}); }

// No term has two factors that vary.
Ref ScalarBuilder::add_weighted(ScalarNode node, std::span<const Term> terms) {
  scratch_.clear();
  for (const Term term : terms) {
    scratch_.push_back(varies(term.weight) ? term.weight : varying(term.source));
  }
  node.sources = list(scratch_);
  scratch_.clear();
  for (const Term term : terms) scratch_.push_back(varies(term.weight) ? term.source : term.weight);
  node.weights = list(scratch_);
  return add(node);
}

Ref ScalarBuilder::sum(std::span<const Term> terms, Ref bias, const Epilogue& epilogue,
                       bool may_drop_zeros) {
  if (varies(bias)) {
    std::vector<Term> all = {{bias}};
    all.insert(all.end(), terms.begin(), terms.end());
    return sum(all, Ref::zero(), epilogue, may_drop_zeros);
  }
  if (std::ranges::none_of(terms, both_vary)) {
    return add_weighted({.bias = bias, .may_drop_zeros = may_drop_zeros, .epilogue = epilogue},
                        terms);
  }
  scratch_.clear();
  for (const Term term : terms) {
    scratch_.push_back(varying(term.source));
    scratch_.push_back(varying(term.weight));
  }
  return add({.sources = list(scratch_), .bias = bias, .op = Op::dot, .epilogue = epilogue});
}

Ref ScalarBuilder::reduce(Op op, std::span<const Term> terms, const Epilogue& epilogue) {
  std::vector<Term> weighted(terms.begin(), terms.end());
  for (Term& term : weighted) {
    if (both_vary(term)) term = {sum({&term, 1})};
  }
  return add_weighted({.op = op, .epilogue = epilogue}, weighted);
}

Ref ScalarBuilder::apply(Op op, std::span<const Ref> operands) {
  scratch_.clear();
  for (const Ref operand : operands) scratch_.push_back(varying(operand));
  return add({.sources = list(scratch_), .op = op});
}

}  // namespace dagmill
