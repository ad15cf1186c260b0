#include "host/codegen/trace.hpp"

#include <cmath>
#include <stdexcept>

namespace dagmill::codegen {
namespace symbolic {
namespace {

// A value of a routine or, until it meets one, a plain number.
struct Symbol {
  Routine* routine = nullptr;
  Value value = 0;
  double number = 0;
};

Value add_number(Routine& routine, double number) {
  routine.numbers.push_back(number);
  return routine.add({Opcode::number, static_cast<std::uint32_t>(routine.numbers.size() - 1)});
}

Symbol apply(Opcode opcode, std::initializer_list<Symbol> operands) {
  Routine* routine = nullptr;
  for (const Symbol& operand : operands) routine = routine != nullptr ? routine : operand.routine;
  if (routine == nullptr) throw std::logic_error("a formula computes on plain numbers alone");
  Instruction instruction{opcode};
  for (Value* next = instruction.operands.data(); const Symbol& operand : operands) {
    *next++ = operand.routine != nullptr ? operand.value : add_number(*routine, operand.number);
  }
  return {routine, routine->add(instruction)};
}

template <typename Real>
Real splat(double number) {
  return {.number = number};
}

Symbol operator+(Symbol a, Symbol b) { return apply(Opcode::add, {a, b}); }
Symbol operator-(Symbol a, Symbol b) { return apply(Opcode::subtract, {a, b}); }
Symbol operator*(Symbol a, Symbol b) { return apply(Opcode::multiply, {a, b}); }
Symbol operator/(Symbol a, Symbol b) { return apply(Opcode::divide, {a, b}); }

#define DAGMILL_PRIMITIVE(name)                   \
  template <typename... Rest>                     \
  Symbol name(Symbol first, Rest... rest) {       \
    return apply(Opcode::name, {first, rest...}); \
  }
DAGMILL_PRIMITIVE(mul_add)
DAGMILL_PRIMITIVE(abs)
DAGMILL_PRIMITIVE(sqrt)
DAGMILL_PRIMITIVE(less)
DAGMILL_PRIMITIVE(equal)
DAGMILL_PRIMITIVE(is_nan)
DAGMILL_PRIMITIVE(select)
DAGMILL_PRIMITIVE(pow)
DAGMILL_MATHS_FUNCTIONS(DAGMILL_PRIMITIVE)
#undef DAGMILL_PRIMITIVE

Symbol clamp(Symbol x, Symbol low, Symbol high) {
  if (low.number != -INFINITY) x = apply(Opcode::at_least, {x, low});
  return high.number != INFINITY ? apply(Opcode::at_most, {x, high}) : x;
}

#define DAGMILL_OP
#include "kernels/formulas.inc"
#undef DAGMILL_OP

}  // namespace
}  // namespace symbolic

using symbolic::Symbol;

Value Tracer::weight(std::uint32_t index) {
  const Ref ref = program_.weight_refs[index];
  if (ref.kind() != Ref::Kind::constant) return routine_.add({Opcode::weight, index});
  return symbolic::add_number(routine_, program_.constants[ref.index()]);
}

Value Tracer::add_edge(const Group& group, std::uint32_t n, std::uint32_t edge, Value source,
                       Value sum) {
  return routine_.add({.opcode = Opcode::mul_add,
                       .operands = {source, weight(program_.weight_index(group, n, edge)), sum}});
}

Value Tracer::combine(const Group& group, const std::function<Value(std::uint32_t)>& read) {
  const auto load = [&](std::uint32_t edge, Symbol(&into)[1]) {
    into[0] = {&routine_, read(program_.sources_of(group)[edge])};
  };
  const auto factor = [&](std::uint32_t edge) {
    return Symbol{&routine_, weight(program_.weight_index(group, 0, edge))};
  };
  const Op op = program_.kinds[group.kind].op;
  const Symbol first = op == Op::dot ? Symbol{&routine_, bias(group.first_node)} : Symbol{};
  Symbol result[1];
#define DAGMILL_BRANCH(name) \
  if (op == Op::name) symbolic::combine<Op::name>(group.fan_in, first, load, factor, result);
  DAGMILL_OPS_BESIDE_SUM(DAGMILL_BRANCH)
#undef DAGMILL_BRANCH
  return result[0].value;
}

Value Tracer::finish(const Group& group, std::uint32_t n, Value result) {
  const Kind& kind = program_.kinds[group.kind];
  const auto field = [&](NodeField name) {
    return Symbol{&routine_, weight(program_.field_index(name, group.first_node + n))};
  };
  Symbol x{&routine_, result};
  if (kind.affine) {
    const Symbol scale = field(NodeField::scale);
    const Symbol shift = field(NodeField::shift);
    x = symbolic::affine(x, scale, shift, field(NodeField::gain));
  }
  const auto [low, high] = program_.bounds(group.kind);
  x = symbolic::clamp(x, {.number = low}, {.number = high});
#define DAGMILL_BRANCH(name) \
  if (kind.activation == Activation::name) x = symbolic::activate<Activation::name>(x);
  DAGMILL_ACTIVATIONS(DAGMILL_BRANCH)
#undef DAGMILL_BRANCH
  return x.value;
}

}  // namespace dagmill::codegen
