#pragma once

#include <vector>

#include "host/compile/lower.hpp"
#include "host/compile/specialize.hpp"

namespace dagmill {

/// Turns what training cannot change into constants of the graph of rows, so that `specialize` may
/// rely on it and `differentiate` passes it by. That includes a uniform that a fixed zero masks.
///
/// `trainable` has an entry for each element of θ. If zeros are kept, those of weights that are
/// exactly zero are cleared, and of the zeros that such a weight is computed from. A tensor that is
/// all zeros and weighs several edges is exempt: it is new, not pruned.
void freeze(LoweredModel& model, const Architecture& architecture, const UniformValues<>& values,
            std::vector<bool>& trainable);

}  // namespace dagmill
