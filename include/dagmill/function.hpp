#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dagmill/activation.hpp"

namespace dagmill {

/// A function of any number of terms. With no terms, `product` is 1 and the others are 0.
enum class Reduce : std::uint8_t { sum, product, max, min, mean, median, maxabs, logsumexp };

std::string_view to_string(Activation activation);
std::string_view to_string(Reduce reduce);
std::optional<Activation> find_activation(std::string_view name);
std::optional<Reduce> find_reduce(std::string_view name);

/// One instruction of an Expression: it pops its operands from a stack and pushes its results.
struct Instruction {
  enum class Op : std::uint8_t {
    number,    ///< Pushes `number`.
    argument,  ///< Pushes `a[count]`; an activation's `x` is argument 0.
    negate,
    add,
    subtract,
    multiply,
    divide,
    pow,
    less,
    equal,
    where,
    activate,     ///< Applies `activation` to one operand.
    reduce,       ///< Applies `reduce` to `count` operands.
    softmax,      ///< Pops `count` operands and pushes as many. Only ever the last instruction.
    log_softmax,  ///< Like `softmax`.
  };

  Op op = Op::number;
  Activation activation = Activation::identity;
  Reduce reduce = Reduce::sum;
  std::uint32_t count = 0;
  double number = 0;
};

/// A formula such as `tanh(2.5 * x)` or `softmax(a[0] + a[2], a[1])`, parsed and immutable.
class Expression {
 public:
  /// `activation(x)`, whose text is the activation's name.
  static Expression of(Activation activation);
  /// Parses an activation's name, or an expression in `x`.
  /// Throws InputError, naming the column and the cause.
  static Expression of_x(std::string_view text);
  /// Parses an expression in `a[0]`, `a[1]`, ... Throws like `of_x`.
  static Expression of_arguments(std::string_view text);

  /// The text that it was parsed from.
  [[nodiscard]] const std::string& text() const { return text_; }
  /// In postfix order, operands left to right. It leaves `result_count()` values on the stack.
  [[nodiscard]] std::span<const Instruction> instructions() const { return instructions_; }
  /// One more than the highest argument that it reads.
  [[nodiscard]] std::uint32_t argument_count() const;
  /// 1, except for a softmax.
  [[nodiscard]] std::uint32_t result_count() const;

 private:
  Expression(std::string_view text, std::vector<Instruction> instructions);

  std::string text_;
  std::vector<Instruction> instructions_;
};

/// What a node computes from its arguments: `activation(reduce(arguments))`, or expressions.
class Function {
 public:
  Function(Activation activation = Activation::identity);  // NOLINT(*-explicit-*): a sum.
  Function(Reduce reduce, Activation activation = Activation::identity);  // NOLINT(*-explicit-*)
  /// `activation` is a name or an expression in `x`.
  Function(Reduce reduce, std::string_view activation);
  /// The node returns the results of these expressions in `a[i]`, in order.
  static Function of_arguments(std::span<const std::string> expressions);
  static Function of_arguments(std::string_view expression);
  /// `softmax(a[0], ..., a[count - 1])`, or its logarithm.
  static Function softmax(std::uint32_t count, bool logarithm = false);

  /// Empty for a function of arguments.
  [[nodiscard]] std::optional<Reduce> reduce() const { return reduce_; }
  /// With a reduction, its one activation; otherwise the expressions of the arguments.
  [[nodiscard]] std::span<const Expression> expressions() const { return expressions_; }
  /// The fewest arguments that a node must have.
  [[nodiscard]] std::uint32_t argument_count() const { return argument_count_; }
  [[nodiscard]] std::uint32_t result_count() const { return result_count_; }

 private:
  Function(std::optional<Reduce> reduce, std::vector<Expression> expressions);

  std::optional<Reduce> reduce_;
  std::vector<Expression> expressions_;
  std::uint32_t argument_count_ = 0;
  std::uint32_t result_count_ = 0;
};

}  // namespace dagmill
