#pragma once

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

/// Throws an InputError whose message is the parts, joined.
template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(const Parts&... parts) {
  throw InputError(concat(parts...));
}

}  // namespace dagmill
