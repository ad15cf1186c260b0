#include "host/io/csv_dialect.hpp"

#include <algorithm>
#include <array>

#include "host/graph/message.hpp"

namespace dagmill::io {
namespace {

std::string_view without_sign(std::string_view cell) {
  if (cell.starts_with('-') || cell.starts_with('+')) cell.remove_prefix(1);
  return cell;
}

bool is_number(std::string_view cell) {
  const bool has_comma = cell.find(',') != std::string_view::npos;
  return parse_cell<double>(cell, {}) || (has_comma && parse_cell<double>(cell, {.decimal = ','}));
}

// Drops each `group` from the digits before the decimal mark, if it parts them in threes.
std::optional<std::string> ungrouped(std::string_view number, std::string_view group) {
  std::string_view rest = without_sign(number);
  const auto leading_digits = [&] {
    return std::ranges::find_if_not(rest, is_digit) - rest.begin();
  };
  if (leading_digits() < 1 || leading_digits() > 3 || rest[0] == '0') return std::nullopt;
  rest.remove_prefix(leading_digits());
  if (!rest.starts_with(group)) return std::nullopt;

  std::string plain(number.substr(0, number.size() - rest.size()));
  while (rest.starts_with(group)) {
    rest.remove_prefix(group.size());
    if (leading_digits() != 3) return std::nullopt;
    plain += rest.substr(0, 3);
    rest.remove_prefix(3);
  }
  // A comma or a point is known to group only if the other follows as the decimal mark.
  const bool is_mark = group == "," || group == ".";
  if (is_mark && !rest.starts_with(group == "," ? '.' : ',')) return std::nullopt;
  return plain += rest;
}

}  // namespace

std::string without_formatting(std::string_view cell) {
  std::string text = lower_case(std::string(cell));
  if (text == "true" || text == "false") return text == "true" ? "1" : "0";
  constexpr std::string_view kMinusSign = "\u2212";
  if (text.starts_with(kMinusSign)) text = '-' + text.substr(kMinusSign.size());
  for (const std::string_view group : {",", ".", "'", "\u00A0", "\u202F"}) {
    if (auto plain = ungrouped(text, group)) return *std::move(plain);
  }
  return text;
}

CellKind classify(std::string_view cell) {
  if (cell.empty()) return CellKind::empty;
  if (is_number(cell)) return CellKind::number;

  static constexpr std::array kMissing = {"na",    "n/a",  "<na>", "#n/a",    "#div/0!", "#value!",
                                          "#num!", "null", "none", "missing", "?",       "-"};
  const std::string word = lower_case(std::string(cell));
  const bool has_letters = std::ranges::any_of(word, [](char c) { return c >= 'a' && c <= 'z'; });
  const bool numeral = !has_letters && std::ranges::any_of(word, is_digit);
  const bool missing = std::ranges::find(kMissing, word) != kMissing.end();
  return numeral || missing ? CellKind::broken : CellKind::word;
}

bool may_group_thousands(std::string_view cell) {
  cell = without_sign(cell);
  const std::size_t mark = cell.find_first_of(".,");
  return mark >= 1 && mark <= 3 && cell.size() == mark + 4 && cell[0] != '0' &&
         std::ranges::count_if(cell, is_digit) == std::ssize(cell) - 1;
}

// One cell that cannot be grouped thousands settles it. Without one, a point is still taken as the
// mark, since programs write nothing else; and so is a comma, where semicolons make room for it.
void DecimalMarkFinder::see(std::string_view formatted) {
  if (is_sure_ || formatted.find_first_of(".,") == std::string_view::npos) return;
  const std::string cell = without_formatting(formatted);
  const std::size_t place = cell.find_first_of(".,");
  if (place == std::string_view::npos || !is_number(cell)) return;
  is_sure_ = !may_group_thousands(cell);
  if (is_sure_ || cell[place] == '.' || (separator_ == ';' && !mark_)) mark_ = cell[place];
}

std::string fault_of(std::string_view cell, const Dialect& dialect) {
  if (cell.empty()) return "the cell is empty. Write nan for a missing value.";
  if (classify(cell) != CellKind::number) return excerpt(cell) + " is not a number.";
  if (dialect.decimal) {
    return concat(excerpt(cell), " does not have the file's decimal mark, '", *dialect.decimal,
                  "'. Save it without thousands separators.");
  }
  return excerpt(cell) +
         " may have a decimal comma or a thousands separator. Save it with decimal points and "
         "without thousands separators or, for rows, give --decimal ','.";
}

}  // namespace dagmill::io
