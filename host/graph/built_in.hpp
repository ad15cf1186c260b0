#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "dagmill/architecture.hpp"

// Some tensors of an imported file, such as indices, become structure and not parameters. The
// metadata of the architecture and of its checkpoint keep a digest of each, so that weights never
// run under the structure of another export.

namespace dagmill::built_in {

inline constexpr std::string_view kPrefix = "built in: ";

inline std::string key(std::string_view name, const Shape& shape) {
  return std::string(kPrefix).append(name).append(" ").append(to_string(shape));
}

/// Files hold it, so it must never change.
inline std::string digest(std::span<const double> numbers) {
  std::uint64_t hash = 0;
  for (const double number : numbers) {
    hash = (hash + std::bit_cast<std::uint64_t>(number + 0.0) + 1) * 0x9E3779B97F4A7C15U;
    hash ^= hash >> 32;
  }
  return std::to_string(hash);
}

}  // namespace dagmill::built_in
