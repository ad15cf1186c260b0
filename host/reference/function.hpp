#pragma once

// What a node's function means.

#include <cmath>
#include <functional>
#include <limits>
#include <vector>

#include "host/reference/formulas.hpp"

namespace dagmill::reference {

/// Runs `expression` with the end of `stack` as its stack, and leaves its results there.
template <typename Real>
void run(const Expression& expression, std::span<const Real> arguments, std::vector<Real>& stack) {
  using Op = Instruction::Op;
  constexpr Real kNan = std::numeric_limits<Real>::quiet_NaN();
  const auto pop = [&] {
    const Real top = stack.back();
    stack.pop_back();
    return top;
  };
  const auto combine = [&](auto operation) {
    const Real v = pop();
    const Real u = pop();
    stack.push_back(std::isnan(u) || std::isnan(v) ? kNan : static_cast<Real>(operation(u, v)));
  };

  for (const Instruction& instruction : expression.instructions()) {
    switch (instruction.op) {
        // clang-format off
      case Op::number:   stack.push_back(static_cast<Real>(instruction.number)); break;
      case Op::argument: stack.push_back(arguments[instruction.count]); break;
      case Op::negate:   stack.push_back(-pop()); break;
      case Op::add:      combine(std::plus()); break;
      case Op::subtract: combine(std::minus()); break;
      case Op::multiply: combine(std::multiplies()); break;
      case Op::divide:   combine(std::divides()); break;
      case Op::pow:      combine([](Real u, Real v) { return std::pow(u, v); }); break;
      case Op::less:     combine(std::less()); break;
      case Op::equal:    combine(std::equal_to()); break;
      case Op::activate: stack.push_back(activate(instruction.activation, pop())); break;
      // clang-format on
      case Op::where: {
        const Real otherwise = pop();
        const Real then = pop();
        const Real condition = pop();
        stack.push_back(std::isnan(condition) ? kNan : condition != 0 ? then : otherwise);
        break;
      }
      case Op::reduce: {
        const Real result = reduce(instruction.reduce, std::span(stack).last(instruction.count));
        stack.resize(stack.size() - instruction.count);
        stack.push_back(result);
        break;
      }
      case Op::softmax:
      case Op::log_softmax:
        softmax(std::span(stack).last(instruction.count), instruction.op == Op::log_softmax);
        break;
    }
  }
}

/// Appends the results of `function` to `values`. It uses up `arguments`.
template <typename Real>
void apply(const Function& function, std::vector<Real>& arguments, std::vector<Real>& values) {
  if (const std::optional<Reduce> reduction = function.reduce()) {
    arguments.assign(1, reduce(*reduction, std::span(arguments)));
  }
  for (const Expression& expression : function.expressions()) {
    run<Real>(expression, arguments, values);
  }
}

}  // namespace dagmill::reference
