#include "host/io/onnx/roles.hpp"

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <string>

#include "host/graph/shapes.hpp"
#include "host/io/onnx/masks.hpp"

namespace dagmill::onnx {
namespace {

bool has_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return text.find(part) != std::string_view::npos; });
}

// The name within its module.
std::string_view own_name(const StoredTensor& stored) {
  return stored.name.substr(stored.name.rfind('.') + 1);
}

// As are `mean`, `obs_std` and `pixel_var`, but not `log_std`.
bool is_called_a_statistic(const StoredTensor* stored) {
  std::string words = " ";
  for (const unsigned char letter : own_name(*stored)) {
    words += std::isalpha(letter) != 0 ? static_cast<char>(std::tolower(letter)) : ' ';
  }
  words += ' ';
  return has_any(words, {" mean ", " std ", " stdev ", " stddev ", " var ", " variance "}) &&
         !has_any(words, {" log ", " weight ", " bias "});
}

// A learned gate may be called a mask too, and may start as all ones.
bool is_mask(Source& source, const StoredTensor& stored) {
  if (!stored.name.ends_with("mask")) return false;
  const MaskValues values = mask_values(source, stored);
  if (values != MaskValues::zeros_or_ones) return values != MaskValues::other;
  return own_name(stored) == "mask" || has_any(own_name(stored), {"weight_", "bias_", "attn_"});
}

bool varies(const Value& value) {
  return value.stored == nullptr && value.tensor.dependence() == Dependence::inputs;
}

}  // namespace

bool has_made_up_name(std::string_view name) {
  return name.empty() || name.starts_with("val_") || name.starts_with('_') ||
         has_any(name, {"__", ":", "/"});
}

bool looks_literal(const StoredTensor& stored) {
  if (stored.name.starts_with("val_")) return volume(stored.full_shape()) == 1;
  return stored.full_shape().empty() &&
         has_any(stored.name, {"scalar_tensor", "_default", "_cast", "const", "__", ":", "/"});
}

bool is_fixed(Source& source, const StoredTensor& stored) {
  if (source.fixed.contains(&stored)) return true;
  if (stored.was_trained) return !*stored.was_trained;
  // scikit-learn's converter gives names to the numbers in its formulas.
  const bool is_in_formula = stored.shape.empty() || stored.name.starts_with("unity");
  return looks_literal(stored) || stored.name.ends_with("running_mean") ||
         stored.name.ends_with("running_var") || is_mask(source, stored) ||
         (is_in_formula && source.is_from_scikit_learn);
}

RoleFinder::Flow RoleFinder::flow_of(Call& call, std::size_t input) const {
  const Value& value = call.value(input);
  if (value.stored != nullptr && !call.is_constant(input) && !looks_literal(*value.stored)) {
    return {.tensors = {value.stored}};
  }
  const auto entry = flows_.find(call.operation().inputs[input]);
  return entry == flows_.end() ? Flow{} : entry->second;
}

// For an operation that shifts or scales each element of input `data`.
RoleFinder::Flow RoleFinder::note_scaling(Call& call, std::size_t data) const {
  const Flow before = flow_of(call, data);
  const Flow operand = flow_of(call, 1 - data);
  const std::string_view type = call.operation().type;
  Source& source = call.translator().source();
  const auto fix = [&](const StoredTensor* stored) {
    // Statistics of the inputs are often declared as parameters without a gradient.
    if (stored->was_trained != true || (before.is_raw && is_called_a_statistic(stored))) {
      source.fixed.insert(stored);
    }
  };

  const bool standardizes =
      !before.tensors.empty() && ((type == "Div" && data == 0) || (type == "Mul" && before.is_raw));
  if (standardizes) std::ranges::for_each(before.tensors, fix);
  bool is_all_fixed = true;
  for (const StoredTensor* stored : operand.tensors) {
    const bool is_vote_share = source.is_from_scikit_learn && volume(stored->shape) == 1;
    const bool is_fixed_factor = type == "Mul" && (is_vote_share || mask_values(source, *stored) ==
                                                                        MaskValues::zeros_and_ones);
    if (standardizes || is_fixed_factor || is_called_a_statistic(stored)) fix(stored);
    is_all_fixed = is_all_fixed && source.fixed.contains(stored);
  }
  const bool is_raw = before.is_raw && (before.tensors.empty() || standardizes);
  if (type == "Sub" && data == 0 &&
      (is_raw || std::ranges::any_of(operand.tensors, is_called_a_statistic)))
    return {operand.tensors, is_raw};
  return {.is_raw = is_raw && is_all_fixed};
}

void RoleFinder::note(Call& call) {
  const Operation& operation = call.operation();
  const std::string_view type = operation.type;
  const bool is_arithmetic = type == "Add" || type == "Sub" || type == "Mul" || type == "Div";
  for (std::size_t data = 0; is_arithmetic && data < 2 && call.wants(0); ++data) {
    const Shape& shape = call.value(data).shape();
    if (varies(call.value(data)) && !varies(call.value(1 - data)) &&
        volume(broadcast_shape(shape, call.value(1 - data).shape())) == volume(shape)) {
      flows_[operation.outputs[0]] = note_scaling(call, data);
      return;
    }
  }

  constexpr std::size_t kMostTensors = 4;
  Flow flow;
  bool has_data = false;
  for (std::size_t i = 0; i < call.input_count(); ++i) {
    if (!call.has(i)) continue;
    const Flow given = flow_of(call, i);
    has_data = has_data || varies(call.value(i));
    flow.is_raw = flow.is_raw && given.is_raw && given.tensors.empty();
    flow.tensors.insert(flow.tensors.end(), given.tensors.begin(), given.tensors.end());
  }
  flow.tensors.resize(has_data ? 0 : std::min(flow.tensors.size(), kMostTensors));
  for (const std::string_view output : operation.outputs) flows_[output] = flow;
}

}  // namespace dagmill::onnx
