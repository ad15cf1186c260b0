#include "host/io/models/json_reader.hpp"

#include <charconv>
#include <cmath>

#include "dagmill/limits.hpp"
#include "host/io/text.hpp"

namespace dagmill::io {
namespace {

bool is_space(char c) { return is_blank(c) || is_line_end(c); }

std::string_view without_byte_order_mark(std::string_view text) {
  return text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

void append_utf8(std::string& text, std::uint32_t code) {
  const int followers = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  const std::uint32_t lead = followers == 0 ? 0 : 0xFF80U >> followers;
  text += static_cast<char>(lead | code >> (6 * followers));
  for (int i = followers - 1; i >= 0; --i) {
    text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
  }
}

}  // namespace

JsonReader::JsonReader(std::string_view text, std::size_t first_line)
    : text_(without_byte_order_mark(text)), first_line_(first_line) {}

JsonReader::Type JsonReader::peek() {
  const char c = next_character();
  if (c == '{') return Type::object;
  if (c == '[') return Type::list;
  if (c == '"') return Type::string;
  if (is_digit(c) || c == '-' || c == 'N' || c == 'I') return Type::number;
  if (c == 't' || c == 'f') return Type::boolean;
  if (c == 'n') return Type::null;
  expected("a value");
}

double JsonReader::number() {
  if (peek() != Type::number) expected("a number");
  double value = 0;
  const char* const end = scan_number(&text_[position_], text_.data() + text_.size(), value);
  if (end == nullptr) expected("a number");
  position_ = static_cast<std::size_t>(end - text_.data());
  return value;
}

std::int64_t JsonReader::integer() {
  const double value = number();
  std::int64_t exact = 0;
  const char* const last = text_.data() + position_;
  const auto [end, error] = std::from_chars(text_.data() + mark_, last, exact);
  if (error == std::errc{} && end == last) return exact;
  if (value != std::floor(value) || std::abs(value) > 0x1p53) expected("a whole number of 64 bits");
  return static_cast<std::int64_t>(value);
}

std::uint64_t JsonReader::count() {
  const std::int64_t value = integer();
  if (value < 0) expected("a number that is not negative");
  return static_cast<std::uint64_t>(value);
}

bool JsonReader::boolean() {
  if (accept("true")) return true;
  if (accept("false")) return false;
  expected("true or false");
}

std::string JsonReader::string() {
  if (!accept("\"")) expected("a string in double quotes");
  const auto is_plain = [](unsigned char c) { return c != '"' && c != '\\' && c >= ' '; };
  std::string text;
  while (true) {
    const std::size_t start = position_;
    while (position_ < text_.size() && is_plain(text_[position_])) ++position_;
    text.append(text_, start, position_ - start);
    if (position_ == text_.size()) fail("the text ends inside this string; is the file cut off?");
    const char stop = text_[position_++];
    if (stop == '"') return text;
    if (stop != '\\') fail("this string is not closed, or holds a control character");
    append_escape(text);
  }
}

void JsonReader::append_escape(std::string& text) {
  constexpr std::string_view kLetters = "\"\\/bfnrt";
  constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
  const char letter = position_ < text_.size() ? text_[position_++] : '\0';
  if (letter != 'u') {
    const std::size_t which = kLetters.find(letter);
    if (which == std::string_view::npos) fail("this string has a backslash that escapes nothing");
    text += kMeanings[which];
    return;
  }
  std::uint32_t code = code_unit();
  if (code >= 0xD800 && code < 0xE000) {
    std::uint32_t low = 0;
    if (text_.substr(position_).starts_with("\\u")) {
      position_ += 2;
      low = code_unit();
    }
    if (code >= 0xDC00 || low < 0xDC00 || low >= 0xE000) fail("this string has a lone surrogate");
    code = 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
  }
  append_utf8(text, code);
}

std::uint32_t JsonReader::code_unit() {
  const std::string_view digits = text_.substr(position_, 4);
  std::uint32_t unit = 0;
  const char* const first = digits.data();
  if (std::from_chars(first, first + digits.size(), unit, 16).ptr - first != 4) {
    fail("this string has a \\u without four hexadecimal digits");
  }
  position_ += 4;
  return unit;
}

std::string_view JsonReader::skip() {
  const Type type = peek();
  const std::size_t start = position_;
  switch (type) {
    case Type::object:
      object([this](const std::string&) { skip(); });
      break;
    case Type::list:
      list([this] { skip(); });
      break;
    case Type::string:
      string();
      break;
    case Type::number:
      number();
      break;
    case Type::boolean:
      boolean();
      break;
    case Type::null:
      if (!accept("null")) expected("a value");
  }
  return text_.substr(start, position_ - start);
}

void JsonReader::finish() {
  next_character();
  if (position_ < text_.size()) expected("the end of the text");
}

std::optional<JsonReader> JsonReader::find(std::initializer_list<std::string_view> keys) const {
  JsonReader cursor = *this;
  for (bool more = cursor.open('{', '}'); more; more = cursor.next('}')) {
    if (std::ranges::find(keys, cursor.key()) != keys.end()) return cursor;
    cursor.skip();
  }
  return std::nullopt;
}

// Marks the start of the next token, and returns its first character without taking it.
char JsonReader::next_character() {
  while (position_ < text_.size() && is_space(text_[position_])) ++position_;
  mark_ = position_;
  return position_ < text_.size() ? text_[position_] : '\0';
}

bool JsonReader::accept(std::string_view word) {
  if (next_character() != word[0] || !text_.substr(position_).starts_with(word)) return false;
  position_ += word.size();
  return true;
}

void JsonReader::expected(std::string_view what) const {
  if (mark_ == text_.size()) fail("expected ", what, ", but the text ends; is the file cut off?");
  std::string_view found = text_.substr(mark_, 24);
  found = found.substr(0, found.find_first_of(std::string_view("\r\n\0", 3)));
  fail("expected ", what, ", but found `", found, "`");
}

// Returns whether a first element follows.
bool JsonReader::open(char opening, char closing) {
  if (!accept({&opening, 1})) expected(opening == '[' ? "a list" : "an object");
  if (accept({&closing, 1})) return false;
  if (++depth_ > limits::kNesting) {
    fail("lists and objects nest deeper than ", limits::kNesting, ", which is the limit");
  }
  return true;
}

// Returns whether another element follows.
bool JsonReader::next(char closing) {
  if (accept(",")) {
    if (next_character() == closing) fail("JSON allows no comma before '", closing, "'");
    return true;
  }
  if (!accept({&closing, 1})) expected(concat("',' or '", closing, "'"));
  --depth_;
  return false;
}

std::string JsonReader::key() {
  std::string name = string();
  const std::size_t start = mark_;
  if (!accept(":")) expected("':'");
  mark_ = start;
  return name;
}

std::string_view JsonReader::known_key(std::string_view key, std::span<const std::string_view> keys,
                                       std::uint64_t& seen) const {
  const auto found = std::ranges::find(keys, key);
  if (found == keys.end()) {
    std::string choices;
    for (const std::string_view known : keys) choices.append(", ").append(known);
    fail("unknown key '", key, "'. The keys here are", choices.substr(1));
  }
  const std::uint64_t bit = std::uint64_t{1} << (found - keys.begin());
  if ((seen & bit) != 0) fail("the key '", key, "' is repeated");
  seen |= bit;
  return *found;
}

std::string JsonReader::place() const {
  const std::string_view before = text_.substr(0, mark_);
  const auto line = first_line_ + static_cast<std::size_t>(std::ranges::count(before, '\n'));
  const std::size_t line_start = before.rfind('\n') + 1;  // 0 on the first line.
  return concat("line ", line, ", column ", mark_ - line_start + 1);
}

bool looks_like_json(std::string_view text) {
  text = without_byte_order_mark(text);
  const auto* const first = std::ranges::find_if_not(text, is_space);
  return first != text.end() && (*first == '{' || *first == '[');
}

}  // namespace dagmill::io
