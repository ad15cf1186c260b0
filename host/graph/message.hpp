#pragma once

#include <iomanip>
#include <locale>
#include <sstream>
#include <string>

#include "dagmill/errors.hpp"

namespace dagmill {

/// Joins anything that a stream can print.
template <typename... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream stream;
  stream.imbue(std::locale::classic());
  (stream << ... << parts);
  return stream.str();
}

/// With every digit of an integer that a double holds.
inline std::string spell_exactly(double number) { return concat(std::setprecision(16), number); }

/// Throws an InputError whose message is the parts, joined.
template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(const Parts&... parts) {
  std::string text = concat(parts...);
  // A name from a file may hold a NUL, at which `what()` would end.
  for (std::size_t at = 0; (at = text.find('\0', at)) != std::string::npos;) {
    text.replace(at, 1, "\\x00");
  }
  throw InputError(text);
}

}  // namespace dagmill
