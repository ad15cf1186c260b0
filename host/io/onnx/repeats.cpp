#include "host/io/onnx/repeats.hpp"

#include <algorithm>
#include <array>

#include "host/graph/message.hpp"

namespace dagmill::onnx {
namespace {

constexpr auto kBroadcasting = std::to_array<std::string_view>(
    {"Add", "Sub", "Mul", "Div", "Where", "And", "Or", "MatMul", "Attention"});

bool varies(const Value& value) { return value.tensor.dependence() == Dependence::inputs; }

// The axis, counted from the end, where `fixed` has the traced rows and `other` those at hand. So
// the two would not broadcast. It is 0 if there is none.
std::int64_t clashing_axis(const Translator& translator, std::int64_t traced, const Shape& fixed,
                           const Shape& other, std::int64_t first) {
  const std::int64_t rows = translator.rows();
  for (std::int64_t axis = first; axis <= std::min(std::ssize(fixed), std::ssize(other)); ++axis) {
    if (rows > 1 && rows != traced && fixed.end()[-axis] == traced && other.end()[-axis] == rows) {
      return axis;
    }
  }
  return 0;
}

void check_repeats(Translator& translator, const Tensor& whole, const Tensor& slice) {
  const std::vector<double>& constants = translator.net().builder().data().constants;
  const auto are_equal = [&](Ref a, Ref b) {
    return a == b || (a.kind() == Ref::Kind::constant && b.kind() == Ref::Kind::constant &&
                      constants[a.index()] == constants[b.index()]);
  };
  if (!std::ranges::equal(whole.refs(), slice.broadcast_to(whole.shape()).refs(), are_equal)) {
    refuse("an operand differs from one traced row to the next");
  }
}

}  // namespace

std::vector<std::pair<std::string_view, Value>> without_repeats(Translator& translator,
                                                                const Operation& operation) {
  Source& source = translator.source();
  if (source.traced_rows == 0 || std::ranges::count(kBroadcasting, operation.type) == 0) return {};
  // The last two axes of matrices do not broadcast.
  const std::int64_t first = operation.type == "MatMul" || operation.type == "Attention" ? 3 : 1;
  std::vector<std::pair<std::string_view, Value>> slices;
  for (std::size_t input = 0; input < operation.inputs.size(); ++input) {
    const Value* value = translator.find_if_defined(operation.inputs[input]);
    if (value == nullptr || value->items || varies(*value)) continue;
    if (operation.type == "Attention" && input != 3) continue;  // Only its mask broadcasts.

    // One row clashes with nothing, so what more rows have shown is kept for it.
    std::int64_t& axis = source.repeated_axes[&operation.inputs[input]];
    for (const std::string_view name : operation.inputs) {
      const Value* other = translator.find_if_defined(name);
      if (axis != 0 || other == nullptr || !varies(*other)) continue;
      axis = clashing_axis(translator, source.traced_rows, value->shape(), other->shape(), first);
    }
    if (axis == 0) continue;
    const Tensor whole = translator.tensor(*value);
    const Tensor slice = whole.slice(-axis, 0, 1);
    if (!whole.is_placeholder()) check_repeats(translator, whole, slice);
    slices.emplace_back(operation.inputs[input], Value{slice, value->type});
  }
  return slices;
}

}  // namespace dagmill::onnx
