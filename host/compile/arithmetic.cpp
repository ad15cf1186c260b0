#include "host/compile/arithmetic.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "dagmill/limits.hpp"
#include "host/graph/message.hpp"

namespace dagmill {
namespace {

bool is_uniform(Term term) { return !varies(term.source) && !varies(term.weight); }

std::size_t operand_count(const Instruction& instruction) {
  using enum Instruction::Op;
  switch (instruction.op) {
    case number:
    case argument:
      return 0;
    case negate:
    case activate:
      return 1;
    case where:
      return 3;
    case reduce:
    case softmax:
    case log_softmax:
      return instruction.count;
    default:
      return 2;
  }
}

}  // namespace

Arithmetic::Arithmetic(LoweredModel& model, Precision precision, std::span<const double> theta,
                       std::vector<bool> trainable)
    : model_(model),
      theta_(theta),
      trainable_(std::move(trainable)),
      rows_(model.rows),
      uniforms_(model.uniforms),
      largest_finite_(precision == Precision::float32 ? std::numeric_limits<float>::max()
                                                      : std::numeric_limits<double>::max()),
      minus_one_(constant(-1)) {}

Ref Arithmetic::constant(double number) {
  if (number == 1) return Ref::one();
  std::vector<double>& constants = model_.rows.constants;
  if (constants.size() >= limits::kValues) {
    refuse("the network needs more than ", limits::kValues, " constants");
  }
  constants.push_back(number);
  return {Ref::Kind::constant, static_cast<std::uint32_t>(constants.size() - 1)};
}

const double* Arithmetic::literal(Term term) const {
  if (term.source == Ref::one()) term = {term.weight};
  const bool is_literal = term.source.kind() == Ref::Kind::constant && term.weight == Ref::one();
  return is_literal ? &model_.rows.constants[term.source.index()] : nullptr;
}

Ref Arithmetic::to_uniform_graph(Ref ref) const {
  if (ref.kind() != Ref::Kind::parameter) return ref;
  return ref.index() < model_.parameter_count ? Ref::input(ref.index())
                                              : Ref::value(ref.index() - model_.parameter_count);
}

std::vector<Term> Arithmetic::to_uniform_graph(std::span<const Term> terms) const {
  std::vector<Term> moved;
  moved.reserve(terms.size());
  for (const Term term : terms) {
    moved.push_back({to_uniform_graph(term.source), to_uniform_graph(term.weight)});
  }
  return moved;
}

Ref Arithmetic::from_uniform_graph(Ref ref) const {
  if (ref.index() >= limits::kValues - model_.parameter_count) {
    refuse("the network needs more than ", limits::kValues,
           " parameters and values computed from them");
  }
  return Ref::parameter(model_.parameter_count + ref.index());
}

// The product, if `mask` is 0, or a fixed parameter that is known to be 0 or 1.
Ref Arithmetic::apply_mask(Ref weight, Ref mask) {
  if (weight.kind() != Ref::Kind::parameter) return {};
  if (mask == Ref::zero()) return mask;
  const std::uint32_t index = mask.index();
  if (mask.kind() != Ref::Kind::parameter || index >= theta_.size() || trainable_[index] ||
      (theta_[index] != 0 && theta_[index] != 1)) {
    return {};
  }
  const bool is_kept = theta_[index] == 1;
  std::vector<Assumptions::Value>& assumed = model_.assumptions.values;
  if (assumed.empty()) assumed.resize(theta_.size());
  assumed[index] = is_kept ? Assumptions::Value::one : Assumptions::Value::zero;
  return is_kept ? weight : Ref::zero();
}

Ref Arithmetic::value(Term term) {
  if (term.weight == Ref::one()) return term.source;
  if (term.source == Ref::one()) return term.weight;
  if (const Ref masked = apply_mask(term.source, term.weight)) return masked;
  return sum({term});
}

Ref Arithmetic::sum(std::span<const Term> terms, const Epilogue& epilogue, bool may_drop_zeros) {
  const auto uniform_count = static_cast<std::size_t>(std::ranges::count_if(terms, is_uniform));
  if (uniform_count == terms.size()) {
    return from_uniform_graph(uniforms_.sum(to_uniform_graph(terms), Ref::zero(), epilogue));
  }
  if (uniform_count == 0) return rows_.sum(terms, Ref::zero(), epilogue, may_drop_zeros);

  std::vector<Term> varying;
  std::vector<Term> uniform;
  varying.reserve(terms.size() - uniform_count);
  for (const Term term : terms) (is_uniform(term) ? uniform : varying).push_back(term);
  const Ref bias = uniform.size() == 1 ? value(uniform[0]) : sum(uniform);
  return rows_.sum(varying, bias, epilogue, may_drop_zeros);
}

Ref Arithmetic::sum(std::initializer_list<Term> terms, const Epilogue& epilogue) {
  return sum(std::span(terms.begin(), terms.size()), epilogue);
}

Ref Arithmetic::fold(Op op, std::span<const Term> terms, const Epilogue& epilogue) {
  if (terms.size() == 1) return sum(terms, epilogue);
  if (std::ranges::all_of(terms, is_uniform)) {
    return from_uniform_graph(uniforms_.reduce(op, to_uniform_graph(terms), epilogue));
  }
  return rows_.reduce(op, terms, epilogue);
}

Ref Arithmetic::apply(Op op, std::span<const Term> operands) {
  std::vector<Ref> refs;
  refs.reserve(operands.size());
  for (const Term operand : operands) refs.push_back(value(operand));
  if (std::ranges::any_of(refs, varies)) return rows_.apply(op, refs);
  for (Ref& ref : refs) ref = to_uniform_graph(ref);
  return from_uniform_graph(uniforms_.apply(op, refs));
}

// Left as a Term, a product joins the sum that reads it as one fused multiply-add.
Term Arithmetic::multiply(Term left, Term right) { return {value(left), value(right)}; }

Term Arithmetic::negate(Term term) {
  const double* number = literal(term);
  return number != nullptr ? Term{constant(-*number)} : Term{value(term), minus_one_};
}

Term Arithmetic::power(std::span<const Term> operands) {
  const double* exponent = literal(operands[1]);
  if (exponent != nullptr && (*exponent == 2 || *exponent == 3)) {
    const bool is_cube = *exponent == 3;
    const Ref base = value(operands[0]);
    return {sum({{base}}, Epilogue::of(Activation::square)), is_cube ? base : Ref::one()};
  }
  return {apply(Op::power, operands)};
}

// The literals among the terms become a clamp.
Ref Arithmetic::extremum(Op op, std::span<const Term> terms) {
  Epilogue clamp;
  std::vector<Term> rest;
  for (const Term term : terms) {
    const double* number = literal(term);
    if (number == nullptr || std::isnan(*number)) {
      rest.push_back(term);
    } else if (op == Op::max) {
      clamp.low = std::max(clamp.low, *number);
    } else {
      clamp.high = std::min(clamp.high, *number);
    }
  }
  if (rest.empty()) return constant(op == Op::max ? clamp.low : clamp.high);
  return fold(op, rest, clamp);
}

// Batcher's odd-even merge sort, of which `simplify` keeps what the middle needs. Every term has a
// path to the middle, so a NaN reaches it.
Ref Arithmetic::median(std::span<const Term> terms) {
  if (terms.size() > limits::kMedianTerms) {
    refuse("a median has ", terms.size(), " terms; the limit is ", limits::kMedianTerms);
  }
  std::vector<Term> sorted(terms.begin(), terms.end());
  const std::size_t size = sorted.size();
  for (std::size_t half = 1; half < size; half *= 2) {
    for (std::size_t gap = half; gap > 0; gap /= 2) {
      for (std::size_t block = gap % half; block + gap < size; block += 2 * gap) {
        for (std::size_t i = block; i < block + gap && i + gap < size; ++i) {
          if (i / (2 * half) != (i + gap) / (2 * half)) continue;
          const std::array pair = {sorted[i], sorted[i + gap]};
          sorted[i] = {fold(Op::min, pair)};
          sorted[i + gap] = {fold(Op::max, pair)};
        }
      }
    }
  }
  if (size % 2 == 1) return value(sorted[size / 2]);
  const Ref half = constant(0.5);
  return sum({{value(sorted[size / 2 - 1]), half}, {value(sorted[size / 2]), half}});
}

// The terms are rounded first, so that the largest of them minus the maximum is exactly zero.
std::vector<Term> Arithmetic::subtract_from_each(std::span<const Term> terms, Ref offset,
                                                 Activation activation) {
  const Term subtrahend =
      varies(offset) ? Term{offset, minus_one_} : Term{value({offset, minus_one_})};
  std::vector<Term> results;
  results.reserve(terms.size());
  for (const Term term : terms) {
    results.push_back({sum({{value(term)}, subtrahend}, Epilogue::of(activation))});
  }
  return results;
}

// With the maximum held finite, an infinite one gives its infinity and not inf - inf.
Ref Arithmetic::logsumexp(std::span<const Term> terms) {
  const Ref largest = fold(Op::max, terms, {.low = -largest_finite_, .high = largest_finite_});
  const Ref logarithm =
      sum(subtract_from_each(terms, largest, Activation::exp), Epilogue::of(Activation::log));
  return sum({{logarithm}, {largest}});
}

void Arithmetic::softmax(std::span<const Term> terms, bool logarithm, std::vector<Ref>& results) {
  if (terms.empty()) return;
  const Ref largest = fold(Op::max, terms);
  const std::vector<Term> powers = subtract_from_each(terms, largest, Activation::exp);
  if (logarithm) {
    const Ref log_total = sum(powers, Epilogue::of(Activation::log));
    const std::vector<Term> shifted = subtract_from_each(terms, largest, Activation::identity);
    for (const Term result : subtract_from_each(shifted, log_total, Activation::identity)) {
      results.push_back(result.source);
    }
  } else {
    const Term total = {sum(powers)};
    for (const Term power : powers) results.push_back(apply(Op::divide, std::array{power, total}));
  }
}

Term Arithmetic::reduce(Reduce reduce, std::span<const Term> terms) {
  if (terms.empty()) return {reduce == Reduce::product ? Ref::one() : Ref::zero()};
  if (terms.size() == 1) return terms[0];
  switch (reduce) {
    case Reduce::sum:  // JSON spells a masked layer as the sum of products.
      return {sum(terms, {}, std::ranges::count(terms, Ref::zero(), &Term::weight) > 0)};
    case Reduce::product:
      return terms.size() == 2 ? multiply(terms[0], terms[1]) : Term{fold(Op::product, terms)};
    case Reduce::max:
      return {extremum(Op::max, terms)};
    case Reduce::min:
      return {extremum(Op::min, terms)};
    case Reduce::mean:
      return {sum(terms, {.scale = constant(1.0 / static_cast<double>(terms.size()))})};
    case Reduce::median:
      return {median(terms)};
    case Reduce::maxabs:
      return {fold(Op::maxabs, terms)};
    case Reduce::logsumexp:
      break;
  }
  return {logsumexp(terms)};
}

Term Arithmetic::execute(const Instruction& instruction, std::span<const Term> operands) {
  using Code = Instruction::Op;
  switch (instruction.op) {
    case Code::negate:
      return negate(operands[0]);
    case Code::add:
      return {sum(operands)};
    case Code::subtract:
      return {sum({operands[0], negate(operands[1])})};
    case Code::multiply:
      return multiply(operands[0], operands[1]);
    case Code::divide:
      return {apply(Op::divide, operands)};
    case Code::pow:
      return power(operands);
    case Code::less:
      return {apply(Op::less, operands)};
    case Code::equal:
      return {apply(Op::equal, operands)};
    case Code::where:
      return {apply(Op::select, operands)};
    case Code::activate:
      if (instruction.activation == Activation::identity) return operands[0];
      return {sum(operands, Epilogue::of(instruction.activation))};
    case Code::reduce:
      return reduce(instruction.reduce, operands);
    default:
      return {constant(instruction.number)};
  }
}

void Arithmetic::evaluate(const Expression& expression, std::span<const Term> arguments,
                          std::vector<Ref>& results) {
  using Code = Instruction::Op;
  stack_.clear();
  for (const Instruction& instruction : expression.instructions()) {
    const std::span<const Term> operands = std::span(stack_).last(operand_count(instruction));
    if (instruction.op == Code::softmax || instruction.op == Code::log_softmax) {
      softmax(operands, instruction.op == Code::log_softmax, results);
      return;
    }
    const Term result = instruction.op == Code::argument ? arguments[instruction.count]
                                                         : execute(instruction, operands);
    stack_.resize(stack_.size() - operands.size());
    stack_.push_back(result);
  }
  results.push_back(value(stack_.back()));
}

}  // namespace dagmill
