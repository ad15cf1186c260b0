#include "host/io/models/json_writer.hpp"

#include <array>
#include <charconv>
#include <cmath>

#include "dagmill/limits.hpp"
#include "host/graph/message.hpp"

namespace dagmill::io {

JsonWriter& JsonWriter::string(std::string_view text) {
  text_ += '"';
  for (const char c : text) {
    if (c == '"' || c == '\\') {
      (text_ += '\\') += c;
    } else if (c == '\n') {
      text_ += "\\n";
    } else if (static_cast<unsigned char>(c) < ' ') {
      (text_ += c < 16 ? "\\u000" : "\\u001") += "0123456789abcdef"[c % 16];
    } else {
      text_ += c;
    }
  }
  return raw("\"");
}

JsonWriter& JsonWriter::number(double value) {
  if (std::isnan(value)) return raw("NaN");
  if (std::isinf(value)) return raw(value < 0 ? "-1e999" : "1e999");
  if (value == 0 && std::signbit(value)) return raw("-0.0");  // Others read -0 as the integer 0.
  std::array<char, 32> digits{};
  const char* const end = std::to_chars(digits.begin(), digits.end(), value).ptr;
  return raw({digits.data(), end});
}

JsonWriter& JsonWriter::metadata(const Metadata& metadata) {
  const auto write = [this](const auto& entry) { key(entry.first).string(entry.second); };
  return raw("{").join(metadata, ", ", write).raw("}");
}

JsonWriter& JsonWriter::strings(std::span<const std::string> texts) {
  return raw("[").join(texts, ", ", [this](const std::string& text) { string(text); }).raw("]");
}

void JsonWriter::check_size(std::uint64_t more) const {
  if (text_.size() + more > limits::kJsonBytes) {
    refuse("as JSON this takes more than ", limits::kJsonBytes, " bytes, which is the limit. ",
           "Save an architecture as .dagmill, and a checkpoint as .safetensors");
  }
}

}  // namespace dagmill::io
