#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "host/io/csv_records.hpp"
#include "host/io/text.hpp"

namespace dagmill::io {

/// How a CSV file spells its cells.
struct Dialect {
  char separator = ',';
  /// `.` or `,`; none until a row shows it.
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

/// Works out a file's one decimal mark, a cell at a time.
class DecimalMarkFinder {
 public:
  explicit DecimalMarkFinder(char separator) : separator_(separator) {}

  void see(std::string_view cell);
  /// Whether no further cell can change the mark.
  [[nodiscard]] bool is_sure() const { return is_sure_; }
  [[nodiscard]] std::optional<char> mark() const { return mark_; }

 private:
  char separator_;
  std::optional<char> mark_;
  bool is_sure_ = false;
};

/// Without what a spreadsheet adds for show, where that has one meaning: `−1,234.5` is `-1234.5`.
std::string without_formatting(std::string_view cell);

/// The value of a cell that holds just a number.
template <typename T>
std::optional<T> parse_bare_cell(std::string_view cell, const Dialect& dialect) {
  const auto mark = std::ranges::find_if(cell, [](char c) { return c == '.' || c == ','; });
  if (mark != cell.end() && *mark != dialect.decimal.value_or(*mark)) return std::nullopt;
  if (mark == cell.end() || *mark == '.') return parse_number<T>(cell);
  const bool ambiguous = !dialect.decimal && may_group_thousands(cell);
  return ambiguous || cell.ends_with(',') ? std::nullopt : parse_decimal_comma<T>(cell);
}

/// The value of any cell.
template <typename T>
std::optional<T> parse_cell(std::string_view cell, const Dialect& dialect) {
  if (const auto value = parse_bare_cell<T>(cell, dialect)) return value;
  return parse_bare_cell<T>(without_formatting(cell), dialect);
}

/// For a message: why `parse_cell` gives no value.
std::string fault_of(std::string_view cell, const Dialect& dialect);

}  // namespace dagmill::io
