#include "dagmill/reference.hpp"

#include <cmath>
#include <functional>
#include <limits>
#include <vector>

#include "host/graph/message.hpp"
#include "host/reference/formulas.hpp"

namespace dagmill {
namespace {

// Runs `expression` with the end of `stack` as its stack, and leaves its results there.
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
      case Op::activate: stack.push_back(reference::activate(instruction.activation, pop())); break;
      // clang-format on
      case Op::where: {
        const Real otherwise = pop();
        const Real then = pop();
        const Real condition = pop();
        stack.push_back(std::isnan(condition) ? kNan : condition != 0 ? then : otherwise);
        break;
      }
      case Op::reduce: {
        const Real result =
            reference::reduce(instruction.reduce, std::span(stack).last(instruction.count));
        stack.resize(stack.size() - instruction.count);
        stack.push_back(result);
        break;
      }
      case Op::softmax:
      case Op::log_softmax:
        reference::softmax(std::span(stack).last(instruction.count),
                           instruction.op == Op::log_softmax);
        break;
    }
  }
}

template <typename Real>
void check_shapes(const Model& model, MatrixView<const Real> inputs, MatrixView<Real> outputs) {
  if (!inputs.memory.is_host() || !outputs.memory.is_host()) {
    refuse("the reference reads and writes only rows that lie on the host");
  }
  if (inputs.columns != model.input_count()) {
    refuse("the rows have ", inputs.columns, " columns, but the model has ", model.input_count(),
           " inputs");
  }
  if (outputs.rows != inputs.rows || outputs.columns != model.output_count()) {
    refuse("the outputs have the shape [", outputs.rows, ", ", outputs.columns, "], not [",
           inputs.rows, ", ", model.output_count(), "]");
  }
}

template <typename Real>
void evaluate(const Model& model, MatrixView<const Real> inputs, MatrixView<Real> outputs) {
  check_shapes(model, inputs, outputs);
  const Architecture& architecture = model.architecture();
  const std::span<const double> theta = model.theta();
  std::vector<Real> values;
  std::vector<Real> arguments;

  for (std::size_t row = 0; row < inputs.rows; ++row) {
    const auto read = [&](Ref ref) {
      if (ref.kind() == Ref::Kind::input) return inputs.row(row)[ref.index()];
      if (ref.kind() == Ref::Kind::value) return values[ref.index()];
      if (ref.kind() == Ref::Kind::parameter) return static_cast<Real>(theta[ref.index()]);
      return static_cast<Real>(architecture.data().constants[ref.index()]);
    };

    values.clear();
    for (const Node& node : architecture.nodes()) {
      const RefSpan sources = architecture.refs(node.sources);
      const RefSpan weights = architecture.refs(node.weights);
      arguments.clear();
      if (node.bias) arguments.push_back(read(node.bias));
      for (std::size_t i = 0; i < sources.size(); ++i) {
        arguments.push_back(read(sources[i]) * read(weights[i]));
      }

      const Function& function = architecture.function(node);
      if (const std::optional<Reduce> reduction = function.reduce()) {
        arguments.assign(1, reference::reduce(*reduction, std::span(arguments)));
      }
      for (const Expression& expression : function.expressions()) {
        run<Real>(expression, arguments, values);
      }
    }

    for (std::size_t column = 0; column < outputs.columns; ++column) {
      outputs.row(row)[column] = read(architecture.outputs()[column]);
    }
  }
}

}  // namespace

void evaluate_reference(const Model& model, MatrixView<const double> inputs,
                        MatrixView<double> outputs) {
  evaluate(model, inputs, outputs);
}

void evaluate_reference(const Model& model, MatrixView<const float> inputs,
                        MatrixView<float> outputs) {
  evaluate(model, inputs, outputs);
}

}  // namespace dagmill
