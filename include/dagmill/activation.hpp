#pragma once

#include <cstdint>

// clang-format off
/// The one list of activations: it gives the enum, the names and every switch.
#define DAGMILL_ACTIVATIONS(X)                                                            \
  X(identity) X(relu) X(sigmoid) X(tanh) X(gelu) X(silu) X(elu) X(softplus) X(exp) X(log) \
  X(sqrt) X(abs) X(sin) X(cos) X(erf) X(step) X(square) X(isnan) X(isinf)
// clang-format on

namespace dagmill {

/// A function of one value. Files store these numbers, so new ones go at the end of the list.
enum class Activation : std::uint8_t {
#define DAGMILL_ENUMERATOR(name) name,
  DAGMILL_ACTIVATIONS(DAGMILL_ENUMERATOR)
#undef DAGMILL_ENUMERATOR
};

}  // namespace dagmill
