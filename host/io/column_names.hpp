#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "dagmill/rows.hpp"

namespace dagmill::io {

/// Throws InputError unless the schema names all of its columns or none.
void check_schema(const RowSchema& schema);

/// Finds a schema's columns among labels, by the rules of `match_columns`. The schema outlives it.
class ColumnNames {
 public:
  using Labels = std::span<const std::string_view>;

  explicit ColumnNames(const RowSchema& schema);

  [[nodiscard]] std::string name(std::size_t column) const;
  /// How many columns the labels name. Numbers may as well be values, so they count only beside a
  /// word that names a column.
  [[nodiscard]] std::size_t count(Labels labels) const;
  /// Whether the labels name every column, be it by numbers alone.
  [[nodiscard]] bool are_all_in(Labels labels) const;
  /// As `match_columns`.
  [[nodiscard]] std::optional<std::vector<std::size_t>> match(Labels labels) const;

 private:
  enum class Likeness : std::uint8_t { loose, but_for_padding, exact };
  struct Match {
    std::size_t column;
    Likeness likeness;
  };
  struct Claim {
    std::size_t label;
    Likeness likeness;
    std::optional<std::size_t> rival{};  ///< A later label that is just as like.
  };
  using Claims = std::unordered_map<std::size_t, Claim>;  ///< By column.

  [[nodiscard]] std::optional<Match> find(std::string_view label) const;
  [[nodiscard]] Claims claims_of(Labels labels) const;

  const RowSchema& schema_;
  std::unordered_multimap<std::wstring, std::size_t> columns_by_key_;
};

}  // namespace dagmill::io
