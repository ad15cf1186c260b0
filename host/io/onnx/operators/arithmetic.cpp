// Functions of the broadcast elements of several tensors, and conversions.

#include <cmath>
#include <utility>

#include "host/graph/shapes.hpp"
#include "host/io/onnx/masks.hpp"
#include "host/io/onnx/operators.hpp"
#include "host/io/onnx/precision.hpp"
#include "host/io/onnx/row_step.hpp"
#include "host/layers/formula.hpp"

namespace dagmill::onnx {
namespace {

using Elements = std::span<const double>;

// Folds if it can, and otherwise builds nodes from the inputs.
template <typename Build>
void combine(Call& call, const Call::Fold& element, Build build) {
  call.require_inputs(2);
  if (call.can_fold()) return call.fold(call.value(0).type, element);
  const std::vector<Tensor> operands = call.inputs();
  call.set(0, {build(call.net(), operands), call.value(0).type});
}

void compute(Call& call, const char* expression, const Call::Fold& element) {
  combine(call, element, [&](TensorBuilder& net, std::span<const Tensor> operands) {
    return net.map(Function::of_arguments(expression), operands);
  });
}

void multiply(Call& call) {
  const StoredTensor* first = call.value(0).stored;
  const std::size_t likelier = first != nullptr && first->name.ends_with("mask") ? 0 : 1;
  for (const std::size_t side : {likelier, 1 - likelier}) {
    if (const std::optional<Tensor> product = apply_mask(call, 1 - side, side)) {
      return call.set(*product);
    }
  }
  if (!call.can_fold()) note_products(call);
  combine(
      call, [](Elements a) { return a[0] * a[1]; },
      [](TensorBuilder& net, const auto& x) { return net.multiply(x[0], x[1]); });
}

void add(Call& call) {
  combine(
      call, [](Elements a) { return a[0] + a[1]; },
      [](TensorBuilder& net, const auto& x) { return net.add(x[0], x[1]); });
}

void subtract(Call& call) {
  combine(
      call, [](Elements a) { return a[0] - a[1]; },
      [](TensorBuilder& net, const auto& x) { return net.subtract(x[0], x[1]); });
}

void divide(Call& call) {
  if (!is_real(call.value(0).type) && !call.can_fold()) {
    refuse("integers can be divided only if they are constants");
  }
  compute(call, "a[0] / a[1]", [](Elements a) { return a[0] / a[1]; });
}

void modulo(Call& call) {
  call.require_inputs(2);
  const bool has_dividends_sign = call.flag("fmod");
  call.fold(call.value(0).type, [=](Elements a) {
    const double rest = std::fmod(a[0], a[1]);
    return has_dividends_sign || rest == 0 || (rest < 0) == (a[1] < 0) ? rest : rest + a[1];
  });
}

// `x`, with the axes of extent 1 that broadcasting against a literal adds.
Tensor beside_literal(Call& call) {
  return call.input(0).broadcast_to(broadcast_shape(call.value(0).shape(), call.value(1).shape()));
}

// Unlike dagmill's own, C's pow gives 1 for NaN to the power 0, and for 1 to the power NaN.
constexpr const char* kPower =
    "where(isnan(a[0]), where(a[1], a[0], 1), "
    "where(isnan(a[1]), where(a[0] - 1, a[1], 1), pow(a[0], a[1])))";

void power(Call& call) {
  if (!is_real(call.value(0).type) && !call.can_fold()) {
    refuse("an integer can be raised to a power only if both are constants");
  }
  if (call.can_fold() || !call.is_literal(1) || std::isnan(call.number(1))) {
    return compute(call, kPower, [](Elements a) { return std::pow(a[0], a[1]); });
  }
  const double exponent = call.number(1);
  Function function = formula("pow(x, ", exponent, ")");
  if (exponent == 0) function = formula("1");
  if (exponent == 2) function = Activation::square;
  if (exponent == 3) function = formula("x * x * x");
  if (exponent == 0.5) function = Activation::sqrt;
  call.set(call.net().map(function, beside_literal(call)));
}

template <Reduce kReduce>
void across_inputs(Call& call) {
  if (call.input_count() == 1) return call.set(0, call.value(0));
  if (call.can_fold()) {
    return call.fold(call.value(0).type, [](Elements a) {
      constexpr bool kIsMean = kReduce == Reduce::mean;
      double result = a[0];
      for (const double term : a.subspan(1)) {
        result = fold_pair(kIsMean ? Reduce::sum : kReduce, result, term);
      }
      return kIsMean ? result / static_cast<double>(a.size()) : result;
    });
  }
  const bool is_clamp = (kReduce == Reduce::max || kReduce == Reduce::min) &&
                        call.input_count() == 2 && call.is_literal(1);
  call.set(is_clamp ? call.net().map(formula(to_string(kReduce), "(x, ", call.number(1), ")"),
                                     beside_literal(call))
                    : call.net().map(kReduce, call.inputs()));
}

Type cast_target(const Call& call) {
  return call.operation().type == "Cast" ? static_cast<Type>(call.integer("to"))
                                         : call.value(1).type;
}

// A network computes in one precision, so a cast between real types makes no node.
void cast(Call& call) {
  const Type type = cast_target(call);
  call.ignore({"saturate", "round_mode"});  // They are for floats of 8 bits.
  Value value = call.value(0);
  const bool is_number = is_real(type) || (type >= Type::uint8 && type <= Type::uint64);
  if (type != value.type && (!is_number || type == Type::string)) {
    refuse("data type ", static_cast<int>(type), " is not supported");
  }
  const bool is_exact = type == value.type || (is_real(type) && value.stored != nullptr);
  if (!is_exact && (call.is_constant(0) || value.stored != nullptr)) {
    return call.set_constants(value.shape(), call.numbers(0), type);
  }
  if (!is_exact && type == Type::boolean) {
    value = {call.net().map(formula("where(isnan(x), 1, 1 - equal(x, 0))"), call.input(0))};
  } else if (is_real(value.type) && !is_real(type)) {
    refuse("only a constant can be rounded to an integer");
  }
  if (value.type == Type::boolean && !is_exact) value.choices = 2;
  value.type = type;
  call.set(0, value);
}

void follow_cast(RowStep& step) {
  Call& call = step.call();
  const Type from = call.value(0).type;
  const Type to = cast_target(call);
  step.read_only(1);
  if (to == Type::boolean) return rows::sign(step);
  if (is_real(from) && !is_real(to)) return rows::round(step);
  if (is_long_integer(to) || is_real(to)) rows::linear(step);
}

void follow_product(RowStep& step) {
  step.allow_if(
      [](std::span<const Count> a) { return std::ranges::count_if(a, &Count::varies) < 2; });
}

// Shape arithmetic divides N * heads by heads, or by N.
void follow_quotient(RowStep& step) {
  const bool is_rounded =
      !is_real(step.call().value(0).type) || step.call().operation().type == "Mod";
  step.allow_if([&](std::span<const Count> a) {
    if (a.size() != 2) return false;
    const auto divides = [&](double change) { return std::fmod(change, a[1].first) == 0; };
    if (!a[1].varies() && !is_rounded) return true;
    if (!a[1].varies() && divides(a[0].per_size) && divides(a[0].per_row)) {
      return step.keeps_order(a[0], {});
    }
    return step.keeps_order({}, a[1]) && step.keeps_order(a[0], {}) &&
           step.is_steady(a[0], a[1], [&](double dividend, double divisor) {
             return is_rounded ? std::trunc(dividend / divisor) : dividend / divisor;
           });
  });
}

constexpr Operator kOperators[] = {
    {"Add", add, rows::linear},
    {"Sub", subtract, rows::linear},
    {"Mul", multiply, follow_product},
    {"Div", divide, follow_quotient},
    {"Mod", modulo, follow_quotient},
    {"Pow", power, rows::by_shapes},
    {"Min", across_inputs<Reduce::min>, rows::extreme},
    {"Max", across_inputs<Reduce::max>, rows::extreme},
    {"Sum", across_inputs<Reduce::sum>, rows::linear},
    {"Mean", across_inputs<Reduce::mean>, rows::by_shapes},
    {"Cast", cast, follow_cast},
    {"CastLike", cast, follow_cast},
};

}  // namespace

std::span<const Operator> arithmetic_operators() { return kOperators; }

}  // namespace dagmill::onnx
