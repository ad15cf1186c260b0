#pragma once

#include <initializer_list>
#include <span>
#include <vector>

#include "host/compile/scalar_graph.hpp"

namespace dagmill {

/// `source * weight`, not yet computed. Either factor may be of any kind.
struct Term {
  Ref source;
  Ref weight = Ref::one();
};

/// Adds nodes to one ScalarGraph, putting any mix of operands into the form that ScalarNode needs.
class ScalarBuilder {
 public:
  explicit ScalarBuilder(ScalarGraph& graph) : graph_(graph) {}

  RefList list(std::span<const Ref> refs) { return lists_.intern(refs, graph_.pool); }
  /// Adds a node that is already in form. One with too many terms becomes a tree.
  Ref add(ScalarNode node);

  /// `bias` and the terms, added in order: a dot if both factors of any term vary.
  Ref sum(std::span<const Term> terms, Ref bias = Ref::zero(), const Epilogue& epilogue = {},
          bool may_drop_zeros = false);
  /// For `product`, `max`, `min` and `maxabs`, of at least one term.
  Ref reduce(Op op, std::span<const Term> terms, const Epilogue& epilogue = {});
  /// For the ops without weights.
  Ref apply(Op op, std::span<const Ref> operands);
  /// `ref` if it varies, and otherwise a node that copies it to every row.
  Ref varying(Ref ref);

 private:
  Ref append(const ScalarNode& node);
  Ref add_weighted(ScalarNode node, std::span<const Term> terms);

  ScalarGraph& graph_;
  ListInterner lists_;
  std::vector<Ref> scratch_;
};

}  // namespace dagmill
