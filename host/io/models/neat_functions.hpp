#pragma once

#include <array>
#include <string_view>

namespace dagmill::io {

struct NamedFormula {
  std::string_view name;
  std::string_view formula;
};

/// neat-python's activations. Most differ from dagmill's of the same name, by a scale or a clamp.
///
/// `exp(x) - 1` and `log(1 + exp(x))` lose digits as neat-python's do. They round to exactly 0
/// where our own `elu` and `softplus` are tiny, and `inv` tells the two apart.
inline constexpr auto kNeatActivations = std::to_array<NamedFormula>({
    {"sigmoid", "sigmoid(min(max(5 * x, -60), 60))"},
    {"tanh", "tanh(min(max(2.5 * x, -60), 60))"},
    {"sin", "sin(min(max(5 * x, -60), 60))"},
    {"gauss", "exp(-5 * square(min(max(x, -3.4), 3.4)))"},
    {"relu", "relu"},
    {"elu", "where(step(x), x, exp(x) - 1)"},
    {"lelu", "max(x, 0.005 * x)"},
    {"selu", "where(step(x), 1.0507009873554805 * x, 1.7580993408473766 * (exp(x) - 1))"},
    {"softplus", "0.2 * log(1 + exp(min(max(5 * x, -60), 60)))"},
    {"identity", "identity"},
    {"clamped", "min(max(x, -1), 1)"},
    {"inv", "where(x, 1 / x, 0)"},
    {"log", "log(max(x, 1e-7))"},
    {"exp", "exp(min(max(x, -60), 60))"},
    {"abs", "abs"},
    {"hat", "relu(1 - abs(x))"},
    {"square", "square"},
    {"cube", "x * square(x)"},
});

}  // namespace dagmill::io
