#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <utility>

#include "dagmill/architecture.hpp"

namespace dagmill::io {

/// Builds JSON text. The caller supplies the punctuation, and so chooses the layout.
class JsonWriter {
 public:
  JsonWriter& raw(std::string_view text) {
    text_ += text;
    return *this;
  }
  JsonWriter& string(std::string_view text);
  /// The shortest text that reads back to the same bits. Infinity is `1e999`, which is valid JSON;
  /// NaN, which has no valid form, is Python's `NaN`.
  JsonWriter& number(double value);
  JsonWriter& integer(std::integral auto value) { return raw(std::to_string(value)); }
  JsonWriter& key(std::string_view name) { return string(name).raw(": "); }
  JsonWriter& shape(const Shape& shape) { return raw(to_string(shape)); }
  JsonWriter& metadata(const Metadata& metadata);
  JsonWriter& strings(std::span<const std::string> texts);

  /// Calls `write(item)` for each item, with `separator` between them.
  template <typename Range, typename Write>
  JsonWriter& join(const Range& items, std::string_view separator, Write write) {
    std::string_view before;
    for (const auto& item : items) {
      raw(std::exchange(before, separator));
      write(item);
    }
    return *this;
  }

  /// Throws InputError if the text, with `more` bytes still to come, is past the limit.
  void check_size(std::uint64_t more = 0) const;
  std::string take() { return std::move(text_); }

 private:
  std::string text_;
};

}  // namespace dagmill::io
