#pragma once

#include <array>
#include <string_view>

namespace dagmill::io {

struct NamedFormula {
  std::string_view name;
  std::string_view formula;
};

/// neat-python's activations. Most differ from dagmill's of the same name, by a scale or a clamp.
inline constexpr auto kNeatActivations = std::to_array<NamedFormula>({
    {"sigmoid", "sigmoid(min(max(5 * x, -60), 60))"},
    {"tanh", "tanh(min(max(2.5 * x, -60), 60))"},
    {"sin", "sin(min(max(5 * x, -60), 60))"},
    {"gauss", "exp(-5 * square(min(max(x, -3.4), 3.4)))"},
    {"relu", "relu"},
    {"elu", "elu"},
    {"lelu", "max(x, 0.005 * x)"},
    {"selu", "1.0507009873554805 * where(step(x), x, 1.6732632423543772 * elu(x))"},
    {"softplus", "0.2 * softplus(min(max(5 * x, -60), 60))"},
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
