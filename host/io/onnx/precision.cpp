#include "host/io/onnx/precision.hpp"

#include <cmath>
#include <iomanip>

#include "host/graph/shapes.hpp"

namespace dagmill::onnx {
namespace {

// Up to here, float32 has every integer.
constexpr double kFloat32Integers = 0x1p24;

double largest_size(std::span<const double> numbers) {
  double largest = 0;
  for (const double number : numbers) largest = std::max(largest, std::abs(number));
  return largest;
}

// How large an integer may be in a float32 model.
double bound(Call& call, std::size_t input) {
  if (call.is_constant(input)) return largest_size(call.numbers(input));
  const std::int64_t choices = call.value(input).choices;
  return choices > 0 ? static_cast<double>(choices - 1) : kFloat32Integers;
}

}  // namespace

// Constants that only make other constants are computed at import, in float64, and ask for nothing.
void note_precision(Call& call) {
  Translator& translator = call.translator();
  bool makes_nodes = false;
  for (const std::string_view name : call.operation().outputs) {
    const Value* output = translator.find_if_defined(name);
    if (output == nullptr || output->stored || output->items || translator.is_constant(*output))
      continue;
    makes_nodes = true;
    note_precision(translator, *output);
  }
  for (std::size_t i = 0; makes_nodes && i < call.input_count(); ++i) {
    if (call.has(i) && !call.is_setting(i) && is_long_integer(call.value(i).type)) {
      note_precision(translator, call.value(i));
    }
  }
}

// A large integer that float32 does hold still widens, since its neighbours would be rounded.
void note_precision(Translator& translator, const Value& value) {
  Source& source = translator.source();
  if (value.type == Type::float64) source.needs_float64 = true;
  if (!is_long_integer(value.type) || !translator.is_constant(value)) return;
  const std::vector<double> integers = translator.numbers(value);
  require_exact(source, integers);
  if (largest_size(integers) >= kFloat32Integers) source.needs_float64 = true;
}

void note_precision(Call& call, std::string_view type_attribute) {
  if (static_cast<Type>(call.integer(type_attribute, 0)) == Type::float64) {
    call.translator().source().needs_float64 = true;
  }
}

void note_products(Call& call) {
  if (!is_long_integer(call.value(0).type)) return;
  const std::size_t other = call.has(1) && !call.is_setting(1) ? 1 : 0;
  if (bound(call, 0) * bound(call, other) > kFloat32Integers) {
    call.translator().source().needs_float64 = true;
  }
}

void require_exact(Source& source, std::span<const double> integers) {
  for (const double integer : integers) {
    if (!source.storage.rounded_integers().contains(integer)) continue;
    refuse(std::fixed, std::setprecision(0), "an integer near ", integer,
           " would be rounded: past 2^53, even float64 does not hold every integer");
  }
}

}  // namespace dagmill::onnx
