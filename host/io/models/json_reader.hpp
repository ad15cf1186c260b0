#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "host/graph/message.hpp"

namespace dagmill::io {

/// A cursor over JSON text. It builds no tree, and a copy of it is a bookmark.
///
/// Unlike a general JSON library it reads Python's bare `NaN` and `Infinity`, and it lets the
/// caller give a line and column for a fault of meaning as well as for one of syntax.
class JsonReader {
 public:
  enum class Type : std::uint8_t { object, list, string, number, boolean, null };

  /// `text` must outlive the reader.
  explicit JsonReader(std::string_view text, std::size_t first_line = 1);

  /// The type of the next value.
  Type peek();
  double number();
  /// A whole number, however it is spelt: `3`, `3.0` or `3e0`.
  std::int64_t integer();
  /// A whole number that is not negative.
  std::uint64_t count();
  bool boolean();
  std::string string();
  /// Passes over one value of any type, and returns its text.
  std::string_view skip();
  /// Requires that nothing but space is left.
  void finish();

  /// Calls `read_element()` for each element of a list.
  template <typename Read>
  void list(Read read_element) {
    for (bool more = open('[', ']'); more; more = next(']')) read_element();
  }

  /// Calls `read_value(key)` for each member of an object.
  template <typename Read>
  void object(Read read_value) {
    for (bool more = open('{', '}'); more; more = next('}')) read_value(key());
  }

  /// Like `object`, but refuses a key that is repeated or not among `keys`, which are at most 64.
  template <typename Read>
  void record(std::span<const std::string_view> keys, Read read_value) {
    std::uint64_t seen = 0;
    object([&](const std::string& key) { read_value(known_key(key, keys, seen)); });
  }

  /// A cursor at the value of the next object's first member with one of these keys.
  [[nodiscard]] std::optional<JsonReader> find(std::initializer_list<std::string_view> keys) const;

  /// The start of the value that was last peeked at or read.
  [[nodiscard]] std::size_t mark() const { return mark_; }
  /// Goes back or on to a mark.
  void seek(std::size_t mark) { position_ = mark_ = mark; }

  /// Throws an InputError that gives the line and column of `mark()`.
  template <typename... Parts>
  [[noreturn]] void fail(const Parts&... cause) const {
    refuse(place(), ": ", cause...);
  }

  /// Runs `work`, and adds the place to any InputError that it throws.
  template <typename Work>
  auto placing_errors(Work work) const {
    try {
      return work();
    } catch (const InputError& error) {
      fail(error.what());
    }
  }

 private:
  char next_character();
  bool accept(std::string_view word);
  [[noreturn]] void expected(std::string_view what) const;
  bool open(char opening, char closing);
  bool next(char closing);
  std::string key();
  std::string_view known_key(std::string_view key, std::span<const std::string_view> keys,
                             std::uint64_t& seen) const;
  void append_escape(std::string& text);
  std::uint32_t code_unit();
  [[nodiscard]] std::string place() const;

  std::string_view text_;
  std::size_t first_line_;
  std::size_t position_ = 0;
  std::size_t mark_ = 0;
  int depth_ = 0;
};

/// Whether the text starts like a JSON object or list.
bool looks_like_json(std::string_view text);

}  // namespace dagmill::io
