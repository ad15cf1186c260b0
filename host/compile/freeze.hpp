#pragma once

#include <vector>

#include "host/compile/lower.hpp"
#include "host/compile/specialize.hpp"

namespace dagmill {

/// Turns what training cannot change into constants of the graph of rows, so that `specialize` may
/// rely on it and `differentiate` passes it by. That includes a uniform that a fixed zero masks.
///
/// `trainable` has an entry for each element of θ. With `keep_zeros`, those of weights that are
/// exactly zero are cleared, and of the zeros that such a weight is computed from.
void freeze(LoweredModel& model, const UniformValues<>& values, bool keep_zeros,
            std::vector<bool>& trainable);

}  // namespace dagmill
