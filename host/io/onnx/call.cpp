#include "host/io/onnx/call.hpp"

#include <cmath>
#include <utility>

#include "host/layers/shapes.hpp"

namespace dagmill::onnx {
namespace {

double rounded(double number, Type type) {
  if (type == Type::float32) return static_cast<float>(number);
  if (type == Type::boolean) return number != 0 ? 1 : 0;
  return is_real(type) ? number : std::trunc(number) + 0.0;  // An integer has no -0.
}

}  // namespace

std::int64_t to_integer(double number) {
  constexpr double kLargest = 0x1p56;
  if (std::isnan(number)) refuse("NaN stands where an integer is needed");
  return static_cast<std::int64_t>(std::clamp(number, -kLargest, kLargest));
}

std::int64_t from_start(std::int64_t index, std::int64_t extent) {
  if (index < -extent || index >= extent) {
    refuse("index ", index, " is outside an axis of ", extent, " elements");
  }
  return index < 0 ? index + extent : index;
}

bool Call::has(std::size_t input) const {
  return input < input_count() && !operation_.inputs[input].empty();
}

const Value& Call::value(std::size_t input) const {
  if (!has(input)) refuse("input ", input, " is missing");
  return translator_.find(operation_.inputs[input]);
}

std::optional<Tensor> Call::optional_input(std::size_t input) {
  return has(input) ? std::optional(this->input(input)) : std::nullopt;
}

std::vector<Tensor> Call::inputs() {
  std::vector<Tensor> tensors = {input(0)};
  for (std::size_t i = 1; i < input_count(); ++i) tensors.push_back(input(i));
  return tensors;
}

Tensor Call::fixed_input(std::size_t input) {
  translator_.source().fixed.insert(value(input).stored);
  return this->input(input);
}

bool Call::is_literal(std::size_t input) const {
  const Value& operand = value(input);
  return is_constant(input) ? volume(operand.shape()) == 1
                            : operand.stored != nullptr && looks_literal(*operand.stored);
}

double Call::number(std::size_t input) {
  const std::vector<double> all = numbers(input);
  if (all.size() != 1) refuse("input ", input, " must be one number, not ", all.size());
  return all[0];
}

Shape Call::integers(std::size_t input) {
  Shape result;
  for (const double number : numbers(input)) result.push_back(to_integer(number));
  return result;
}

std::int64_t Call::integer(std::size_t input) { return to_integer(number(input)); }

const Attribute* Call::attribute(std::string_view name) const {
  const auto entry = operation_.attributes.find(name);
  return entry == operation_.attributes.end() ? nullptr : &entry->second;
}

std::int64_t Call::integer(std::string_view name, std::optional<std::int64_t> fallback) const {
  const Shape all = integers(name, {});
  if (all.empty() && !fallback) refuse("the attribute '", name, "' is missing");
  return all.empty() ? *fallback : all[0];
}

double Call::real(std::string_view name, float fallback) const {
  return reals(name).empty() ? fallback : reals(name)[0];
}

std::string_view Call::text(std::string_view name, std::string_view fallback) const {
  const Attribute* found = attribute(name);
  return found == nullptr || found->texts.empty() ? fallback : found->texts[0];
}

Shape Call::integers(std::string_view name, const Shape& fallback) const {
  const Attribute* found = attribute(name);
  if (found == nullptr || found->integers.empty()) return fallback;
  Shape result = found->integers;
  for (std::int64_t& integer : result) integer = to_integer(static_cast<double>(integer));
  return result;
}

const std::vector<double>& Call::reals(std::string_view name) const {
  static const std::vector<double> kNone;
  return attribute(name) == nullptr ? kNone : attribute(name)->reals;
}

std::optional<Shape> Call::list(std::string_view name, std::size_t input) {
  if (attribute(name) != nullptr) return integers(name, {});
  return has(input) ? std::optional(integers(input)) : std::nullopt;
}

bool Call::wants(std::size_t output) const {
  return output < operation_.outputs.size() && !operation_.outputs[output].empty();
}

void Call::set(std::size_t output, Value value) {
  if (wants(output)) translator_.define(operation_.outputs[output], std::move(value));
}

void Call::set_constants(Shape shape, std::vector<double> numbers, Type type) {
  for (double& number : numbers) number = rounded(number, type);
  set(0, {net().constant(std::move(shape), numbers), type});
}

bool Call::can_fold() const {
  bool has_constant = false;
  for (std::size_t i = 0; i < input_count(); ++i) {
    if (!is_constant(i) && !is_literal(i)) return false;
    has_constant = has_constant || is_constant(i);
  }
  return has_constant;
}

void Call::fold(Type type, const Fold& element) {
  Shape shape = value(0).shape();
  for (std::size_t i = 1; i < input_count(); ++i) shape = broadcast_shape(shape, value(i).shape());
  std::vector<std::vector<double>> operands;
  for (std::size_t i = 0; i < input_count(); ++i) {
    if (!is_constant(i) && !value(i).stored) refuse("it is supported only for constants");
    const Tensor constants = net().constant(value(i).shape(), numbers(i));
    operands.push_back(translator_.numbers({constants.broadcast_to(shape)}));
  }
  std::vector<double> results(operands[0].size());
  std::vector<double> elements(operands.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    for (std::size_t k = 0; k < operands.size(); ++k) elements[k] = operands[k][i];
    results[i] = element(elements);
  }
  set_constants(shape, std::move(results), type);
}

}  // namespace dagmill::onnx
