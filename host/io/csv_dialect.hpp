#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "host/io/csv_records.hpp"
#include "host/io/text.hpp"

namespace dagmill::io {

/// How a CSV file spells its cells.
struct Dialect {
  char separator = ',';
  /// `.` or `,`; none if the first rows do not show it.
  std::optional<char> decimal;
};

/// What a cell is, before the decimal mark is known.
enum class CellKind : std::uint8_t {
  empty,
  number,
  broken,  ///< Meant as a value, such as `N/A` or `5%`, so never part of a header.
  word,
};
CellKind classify(std::string_view cell);

/// Whether a cell such as `1,234` could as well be a whole number with a thousands separator.
bool may_group_thousands(std::string_view cell);

/// The decimal mark that the cells show, if they do.
std::optional<char> find_decimal_mark(std::span<const std::string_view> cells);

/// Without what a spreadsheet adds for show, where that has one meaning: `−1,234.5` is `-1234.5`.
std::string without_formatting(std::string_view cell);

/// The value of a cell that holds just a number.
template <typename T>
std::optional<T> parse_bare_cell(std::string_view cell, const Dialect& dialect) {
  const auto mark = std::ranges::find_if(cell, [](char c) { return c == '.' || c == ','; });
  if (mark != cell.end() && *mark != dialect.decimal.value_or(*mark)) return std::nullopt;
  if (mark == cell.end() || *mark == '.') return parse_number<T>(cell);
  const bool ambiguous = !dialect.decimal && dialect.separator != ';' && may_group_thousands(cell);
  return ambiguous || cell.ends_with(',') ? std::nullopt : parse_decimal_comma<T>(cell);
}

/// The value of any cell.
template <typename T>
std::optional<T> parse_cell(std::string_view cell, const Dialect& dialect) {
  if (const auto value = parse_bare_cell<T>(cell, dialect)) return value;
  return parse_bare_cell<T>(without_formatting(cell), dialect);
}

}  // namespace dagmill::io
