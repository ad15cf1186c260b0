#pragma once

#include <array>
#include <charconv>
#include <cmath>
#include <string>
#include <string_view>

#include "dagmill/function.hpp"

namespace dagmill {

/// Text that an expression reads back as exactly `number`.
inline std::string formula_text(double number) {
  if (std::isnan(number)) return "(inf - inf)";
  std::array<char, 32> buffer{};
  const std::string text(buffer.data(), std::to_chars(buffer.begin(), buffer.end(), number).ptr);
  return std::signbit(number) ? "(" + text + ")" : text;
}
inline std::string formula_text(std::string_view text) { return std::string(text); }

/// A test that is 0 where `test` is NaN, as comparisons are outside dagmill.
inline std::string false_for_nan(const std::string& test) {
  return "where(isnan(" + test + "), 0, " + test + ")";
}

/// A sum whose activation is these pieces of text and numbers, joined.
template <typename... Parts>
Function formula(const Parts&... parts) {
  return {Reduce::sum, (formula_text(parts) + ...)};
}

}  // namespace dagmill
