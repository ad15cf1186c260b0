// Tests, truth values and choices. As IEEE has it, and unlike dagmill's own `less` and `equal`, a
// comparison with NaN is false.

#include <array>
#include <cmath>

#include "host/graph/shapes.hpp"
#include "host/io/onnx/masks.hpp"
#include "host/io/onnx/operators.hpp"
#include "host/io/onnx/row_step.hpp"
#include "host/layers/formula.hpp"

namespace dagmill::onnx {
namespace {

using Elements = std::span<const double>;

// `expression` is in a[0] to a[operands - 1], and `holds` is the same for constants.
void test(Call& call, std::size_t operands, const std::string& expression,
          const std::function<bool(Elements)>& holds) {
  call.require_inputs(operands);
  if (call.can_fold()) return call.fold(Type::boolean, holds);
  call.set(0, {call.net().map(Function::of_arguments(expression), call.inputs()), Type::boolean});
}

void compare(Call& call, const std::string& expression, bool (*holds)(Elements)) {
  if (call.value(0).type == Type::string) refuse("strings cannot be compared");
  test(call, 2, is_real(call.value(0).type) ? false_for_nan(expression) : expression, holds);
}

void less(Call& call) {
  compare(call, "less(a[0], a[1])", [](Elements a) { return a[0] < a[1]; });
}
void greater(Call& call) {
  compare(call, "less(a[1], a[0])", [](Elements a) { return a[0] > a[1]; });
}
void less_or_equal(Call& call) {
  compare(call, "1 - less(a[1], a[0])", [](Elements a) { return a[0] <= a[1]; });
}
void greater_or_equal(Call& call) {
  compare(call, "1 - less(a[0], a[1])", [](Elements a) { return a[0] >= a[1]; });
}
void equal(Call& call) {
  compare(call, "equal(a[0], a[1])", [](Elements a) { return a[0] == a[1]; });
}

void logical_and(Call& call) {
  test(call, 2, "min(a[0], a[1])", [](Elements a) { return a[0] + a[1] == 2; });
}
void logical_or(Call& call) {
  test(call, 2, "max(a[0], a[1])", [](Elements a) { return a[0] + a[1] > 0; });
}
void logical_xor(Call& call) {
  test(call, 2, "abs(a[0] - a[1])", [](Elements a) { return a[0] != a[1]; });
}
void logical_not(Call& call) {
  test(call, 1, "1 - a[0]", [](Elements a) { return a[0] == 0; });
}

void is_nan(Call& call) {
  test(call, 1, "isnan(a[0])", [](Elements a) { return std::isnan(a[0]); });
}

void is_infinite(Call& call) {
  const bool negative = call.flag("detect_negative", true);
  const bool positive = call.flag("detect_positive", true);
  test(call, 1,
       concat("isinf(min(max(a[0], ", negative ? "-inf" : "0", "), ", positive ? "inf" : "0", "))"),
       [=](Elements a) { return std::isinf(a[0]) && (a[0] < 0 ? negative : positive); });
}

void where(Call& call) {
  const Tensor first = call.input(1);
  const Tensor second = call.input(2);
  const bool is_zero = call.is_literal(2) && second.rank() <= first.rank() && call.number(2) == 0;
  const std::optional<Tensor> masked = is_zero ? apply_mask(call, 1, 0) : std::nullopt;
  call.set(0, {masked ? *masked : select(call, call.value(0), first, second), call.value(1).type});
}

// The result depends on whether input `kLesser` is less than the other.
template <std::size_t kLesser>
void follow_order(RowStep& step) {
  step.allow_if([&](std::span<const Count> a) {
    return a.size() == 2 && step.keeps_order(a[kLesser], a[1 - kLesser]);
  });
}

void follow_where(RowStep& step) {
  step.allow(RowStep::Counts::operand, 1);
  step.allow(RowStep::Counts::operand, 2);
}

constexpr Operator kOperators[] = {
    {"Less", less, follow_order<0>},
    {"Greater", greater, follow_order<1>},
    {"LessOrEqual", less_or_equal, follow_order<1>},
    {"GreaterOrEqual", greater_or_equal, follow_order<0>},
    {"Equal", equal, rows::sign},
    {"And", logical_and, rows::by_shapes},
    {"Or", logical_or, rows::by_shapes},
    {"Xor", logical_xor, rows::by_shapes},
    {"Not", logical_not, rows::by_shapes},
    {"IsNaN", is_nan, rows::by_shapes},
    {"IsInf", is_infinite, rows::by_shapes},
    {"Where", where, follow_where},
};

}  // namespace

Tensor select(Call& call, const Value& condition, const Tensor& first, const Tensor& second) {
  Translator& translator = call.translator();
  const Tensor choices = translator.tensor(condition);
  if (!translator.is_constant(condition)) {
    return call.net().map(Function::of_arguments("where(a[0], a[1], a[2])"),
                          std::array{choices, first, second});
  }
  const Shape shape =
      broadcast_shape(choices.shape(), broadcast_shape(first.shape(), second.shape()));
  const std::vector<double> truths = translator.numbers({choices.broadcast_to(shape)});
  Shape picks = counting(0, std::ssize(truths));
  for (std::int64_t& pick : picks) pick += truths[pick] != 0 ? 0 : std::ssize(truths);
  const std::array both = {first.broadcast_to(shape).reshape({-1}),
                           second.broadcast_to(shape).reshape({-1})};
  return concatenate(both, 0).gather(0, picks).reshape(shape);
}

std::span<const Operator> logic_operators() { return kOperators; }

}  // namespace dagmill::onnx
