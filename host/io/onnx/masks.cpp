#include "host/io/onnx/masks.hpp"

#include <string>

#include "host/graph/shapes.hpp"

namespace dagmill::onnx {
namespace {

// Zeros and ones beside weights of the same size are a mask if both occur, which neither trained
// weights nor an untrained scale show, or if the pair is named as torch.nn.utils.prune names it.
bool masks_weights(Call& call, const Value& weights, const Value& mask) {
  const bool is_weights = weights.stored ? !call.translator().is_constant(weights)
                                         : weights.tensor.dependence() == Dependence::parameters;
  const std::int64_t size = volume(broadcast_shape(weights.shape(), mask.shape()));
  if (!is_weights || volume(mask.shape()) != size || volume(weights.shape()) != size) return false;
  const MaskValues values = mask_values(call.translator().source(), *mask.stored);
  const bool is_named = mask.stored->name.ends_with("_mask") && weights.stored != nullptr &&
                        weights.stored->name.ends_with("_orig");
  return values == MaskValues::zeros_and_ones ||
         (values == MaskValues::zeros_or_ones && (is_named || !is_real(mask.stored->type)));
}

// A node's argument is a product already. Returned as it is, it costs one edge, and the compiler
// applies the mask on the spot.
Tensor masked(Builder& builder, const Tensor& weights, const Tensor& mask, std::string_view name) {
  if (weights.is_placeholder() || mask.is_placeholder()) {
    return Tensor::placeholder(weights.shape(), Dependence::parameters);
  }
  if (weights.size() == 0) return weights;
  const Shape one_term = joined(weights.shape(), {1});
  const Ref first = builder.add_node(TensorNode{
      .kind = TensorNode::Kind::reduce,
      .shape = weights.shape(),
      .operands = {weights.reshape(one_term), mask.reshape(one_term),
                   Tensor(Shape(weights.shape().size(), 1), Ref::zero())},
      .function = static_cast<std::uint32_t>(builder.add_function(Function::of_arguments("a[0]"))),
      .name = std::string(name)});
  return {weights.shape(), first, Dependence::parameters};
}

}  // namespace

MaskValues mask_values(Source& source, const StoredTensor& stored) {
  const auto [entry, is_new] = source.mask_values.try_emplace(&stored, MaskValues::other);
  if (!is_new) return entry->second;
  constexpr double kBlocks = -1e4;  // Added to a score, it leaves nothing after a softmax.
  std::int64_t zeros = 0;
  std::int64_t ones = 0;
  std::int64_t blocks = 0;
  source.storage.scan(stored, [&](std::span<const double> piece) {
    for (const double number : piece) {
      zeros += number == 0 ? 1 : 0;
      ones += number == 1 ? 1 : 0;
      blocks += number <= kBlocks ? 1 : 0;
    }
  });
  if (zeros + ones == volume(stored.shape)) {
    entry->second = zeros > 0 && ones > 0 ? MaskValues::zeros_and_ones : MaskValues::zeros_or_ones;
  } else if (blocks > 0) {
    entry->second = MaskValues::additive;
  }
  return entry->second;
}

std::optional<Tensor> apply_mask(Call& call, std::size_t operand, std::size_t mask) {
  const Value& factor = call.value(mask);
  if (factor.stored == nullptr || factor.stored->indices) return std::nullopt;
  Translator& translator = call.translator();
  const std::string_view name = call.operation().inputs[mask];
  if (masks_weights(call, call.value(operand), factor)) {
    const Shape shape = broadcast_shape(call.value(operand).shape(), factor.shape());
    const Tensor weights = call.input(operand).reshape(shape);
    translator.source().is_pruned = true;
    return masked(call.net().builder(), weights, translator.mask(*factor.stored, name), name);
  }
  // A real tensor is a parameter in any case.
  const bool is_buffer = factor.stored->type == Type::boolean &&
                         translator.is_initializer(*factor.stored) &&
                         !has_made_up_name(factor.stored->name);
  if (!is_buffer || call.operation().type != "Mul" || call.is_constant(operand))
    return std::nullopt;
  return call.net().multiply(call.input(operand), translator.mask(*factor.stored, name));
}

}  // namespace dagmill::onnx
