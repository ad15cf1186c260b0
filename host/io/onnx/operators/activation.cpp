// Functions of one element.

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "host/io/onnx/call.hpp"
#include "host/io/onnx/operators.hpp"
#include "host/layers/formula.hpp"
#include "host/layers/shapes.hpp"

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
  apply(call, formula(alpha, " * elu(x / ", alpha, ")"));
}

void gelu(Call& call) {
  if (call.text("approximate", "none") != "tanh") return apply(call, Activation::gelu);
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

void shrink(Call& call) {
  const double limit = call.real("lambd", 0.5F);
  const double bias = call.real("bias", 0);
  apply(call, formula("where(less(x, ", -limit, "), x + ", bias, ", where(less(", limit,
                      ", x), x - ", bias, ", 0))"));
}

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
  for (double& number : numbers) number = std::min(std::max(number, low), high);
  call.set_constants(call.value(0).shape(), numbers, call.value(0).type);
}

// NaN is never turned into a number, so these give NaN for it, and whatever reads them does too.
void test(Call& call, const Function& function, bool (*element)(double)) {
  if (!call.can_fold()) {
    return call.set(0, {call.net().map(function, call.input(0)), Type::boolean});
  }
  call.fold(Type::boolean, [=](std::span<const double> a) { return element(a[0]) ? 1 : 0; });
}

constexpr Operator kOperators[] = {
    {"Relu", activate<Activation::relu>},
    {"Sigmoid", activate<Activation::sigmoid>},
    {"Tanh", activate<Activation::tanh>},
    {"Softplus", activate<Activation::softplus>},
    {"Erf", activate<Activation::erf>},
    {"Sin", activate<Activation::sin>},
    {"Cos", activate<Activation::cos>},
    {"LeakyRelu", leaky_relu},
    {"PRelu", prelu},
    {"Elu", elu},
    {"Selu", selu},
    {"Celu", celu},
    {"Gelu", gelu},
    {"Swish", swish},
    {"Shrink", shrink},
    {"Clip", clip},
    {"HardSigmoid", hard_sigmoid},
    {"HardSwish", [](Call& call) { apply(call, formula("x * min(max(x / 6 + 0.5, 0), 1)")); }},
    {"Softsign", [](Call& call) { apply(call, formula("x / (1 + abs(x))")); }},
    {"Mish", [](Call& call) { apply(call, formula("x * tanh(softplus(x))")); }},
    {"Tan", [](Call& call) { apply(call, formula("sin(x) / cos(x)")); }},
    {"Cosh", [](Call& call) { apply(call, formula("(exp(x) + exp(-x)) / 2")); }},
    {"Sinh", [](Call& call) { apply(call, formula("tanh(x) * (exp(x) + exp(-x)) / 2")); }},
    {"ThresholdedRelu",
     [](Call& call) { apply(call, formula("where(less(", call.real("alpha", 1), ", x), x, 0)")); }},
    {"Neg", [](Call& call) { apply_or_fold(call, formula("-x"), [](double x) { return -x; }); }},
    {"Reciprocal",
     [](Call& call) { apply_or_fold(call, formula("1 / x"), [](double x) { return 1 / x; }); }},
    {"Sign",
     [](Call& call) {
       apply_or_fold(call, formula("step(x) - step(-x)"),
                     [](double x) { return x == 0 || std::isnan(x) ? x : std::copysign(1.0, x); });
     }},
    {"Abs", [](Call& call) { apply_or_fold(call, Activation::abs, std::fabs); }},
    {"Sqrt", [](Call& call) { apply_or_fold(call, Activation::sqrt, std::sqrt); }},
    {"Exp", [](Call& call) { apply_or_fold(call, Activation::exp, std::exp); }},
    {"Log", [](Call& call) { apply_or_fold(call, Activation::log, std::log); }},
    {"Floor", [](Call& call) { fold(call, std::floor); }},
    {"Ceil", [](Call& call) { fold(call, std::ceil); }},
    {"Round", [](Call& call) { fold(call, std::nearbyint); }},
    {"Not", [](Call& call) { test(call, formula("1 - x"), [](double x) { return x == 0; }); }},
    {"IsNaN",
     [](Call& call) { test(call, formula("less(x, x)"), [](double x) { return std::isnan(x); }); }},
};

}  // namespace

std::span<const Operator> activation_operators() { return kOperators; }

}  // namespace dagmill::onnx
