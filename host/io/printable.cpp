#include "dagmill/printable.hpp"

#include <bit>
#include <cstdint>

namespace dagmill {
namespace {

// The bytes of the character that begins `text`, or 0 if it is malformed or a control.
std::size_t printable_length(std::string_view text) {
  const auto lead = static_cast<std::uint8_t>(text[0]);
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length == 0) return lead >= ' ' && lead != 0x7F ? 1 : 0;
  if (length == 1 || length > 4 || length > text.size()) return 0;

  std::uint32_t code = lead & (0x7FU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xC0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3F);
  }
  const std::uint32_t least = length == 2 ? 0xA0 : length == 3 ? 0x800 : 0x10000;
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  const bool reorders = (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return code >= least && code <= 0x10FFFF && !surrogate && !reorders ? length : 0;
}

}  // namespace

std::string printable(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string shown;
  while (!text.empty()) {
    const std::size_t length = printable_length(text);
    const auto byte = static_cast<std::uint8_t>(text[0]);
    shown += length > 0 ? std::string(text.substr(0, length))
                        : std::string{'\\', 'x', kDigits[byte >> 4], kDigits[byte & 15]};
    text.remove_prefix(length > 0 ? length : 1);
  }
  return shown;
}

}  // namespace dagmill
