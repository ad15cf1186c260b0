// Functions of one element.

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "host/graph/shapes.hpp"
#include "host/io/onnx/operators.hpp"
#include "host/io/onnx/row_step.hpp"
#include "host/layers/formula.hpp"

namespace dagmill::onnx {
namespace {

void apply(Call& call, const Function& function) {
  call.set(call.net().map(function, call.input(0)));
}

template <Activation kActivation>
void activate(Call& call) {
  apply(call, kActivation);
}

void fold(Call& call, double (*element)(double)) {
  call.require_inputs(1);
  call.fold(call.value(0).type, [=](std::span<const double> a) { return element(a[0]); });
}

// For what shape arithmetic uses too, and so has to be computed at import if it can be.
void apply_or_fold(Call& call, const Function& function, double (*element)(double)) {
  if (!call.can_fold()) return apply(call, function);
  fold(call, element);
}

void leaky_relu(Call& call) {
  const double alpha = call.real("alpha", 0.01F);
  apply(call, alpha > 0 && alpha <= 1 ? formula("max(x, ", alpha, " * x)")
                                      : formula("where(less(x, 0), ", alpha, " * x, x)"));
}

void elu(Call& call) {
  const double alpha = call.real("alpha", 1);
  apply(call, alpha == 1 ? Activation::elu : formula("where(less(x, 0), ", alpha, " * elu(x), x)"));
}

void selu(Call& call) {
  apply(call, formula(call.real("gamma", 1.05070102F), " * where(less(x, 0), ",
                      call.real("alpha", 1.67326319F), " * elu(x), x)"));
}

void celu(Call& call) {
  const double alpha = call.real("alpha", 1);
  if (!(alpha > 0)) refuse("alpha must be positive");
  apply(call, formula("where(less(x, 0), ", alpha, " * elu(x / ", alpha, "), x)"));
}

void gelu(Call& call) {
  if (call.choice("approximate", {"none", "tanh"}) == "none") return apply(call, Activation::gelu);
  // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative u.
  apply(call,
        formula("x * sigmoid(", std::sqrt(8 / std::numbers::pi), " * (x + 0.044715 * x * x * x))"));
}

void hard_sigmoid(Call& call) {
  apply(call, formula("min(max(x * ", call.real("alpha", 0.2F), " + ", call.real("beta", 0.5F),
                      ", 0), 1)"));
}

void swish(Call& call) {
  const double alpha = call.real("alpha", 1);
  apply(call, alpha == 1 ? Activation::silu : formula("x * sigmoid(", alpha, " * x)"));
}

// These two give 0 for whatever fails their test, and so for NaN.
void thresholded_relu(Call& call) {
  const std::string passes = false_for_nan("less(" + formula_text(call.real("alpha", 1)) + ", x)");
  apply(call, formula("where(", passes, ", x, 0)"));
}

void shrink(Call& call) {
  const double limit = call.real("lambd", 0.5F);
  const double bias = call.real("bias", 0);
  apply(call, formula("where(isnan(x), 0, where(less(x, ", -limit, "), x + ", bias, ", where(less(",
                      limit, ", x), x - ", bias, ", 0)))"));
}

// exp(x) overflows before exp(x) / 2 does, so that is taken as a product of two roots.
constexpr std::string_view kCosh =
    "(0.5 * exp(0.5 * x) * exp(0.5 * x) + 0.5 * exp(-0.5 * x) * exp(-0.5 * x))";

void prelu(Call& call) {
  const Function function = Function::of_arguments("where(less(a[0], 0), a[0] * a[1], a[0])");
  call.set(call.net().map(function, std::array{call.input(0), call.input(1)}));
}

// The bounds are attributes before opset 11. Literal ones make a clamp, which the compiler fuses.
void clip(Call& call) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  if ((call.has(1) && !call.is_literal(1)) || (call.has(2) && !call.is_literal(2))) {
    Tensor x = call.input(0);
    if (call.has(1)) x = call.net().map(Reduce::max, std::array{x, call.input(1)});
    if (call.has(2)) x = call.net().map(Reduce::min, std::array{x, call.input(2)});
    return call.set(x);
  }
  const double low = call.has(1) ? call.number(1) : call.real("min", -kInfinity);
  const double high = call.has(2) ? call.number(2) : call.real("max", kInfinity);
  if (!call.is_constant(0)) return apply(call, formula("min(max(x, ", low, "), ", high, ")"));
  std::vector<double> numbers = call.numbers(0);
  for (double& number : numbers) {
    number = fold_pair(Reduce::min, fold_pair(Reduce::max, number, low), high);
  }
  call.set_constants(call.value(0).shape(), numbers, call.value(0).type);
}

void neg(Call& call) {
  apply_or_fold(call, formula("-x"), [](double x) { return -x; });
}

void reciprocal(Call& call) {
  apply_or_fold(call, formula("1 / x"), [](double x) { return 1 / x; });
}

void sign(Call& call) {
  apply_or_fold(call, formula("step(x) - step(-x)"),
                [](double x) { return x == 0 || std::isnan(x) ? x : std::copysign(1.0, x); });
}

void follow_clip(RowStep& step) {
  if (step.call().has(1) || step.call().has(2)) rows::extreme(step);
}

using rows::by_shapes;

constexpr Operator kOperators[] = {
    {"Relu", activate<Activation::relu>, by_shapes},
    {"Sigmoid", activate<Activation::sigmoid>, by_shapes},
    {"Tanh", activate<Activation::tanh>, by_shapes},
    {"Softplus", activate<Activation::softplus>, by_shapes},
    {"Erf", activate<Activation::erf>, by_shapes},
    {"Sin", activate<Activation::sin>, by_shapes},
    {"Cos", activate<Activation::cos>, by_shapes},
    {"LeakyRelu", leaky_relu, by_shapes},
    {"PRelu", prelu, by_shapes},
    {"ThresholdedRelu", thresholded_relu, by_shapes},
    {"Elu", elu, by_shapes},
    {"Selu", selu, by_shapes},
    {"Celu", celu, by_shapes},
    {"Gelu", gelu, by_shapes},
    {"Swish", swish, by_shapes},
    {"Shrink", shrink, by_shapes},
    {"Clip", clip, follow_clip},
    {"HardSigmoid", hard_sigmoid, by_shapes},
    {"HardSwish", [](Call& call) { apply(call, formula("x * min(max(x / 6 + 0.5, 0), 1)")); },
     by_shapes},
    {"Softsign", [](Call& call) { apply(call, formula("x / (1 + abs(x))")); }, by_shapes},
    {"Mish", [](Call& call) { apply(call, formula("x * tanh(softplus(x))")); }, by_shapes},
    {"Tan", [](Call& call) { apply(call, formula("sin(x) / cos(x)")); }, by_shapes},
    {"Cosh", [](Call& call) { apply(call, formula(kCosh)); }, by_shapes},
    {"Sinh", [](Call& call) { apply(call, formula("tanh(x) * ", kCosh)); }, by_shapes},
    {"Neg", neg, rows::linear},
    {"Reciprocal", reciprocal, by_shapes},
    {"Sign", sign, rows::sign},
    {"Abs", [](Call& call) { apply_or_fold(call, Activation::abs, std::fabs); }, rows::extreme},
    {"Sqrt", [](Call& call) { apply_or_fold(call, Activation::sqrt, std::sqrt); }, by_shapes},
    {"Exp", [](Call& call) { apply_or_fold(call, Activation::exp, std::exp); }, by_shapes},
    {"Log", [](Call& call) { apply_or_fold(call, Activation::log, std::log); }, by_shapes},
    {"Floor", [](Call& call) { fold(call, std::floor); }, rows::round},
    {"Ceil", [](Call& call) { fold(call, std::ceil); }, rows::round},
    {"Round", [](Call& call) { fold(call, std::nearbyint); }, by_shapes},
};

}  // namespace

std::span<const Operator> activation_operators() { return kOperators; }

}  // namespace dagmill::onnx
