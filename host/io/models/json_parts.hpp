#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dagmill/architecture.hpp"
#include "host/io/models/json_reader.hpp"
#include "host/io/models/json_writer.hpp"

// The pieces of JSON that the two architecture formats and the checkpoint formats have in common.

namespace dagmill::io {

Metadata read_metadata(JsonReader& json);
Shape read_shape(JsonReader& json);
std::vector<std::string> read_strings(JsonReader& json);

/// Whether a format's version is the one with tensor nodes. Refuses any but 1 and 2.
bool allows_tensor_nodes(std::string_view version, std::string_view format);
/// The oldest version that can hold it.
inline int version_for(const Architecture& architecture) {
  return architecture.tensor_nodes().empty() ? 1 : 2;
}

/// What an architecture holds beside its graph, its inputs and its names.
struct Preamble {
  Architecture::Description description;
  std::vector<Parameter> parameters;
};

/// Reads an object with the keys of a Preamble. The `other_keys` go to `read_other`.
Preamble read_preamble(JsonReader& json, std::vector<std::string_view> other_keys,
                       const std::function<void(std::string_view key)>& read_other);
/// Writes the members that differ from their defaults, each on a new line after a comma.
void write_preamble(JsonWriter& json, const Architecture& architecture);

/// The members `reduce`, `activation` and `function`, not yet parsed.
struct FunctionText {
  std::optional<std::string> reduce;
  std::optional<std::string> activation;
  std::optional<std::vector<std::string>> expressions;

  static FunctionText of(const Function& function);
  /// `key` is one of the three.
  void read(JsonReader& json, std::string_view key);
  /// Writes `before` and then the members, or nothing for a plain sum.
  void write(JsonWriter& json, std::string_view before) const;
  [[nodiscard]] Function parse() const;

  friend auto operator<=>(const FunctionText&, const FunctionText&) = default;
};

}  // namespace dagmill::io
