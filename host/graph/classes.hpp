#pragma once

#include <vector>

#include "dagmill/architecture.hpp"

// What cross-entropy and accuracy see of an architecture: its logits, or else its outputs.

namespace dagmill {

/// The label of each class: 0, 1, ... for the outputs of an architecture without `classes`.
/// Throws InputError if there are not two classes, or `precision` would round a label.
std::vector<double> class_labels(const Architecture& architecture, Precision precision);

/// An architecture with the same inputs and parameters, whose outputs are the logits.
Architecture with_logits_as_outputs(const Architecture& architecture);

/// Throws the InputError for a target that is none of the labels.
[[noreturn]] void refuse_label(std::size_t row, double target, std::span<const double> labels);

}  // namespace dagmill
