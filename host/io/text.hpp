#pragma once

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>

#include "dagmill/errors.hpp"

/// What the readers of text share.
namespace dagmill::io {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_blank(char c) { return c == ' ' || c == '\t'; }
constexpr bool is_line_end(char c) { return c == '\n' || c == '\r'; }

/// Of the ASCII letters, whatever the locale.
inline std::string lower_case(std::string text) {
  for (char& c : text) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return text;
}

/// Without spaces and tabs at either end.
constexpr std::string_view trim(std::string_view text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

/// Removes the first line from `text` and returns it. Lines end in LF, CRLF or CR.
constexpr std::string_view take_line(std::string_view& text) {
  const std::string_view line(text.begin(), std::ranges::find_if(text, is_line_end));
  text.remove_prefix(line.size());
  if (text.starts_with('\r')) text.remove_prefix(1);
  if (text.starts_with('\n')) text.remove_prefix(1);
  return line;
}

/// The start of a piece of a file, in quotes, for a message.
inline std::string excerpt(std::string_view text) {
  constexpr std::size_t kShown = 40;
  std::string shown(text.substr(0, kShown));
  std::ranges::replace(shown, '\0', '?');
  std::ranges::replace(shown, '\t', ' ');
  return '"' + shown + (text.size() > kShown ? "...\"" : "\"");
}

/// Reads the number at `first` and returns its end, or null if there is none. Beyond
/// `std::from_chars`, it takes a plus sign, and rounds to zero or infinity what T cannot hold.
template <typename T>
const char* scan_number(const char* first, const char* last, T& value) {
  if (last - first > 1 && first[0] == '+' && first[1] != '-') ++first;
  auto result = std::from_chars(first, last, value);
  if (result.ec == std::errc::result_out_of_range) [[unlikely]] {
    long double wide = 0;
    result = std::from_chars(first, last, wide);
    value = static_cast<T>(wide);
  }
  return result.ec == std::errc{} ? result.ptr : nullptr;
}

/// The number that is all of `text`.
template <typename T>
std::optional<T> parse_number(std::string_view text) {
  T value{};
  const char* last = text.data() + text.size();
  if (text.empty() || scan_number(text.data(), last, value) != last) return std::nullopt;
  return value;
}

/// The same, for a number written with a decimal comma.
template <typename T>
std::optional<T> parse_decimal_comma(std::string_view text) {
  std::string pointed(text);
  std::ranges::replace(pointed, ',', '.');
  return parse_number<T>(pointed);
}

/// Throws InputError if a file that begins with `start` is binary, or text in wide characters.
inline void require_text(const std::string& name, std::string_view start) {
  if (start.substr(0, 4096).find('\0') == std::string_view::npos) return;
  throw InputError(name + ": this is binary or UTF-16, not plain text. Save it as UTF-8 text.");
}

}  // namespace dagmill::io
