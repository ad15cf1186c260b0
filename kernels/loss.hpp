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

/// The class that a target names, or `count` if none. `labels` is null for 0, 1, ...
template <typename T>
DAGMILL_PORTABLE std::size_t class_of(T target, const double* labels, std::size_t count) {
  if (labels == nullptr) {
    const bool is_index =
        target >= 0 && target < static_cast<T>(count) && target == std::floor(target);
    return is_index ? static_cast<std::size_t>(target) : count;
  }
  std::size_t found = 0;
  while (found < count && labels[found] != target) ++found;
  return found;
}

/// `targets` is `count` values or, if `by_label`, one that `class_of` reads. The result is NaN if
/// an output is not finite, a target is NaN or the label names no class.
template <typename T, typename Target>
DAGMILL_PORTABLE double row_loss(Loss loss, const T* outputs, const Target* targets,
                                 std::size_t count, bool by_label, const double* labels) {
  double poison = 0;  // Stays 0 while the outputs are finite, and is NaN after.
  for (std::size_t i = 0; i < count; ++i) {
    poison += outputs[i] - outputs[i];  // NOLINT(misc-redundant-expression)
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
  const std::size_t wanted =
      by_label ? class_of(targets[0], labels, count) : arg_max(targets, count);
  if (wanted == count) return NAN;
  if (loss == Loss::accuracy) {
    for (std::size_t i = 0; !by_label && i < count; ++i) {
      if (std::isnan(targets[i])) return NAN;
    }
    return total + (predicted == wanted ? 1 : 0);
  }

  const T largest = outputs[predicted];
  T powers = 0;
  for (std::size_t i = 0; i < count; ++i) powers += std::exp(outputs[i] - largest);
  const double log_powers = std::log(powers);
  const auto surprise = [&](std::size_t i) {
    return static_cast<double>(largest) - outputs[i] + log_powers;
  };
  if (by_label) return total + surprise(wanted);
  for (std::size_t i = 0; i < count; ++i) total += targets[i] * surprise(i);
  return total;
}

}  // namespace dagmill
