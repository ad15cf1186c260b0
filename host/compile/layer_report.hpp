#pragma once

#include <vector>

#include "dagmill/evaluator.hpp"
#include "host/compile/executable.hpp"

namespace dagmill {

/// What `Evaluator::layers` returns, for an executable that is bound to the model's checkpoint.
std::vector<LayerSummary> report_layers(const Model& model, const Executable& executable,
                                        const Weights& weights, const Options& options);

}  // namespace dagmill
