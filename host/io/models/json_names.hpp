#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "dagmill/ref.hpp"
#include "host/io/models/json_reader.hpp"

// How a JSON architecture names its inputs, nodes and parameters.

namespace dagmill::io {

/// Starts the id of a node that has no name: the third is `#2`.
inline constexpr char kUnnamedMark = '#';
inline std::string unnamed_id(std::size_t node) { return kUnnamedMark + std::to_string(node); }

/// The name that inputs have when the file gives only their count.
inline constexpr std::string_view kInputVector = "x";

struct IndexedName {
  std::string_view name;
  std::uint64_t index = 0;
};

/// Splits `w[3]`. An index too large to count becomes the largest that there is.
inline std::optional<IndexedName> split_index(std::string_view text) {
  const std::size_t bracket = text.ends_with(']') ? text.rfind('[') : std::string_view::npos;
  if (bracket == std::string_view::npos) return std::nullopt;
  IndexedName split{text.substr(0, bracket), UINT64_MAX};
  const char* const last = &text.back();
  const auto [end, error] = std::from_chars(&text[bracket + 1], last, split.index);
  if (end != last || error == std::errc::invalid_argument) return std::nullopt;
  return split;
}

/// Maps names to runs of Refs. It does not own the names.
class Namespace {
 public:
  void reserve(std::size_t names) { entries_.reserve(names); }

  /// Returns false if the name is taken.
  bool add(std::string_view name, Ref first, std::size_t count) {
    return entries_.try_emplace(name, Entry{first, static_cast<std::uint32_t>(count)}).second;
  }

  /// Looks up a string such as `p[1]` or `p`, and gives no Ref if its name is unknown. A name may
  /// itself end in brackets; where both readings exist, the index wins.
  [[nodiscard]] Ref find(const JsonReader& json, std::string_view text) const {
    const std::optional<IndexedName> split = split_index(text);
    const Entry* const indexed = split ? entry(split->name) : nullptr;
    if (indexed != nullptr && split->index < indexed->count) {
      return indexed->first + static_cast<std::int64_t>(split->index);
    }
    const Entry* const whole = entry(text);
    if (whole != nullptr && whole->count > 0) return whole->first;
    if (whole != nullptr) json.fail("'", text, "' has no values");
    if (indexed == nullptr) return {};
    json.fail("'", text, "' is out of range: '", split->name, "' has ", indexed->count,
              indexed->count == 1 ? " value" : " values", ", and indices start at 0");
  }

  [[nodiscard]] bool contains(std::string_view name) const { return entries_.contains(name); }

 private:
  struct Entry {
    Ref first;
    std::uint32_t count;
  };

  [[nodiscard]] const Entry* entry(std::string_view name) const {
    const auto found = entries_.find(name);
    return found == entries_.end() ? nullptr : &found->second;
  }

  std::unordered_map<std::string_view, Entry> entries_;
};

}  // namespace dagmill::io
