#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "dagmill/rows.hpp"

namespace dagmill::io {

/// Finds a schema's names in the cells of a header. Letter case counts only between names that
/// differ in nothing else.
class ColumnNames {
 public:
  static constexpr std::int32_t kUnknown = -1;

  explicit ColumnNames(const RowSchema& schema) : schema_(schema) {
    for (std::int32_t place = 0; place < std::ssize(schema.names); ++place) add(place);
  }

  [[nodiscard]] std::string name(std::size_t place) const;
  /// The place in a row that `cell` names, or `kUnknown`.
  [[nodiscard]] std::int32_t find(std::string_view cell) const;
  /// How many different places the cells name.
  [[nodiscard]] std::size_t count(std::span<const std::string_view> cells) const;

 private:
  void add(std::int32_t place);

  const RowSchema& schema_;
  std::unordered_map<std::string, std::int32_t> exact_;
  std::unordered_map<std::string, std::int32_t> folded_;
};

}  // namespace dagmill::io
