#include "host/io/onnx/call.hpp"

#include <cmath>
#include <utility>

#include "host/graph/shapes.hpp"
#include "host/io/onnx/operators.hpp"
#include "host/io/onnx/precision.hpp"

namespace dagmill::onnx {
namespace {

template <typename Integer>
double wrapped(double integer) {
  // A double no longer has the bits that would be left, or is no number.
  if (!(std::abs(integer) < 0x1p63)) return integer;
  return static_cast<Integer>(static_cast<std::int64_t>(integer));
}

double rounded(double number, Type type) {
  // clang-format off
  switch (type) {
    case Type::float32: return static_cast<float>(number);
    case Type::boolean: return number != 0 ? 1 : 0;
    case Type::int8:    return wrapped<std::int8_t>(number);
    case Type::int16:   return wrapped<std::int16_t>(number);
    case Type::int32:   return wrapped<std::int32_t>(number);
    case Type::uint8:   return wrapped<std::uint8_t>(number);
    case Type::uint16:  return wrapped<std::uint16_t>(number);
    case Type::uint32:  return wrapped<std::uint32_t>(number);
    default:            return is_real(type) ? number : std::trunc(number) + 0.0;  // Never -0.
  }
  // clang-format on
}

template <typename Item>
Item only(std::string_view name, const std::vector<Item>& items, Item fallback) {
  if (items.size() > 1) refuse("the attribute '", name, "' must be one value, not a list");
  return items.empty() ? fallback : items[0];
}

}  // namespace

std::int64_t to_integer(double number) {
  constexpr double kLargest = 0x1p56;
  if (std::isnan(number)) refuse("NaN stands where an integer is needed");
  return static_cast<std::int64_t>(std::clamp(number, -kLargest, kLargest));
}

double fold_pair(Reduce reduce, double first, double second) {
  if (reduce == Reduce::product) return first * second;
  if (reduce == Reduce::sum || std::isnan(second)) return first + second;
  return reduce == Reduce::max ? std::max(first, second) : std::min(first, second);
}

std::int64_t from_start(std::int64_t index, std::int64_t extent) {
  if (index < -extent || index >= extent) {
    refuse("index ", index, " is outside an axis of ", extent, " elements");
  }
  return index < 0 ? index + extent : index;
}

Call::Call(Translator& translator, const Operation& operation)
    : translator_(translator),
      operation_(operation),
      opset_(opset_of(translator.source().file, operation)),
      uses_(operation.inputs.size()) {}

void Call::require_inputs(std::size_t count) const {
  if (input_count() != count) refuse("it has ", input_count(), " inputs, not ", count);
}

bool Call::has(std::size_t input) const {
  return input < input_count() && !operation_.inputs[input].empty();
}

const Value& Call::value(std::size_t input) const {
  if (!has(input)) refuse("input ", input, " is missing");
  ignore(input);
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

std::vector<double> Call::numbers(std::size_t input, const Shape& shape) {
  if (value(input).shape() == shape) return numbers(input);
  const Tensor constants = net().constant(value(input).shape(), numbers(input));
  return translator_.numbers({constants.broadcast_to(shape)});
}

double Call::number(std::size_t input) {
  const std::vector<double> all = numbers(input);
  if (all.size() != 1) refuse("input ", input, " must be one number, not ", all.size());
  return all[0];
}

Shape Call::integers(std::size_t input) {
  Shape result;
  for (const double number : numbers(input)) result.push_back(to_integer(number));
  uses_[input] = Use::setting;
  return result;
}

std::int64_t Call::integer(std::size_t input) {
  const std::int64_t result = to_integer(number(input));
  uses_[input] = Use::setting;
  return result;
}

const Attribute* Call::attribute(std::string_view name) const {
  const auto entry = operation_.attributes.find(name);
  if (entry == operation_.attributes.end()) return nullptr;
  if (std::ranges::count(read_attributes_, &entry->second) == 0) {
    read_attributes_.push_back(&entry->second);
  }
  return &entry->second;
}

template <typename Item>
const std::vector<Item>& Call::items(std::string_view name, std::vector<Item> Attribute::* list,
                                     const char* kind) const {
  static const std::vector<Item> kNone;
  const Attribute* found = attribute(name);
  if (found == nullptr) return kNone;
  const std::size_t count = found->reals.size() + found->integers.size() + found->texts.size();
  if ((found->*list).size() != count || found->tensor || found->graph) {
    refuse("the attribute '", name, "' must be of type ", kind);
  }
  return found->*list;
}

std::int64_t Call::integer(std::string_view name, std::optional<std::int64_t> fallback) const {
  const Shape all = integers(name, {});
  if (all.empty() && !fallback) refuse("the attribute '", name, "' is missing");
  return only(name, all, fallback.value_or(0));
}

double Call::real(std::string_view name, float fallback) const {
  return only<double>(name, reals(name), fallback);
}

std::string_view Call::text(std::string_view name, std::string_view fallback) const {
  return only(name, texts(name), fallback);
}

std::string_view Call::choice(std::string_view name,
                              std::initializer_list<std::string_view> choices) const {
  const std::string_view given = text(name, *choices.begin());
  if (std::ranges::count(choices, given) > 0) return given;
  std::string known;
  for (const std::string_view choice : choices) known += concat(known.empty() ? "" : ", ", choice);
  refuse("the ", name, " '", given, "' is not supported; it can be ", known);
}

Shape Call::integers(std::string_view name, const Shape& fallback) const {
  Shape result = items(name, &Attribute::integers, "int");
  for (std::int64_t& integer : result) integer = to_integer(static_cast<double>(integer));
  return result.empty() ? fallback : result;
}

std::vector<double> Call::integer_data(std::string_view name) {
  std::vector<double> numbers;
  for (const std::int64_t integer : items(name, &Attribute::integers, "int")) {
    numbers.push_back(translator_.source().storage.rounded_integers().convert(integer));
  }
  return numbers;
}

const std::vector<std::string_view>& Call::texts(std::string_view name) const {
  return items(name, &Attribute::texts, "string");
}

const std::vector<double>& Call::reals(std::string_view name) const {
  return items(name, &Attribute::reals, "float");
}

std::optional<Shape> Call::list(std::string_view name, std::size_t input) {
  if (attribute(name) != nullptr) return integers(name, {});
  return has(input) ? std::optional(integers(input)) : std::nullopt;
}

void Call::ignore(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) static_cast<void>(attribute(name));
}

void Call::ignore(std::size_t input) const {
  if (has(input)) uses_[input] = std::max(uses_[input], Use::operand);
}

void Call::check_all_read() const {
  for (const auto& [name, attribute] : operation_.attributes) {
    if (std::ranges::count(read_attributes_, &attribute) > 0) continue;
    refuse("the attribute '", name, "' is unknown, and the result might depend on it");
  }
  for (std::size_t i = 0; i < input_count(); ++i) {
    if (has(i) && uses_[i] == Use::none) {
      refuse("it has no use for input ", i, ", '", operation_.inputs[i], "'");
    }
  }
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
    operands.push_back(numbers(i, shape));
    if (is_long_integer(value(i).type)) require_exact(translator_.source(), operands.back());
  }
  std::vector<double> results(operands[0].size());
  std::vector<double> elements(operands.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    for (std::size_t k = 0; k < operands.size(); ++k) elements[k] = operands[k][i];
    results[i] = element(elements);
    if (!is_real(type)) translator_.source().storage.rounded_integers().add_result(results[i]);
  }
  set_constants(shape, std::move(results), type);
}

}  // namespace dagmill::onnx
