#include "dagmill/function.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "dagmill/limits.hpp"
#include "host/graph/message.hpp"

namespace dagmill {
namespace {

constexpr std::array kActivationNames = {
#define DAGMILL_NAME(name) std::string_view(#name),
    DAGMILL_ACTIVATIONS(DAGMILL_NAME)
#undef DAGMILL_NAME
};

constexpr auto kReduceNames = std::to_array<std::string_view>(
    {"sum", "product", "max", "min", "mean", "median", "maxabs", "logsumexp"});

template <typename Enum>
std::size_t position_of(Enum value, std::size_t count, const char* what) {
  const auto position = static_cast<std::size_t>(value);
  if (position >= count) refuse("there is no ", what, " with the number ", position);
  return position;
}

template <typename Enum>
std::optional<Enum> find_named(std::span<const std::string_view> names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

std::string_view to_string(Activation activation) {
  return kActivationNames[position_of(activation, kActivationNames.size(), "activation")];
}

std::string_view to_string(Reduce reduce) {
  return kReduceNames[position_of(reduce, kReduceNames.size(), "reduction")];
}

std::optional<Activation> find_activation(std::string_view name) {
  return find_named<Activation>(kActivationNames, name);
}

std::optional<Reduce> find_reduce(std::string_view name) {
  return find_named<Reduce>(kReduceNames, name);
}

Function::Function(Activation activation) : Function(Reduce::sum, activation) {}

Function::Function(Reduce reduce, Activation activation) : reduce_(reduce), result_count_(1) {
  position_of(reduce, kReduceNames.size(), "reduction");
  expressions_.push_back(Expression::of(activation));
}

Function::Function(Reduce reduce, std::string_view activation) : Function(reduce) {
  expressions_.front() = Expression::of_x(activation);
}

Function::Function(std::optional<Reduce> reduce, std::vector<Expression> expressions)
    : reduce_(reduce), expressions_(std::move(expressions)) {
  for (const Expression& expression : expressions_) {
    if (expression.result_count() > limits::kValues - result_count_) {
      refuse("a function returns more than ", limits::kValues, " values, which is the limit");
    }
    argument_count_ = std::max(argument_count_, expression.argument_count());
    result_count_ += expression.result_count();
  }
}

Function Function::of_arguments(std::span<const std::string> expressions) {
  if (expressions.empty()) refuse("a function needs at least one expression");
  std::vector<Expression> parsed;
  parsed.reserve(expressions.size());
  for (const std::string& text : expressions) parsed.push_back(Expression::of_arguments(text));
  return {std::nullopt, std::move(parsed)};
}

Function Function::of_arguments(std::string_view expression) {
  return {std::nullopt, {Expression::of_arguments(expression)}};
}

Function Function::softmax(std::uint32_t count, bool logarithm) {
  std::string text = logarithm ? "log_softmax(" : "softmax(";
  for (std::uint32_t i = 0; i < count; ++i) {
    text.append(i == 0 ? "a[" : ", a[").append(std::to_string(i)).append("]");
  }
  return of_arguments(text + ")");
}

}  // namespace dagmill
