#pragma once

#include <cstddef>
#include <optional>

#include "dagmill/matrix.hpp"
#include "dagmill/model.hpp"

namespace dagmill::io {

/// The network in the table of a WANN `.out` file. Its one parameter, `weight`, is a scalar if it
/// is shared, and otherwise has an element for each edge.
Model from_wann(MatrixView<const double> table, std::size_t inputs, std::size_t outputs,
                std::optional<double> shared_weight);

}  // namespace dagmill::io
