#include "host/io/csv_dialect.hpp"

#include <algorithm>
#include <array>

namespace dagmill::io {
namespace {

std::string_view without_sign(std::string_view cell) {
  if (cell.starts_with('-') || cell.starts_with('+')) cell.remove_prefix(1);
  return cell;
}

bool is_number(std::string_view cell) {
  return parse_cell<double>(cell, {.separator = ';'}).has_value();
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

std::optional<char> find_decimal_mark(std::span<const std::string_view> cells) {
  // One cell that cannot be grouped thousands settles it. Without one, a point is still taken as
  // the mark, since programs write nothing else.
  std::optional<char> weak;
  for (const std::string_view formatted : cells) {
    const std::string cell = without_formatting(formatted);
    const std::size_t mark = cell.find_first_of(".,");
    if (mark == std::string_view::npos || !is_number(cell)) continue;
    if (!may_group_thousands(cell)) return cell[mark];
    if (cell[mark] == '.') weak = '.';
  }
  return weak;
}

}  // namespace dagmill::io
