#pragma once

// The loss of one row, for the CPU and for CUDA.

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "dagmill/options.hpp"
#include "kernels/program.hpp"

namespace dagmill {

/// The position of the largest value, the first of equals.
template <typename T>
DAGMILL_PORTABLE std::size_t arg_max(const T* values, std::size_t count) {
  std::size_t best = 0;
  T largest = values[0];
  for (std::size_t i = 1; i < count; ++i) {
    const bool is_larger = values[i] > largest;
    best = is_larger ? i : best;
    largest = is_larger ? values[i] : largest;
  }
  return best;
}

template <typename T>
DAGMILL_PORTABLE bool is_class_index(T label, std::size_t classes) {
  return label >= 0 && label < static_cast<T>(classes) && label == std::floor(label);
}

/// `targets` is `count` values, or one class index if `by_index`. The result is NaN if an output is
/// not finite or the index names no class.
template <typename T, typename Target>
DAGMILL_PORTABLE double row_loss(Loss loss, const T* outputs, const Target* targets,
                                 std::size_t count, bool by_index) {
  double poison = 0;  // Stays 0 while the outputs are finite, and is NaN after.
  for (std::size_t i = 0; i < count; ++i) {
    poison += outputs[i] - outputs[i];  // NOLINT(misc-redundant-expression)
    if (by_index && !is_class_index(targets[0], count)) return NAN;
  }

  double total = poison;
  if (loss == Loss::mse) {
    for (std::size_t i = 0; i < count; ++i) {
      const double error = static_cast<double>(outputs[i]) - static_cast<double>(targets[i]);
      total += error * error;
    }
    return total / static_cast<double>(count);
  }

  const std::size_t predicted = arg_max(outputs, count);
  const std::size_t label =
      by_index ? static_cast<std::size_t>(targets[0]) : arg_max(targets, count);
  if (loss == Loss::accuracy) return total + (predicted == label ? 1 : 0);

  const T largest = outputs[predicted];
  T powers = 0;
  for (std::size_t i = 0; i < count; ++i) powers += std::exp(outputs[i] - largest);
  const double log_powers = std::log(powers);
  const auto surprise = [&](std::size_t i) {
    return static_cast<double>(largest) - outputs[i] + log_powers;
  };
  if (by_index) return total + surprise(label);
  for (std::size_t i = 0; i < count; ++i) total += targets[i] * surprise(i);
  return total;
}

}  // namespace dagmill
