#pragma once

#include <optional>
#include <span>
#include <vector>

#include "dagmill/builder.hpp"
#include "dagmill/tensor.hpp"

// Finds a classifier's label among the outputs, and the logits behind it.

namespace dagmill::onnx {

/// The results of an ArgMax or ArgMin, or of looking those up in a table.
struct Choice {
  Tensor results;
  Tensor operands;  ///< For each result, its scores or else its index.
  std::optional<Reduce> extreme{};
  std::vector<double> table{};  ///< Empty if it is not constant.
};

/// What a row's label is chosen from. Both lists are empty if there is not one such choice.
struct Classes {
  std::vector<double> labels;
  std::vector<Ref> scores;
  bool is_least_chosen = false;
};

/// Nothing if no output is the result of a choice.
std::optional<Classes> find_classes(const Architecture::Data& graph,
                                    std::span<const Choice> choices, std::span<const Ref> outputs);

/// Gives a builder its classes, and logits whose softmax is the classifier's own probabilities.
void add_logits(Builder& builder, const Classes& classes, std::span<const double> theta);

}  // namespace dagmill::onnx
