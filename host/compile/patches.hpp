#pragma once

#include <vector>

#include "host/compile/differentiate.hpp"
#include "kernels/patches.hpp"

namespace dagmill {

/// The arrays behind a PatchView, before values have slots.
struct Patches {
  std::vector<std::uint32_t> starts = {0};
  std::vector<Ref> operands;
  std::vector<Ref> parameters;  ///< Whose gradient each sum is a share of; no Ref for padding.
  std::uint32_t dense_count = 0;
  std::uint32_t square_count = 0;
};

/// Cuts the products of the weighted nodes into patches. Throws InputError if there are too many.
Patches make_patches(const ScalarGraph& graph, const Derivative& derivative);

}  // namespace dagmill
