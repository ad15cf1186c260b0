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

/// A cell's value. pandas and spreadsheets write booleans as True and False.
template <typename T>
std::optional<T> parse_cell(std::string_view cell, const Dialect& dialect) {
  const std::size_t mark = cell.find_first_of(".,");
  if (mark == std::string_view::npos) {
    if (const auto value = parse_number<T>(cell)) return value;
    const std::string word = lower_case(std::string(cell));
    if (word != "true" && word != "false") return std::nullopt;
    return static_cast<T>(word == "true");
  }
  if (cell[mark] != dialect.decimal.value_or(cell[mark])) return std::nullopt;
  if (cell[mark] == '.') return parse_number<T>(cell);
  if (!dialect.decimal && dialect.separator != ';' && may_group_thousands(cell))
    return std::nullopt;
  return cell.ends_with(',') ? std::nullopt : parse_decimal_comma<T>(cell);
}

}  // namespace dagmill::io
