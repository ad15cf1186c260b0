#pragma once

#include <initializer_list>
#include <span>
#include <vector>

#include "dagmill/architecture.hpp"
#include "host/compile/lower.hpp"
#include "host/compile/scalar_builder.hpp"

namespace dagmill {

/// Writes the definition's functions as scalar nodes. What depends on an input goes to the graph
/// of rows; the rest goes to the graph of uniforms, and comes back as a parameter past θ's end.
class Arithmetic {
 public:
  /// `theta` may be empty. `trainable` has an entry for each of its elements.
  Arithmetic(LoweredModel& model, Precision precision, std::span<const double> theta,
             std::vector<bool> trainable);

  ScalarBuilder& rows() { return rows_; }
  Ref constant(double number);
  /// Computes the product, unless a factor is one or it is a masked weight.
  Ref value(Term term);

  Ref sum(std::span<const Term> terms, const Epilogue& epilogue = {}, bool may_drop_zeros = false);
  Term reduce(Reduce reduce, std::span<const Term> terms);
  /// Appends the expression's results to `results`.
  void evaluate(const Expression& expression, std::span<const Term> arguments,
                std::vector<Ref>& results);

 private:
  Ref apply_mask(Ref weight, Ref mask);
  Ref sum(std::initializer_list<Term> terms, const Epilogue& epilogue = {});
  Ref fold(Op op, std::span<const Term> terms, const Epilogue& epilogue = {});
  Ref apply(Op op, std::span<const Term> operands);
  Term multiply(Term left, Term right);
  Term negate(Term term);
  Term power(std::span<const Term> operands);
  Ref extremum(Op op, std::span<const Term> terms);
  Ref median(std::span<const Term> terms);
  Ref logsumexp(std::span<const Term> terms);
  void softmax(std::span<const Term> terms, bool logarithm, std::vector<Ref>& results);
  std::vector<Term> subtract_from_each(std::span<const Term> terms, Ref offset,
                                       Activation activation);
  Term execute(const Instruction& instruction, std::span<const Term> operands);

  [[nodiscard]] const double* literal(Term term) const;
  [[nodiscard]] Ref to_uniform_graph(Ref ref) const;
  [[nodiscard]] std::vector<Term> to_uniform_graph(std::span<const Term> terms) const;
  [[nodiscard]] Ref from_uniform_graph(Ref ref) const;

  LoweredModel& model_;
  std::span<const double> theta_;
  std::vector<bool> trainable_;
  ScalarBuilder rows_;
  ScalarBuilder uniforms_;
  double largest_finite_;
  Ref minus_one_;
  std::vector<Term> stack_;
};

}  // namespace dagmill
