#pragma once

// Tables with a row for each layer. Of very many, they show the costliest and sum up the rest.

#include <span>
#include <string>
#include <vector>

#include "dagmill/evaluator.hpp"

namespace dagmill::cli {

/// With a note on each way to run that it names.
std::string layer_table(std::span<const LayerSummary> layers);

/// `seconds` has the time of each stage, for each of `batches`.
std::string profile_table(std::span<const LayerSummary> layers,
                          const std::vector<std::string>& batches,
                          const std::vector<std::vector<double>>& seconds);

}  // namespace dagmill::cli
