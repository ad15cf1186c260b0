#include "host/io/column_names.hpp"

#include <algorithm>
#include <cwchar>
#include <filesystem>
#include <locale>
#include <numeric>

#include "dagmill/printable.hpp"
#include "host/graph/message.hpp"
#include "host/io/csv_dialect.hpp"
#include "host/io/text.hpp"

namespace dagmill {
namespace io {
namespace {

// Without what a name picks up in other programs: blanks that do not show, the quotes that a cell
// of CSV doubles, and the `#` that numpy.savetxt puts before a header.
std::wstring without_padding(std::string_view name) {
  std::string bytes(name.substr(name.starts_with('#') ? 1 : 0));
  std::erase_if(bytes, [](char c) { return is_blank(c) || is_line_end(c) || c == '"'; });
  const std::u32string letters = std::filesystem::path(printable(bytes)).u32string();
  std::wstring bare(letters.begin(), letters.end());
  constexpr std::wstring_view kWideBlanks = L"\u00A0\u2009\u200B\u202F\u3000\uFEFF";
  std::erase_if(bare, [&](wchar_t c) { return kWideBlanks.find(c) != std::wstring_view::npos; });
  return bare;
}

// What all spellings of a name share. In upper case, the two forms of a Greek sigma agree.
std::wstring key_of(std::string_view name) {
  static const std::locale unicode("C.UTF-8");
  std::wstring key = without_padding(name);
  std::erase(key, L'_');
  std::use_facet<std::ctype<wchar_t>>(unicode).toupper(key.data(), key.data() + key.size());
  return key;
}

}  // namespace

void check_schema(const RowSchema& schema) {
  if (schema.names.empty() || schema.names.size() == schema.columns) return;
  refuse("a schema of ", schema.columns, " columns cannot have ", schema.names.size(), " names.");
}

ColumnNames::ColumnNames(const RowSchema& schema)
    : schema_(schema), columns_by_key_(schema.names.size()) {
  for (std::size_t column = 0; column < schema.names.size(); ++column) {
    columns_by_key_.emplace(key_of(name(column)), column);
  }
}

std::string ColumnNames::name(std::size_t column) const {
  const bool is_named = !schema_.names.empty() && !schema_.names[column].empty();
  return is_named ? schema_.names[column] : "x[" + std::to_string(column) + "]";
}

// The column whose name is most like the label, if there is just one.
std::optional<ColumnNames::Match> ColumnNames::find(std::string_view label) const {
  if (label.empty()) return std::nullopt;
  const auto match_with = [&](std::size_t column) {
    const std::string own = name(column);
    if (own == label) return Match{column, Likeness::exact};
    const bool is_padded = without_padding(own) == without_padding(label);
    return Match{column, is_padded ? Likeness::but_for_padding : Likeness::loose};
  };
  const std::wstring key = key_of(label);
  if (schema_.names.empty()) {
    if (!key.starts_with(L"X[")) return std::nullopt;
    const std::size_t column = std::wcstoul(key.c_str() + 2, nullptr, 10);
    if (column >= schema_.columns || key != key_of(name(column))) return std::nullopt;
    return match_with(column);
  }

  std::optional<Match> best;
  bool is_tied = false;
  for (auto [entry, end] = columns_by_key_.equal_range(key); entry != end; ++entry) {
    const Match match = match_with(entry->second);
    if (best && match.likeness < best->likeness) continue;
    is_tied = best && match.likeness == best->likeness;
    if (is_tied && match.likeness == Likeness::exact) break;
    best = match;
  }
  return is_tied ? std::nullopt : best;
}

// Each column goes to the label that is most like its name.
ColumnNames::Claims ColumnNames::claims_of(Labels labels) const {
  Claims claims;
  for (std::size_t label = 0; label < labels.size(); ++label) {
    const std::optional<Match> match = find(labels[label]);
    if (!match) continue;
    Claim& claim = claims.try_emplace(match->column, Claim{label, match->likeness}).first->second;
    if (match->likeness > claim.likeness) claim = {label, match->likeness};
    if (match->likeness == claim.likeness && label != claim.label && !claim.rival) {
      claim.rival = label;
    }
  }
  return claims;
}

std::size_t ColumnNames::count(Labels labels) const {
  const Claims claims = claims_of(labels);
  const bool has_word = std::ranges::any_of(claims, [&](const auto& entry) {
    return classify(labels[entry.second.label]) != CellKind::number;
  });
  return has_word ? claims.size() : 0;
}

bool ColumnNames::are_all_in(Labels labels) const {
  return schema_.columns > 0 && claims_of(labels).size() == schema_.columns;
}

std::optional<std::vector<std::size_t>> ColumnNames::match(Labels labels) const {
  std::vector<std::size_t> order;
  // This also serves a schema that repeats a name, as where one node is two outputs.
  if (!labels.empty() && std::ranges::equal(labels, schema_.names)) {
    order.resize(labels.size());
    std::iota(order.begin(), order.end(), 0);
    return order;
  }

  const Claims claims = claims_of(labels);
  if (claims.empty()) return std::nullopt;
  for (std::size_t column = 0; column < schema_.columns; ++column) {
    const auto entry = claims.find(column);
    if (entry == claims.end()) {
      if (count(labels) == 0) return std::nullopt;
      refuse("there are names for ", claims.size(), " of the ", schema_.columns,
             " columns that are needed, but not ", excerpt(name(column)),
             ". Name all of them, or none to take the columns in order.");
    }
    const Claim& claim = entry->second;
    if (claim.rival) {
      refuse("columns ", claim.label + 1, " and ", *claim.rival + 1, " are both named ",
             excerpt(name(column)), ". Rename or remove one.");
    }
    order.push_back(claim.label);
  }
  return order;
}

}  // namespace io

std::optional<std::vector<std::size_t>> match_columns(const RowSchema& schema,
                                                      std::span<const std::string> labels) {
  io::check_schema(schema);
  return io::ColumnNames(schema).match(std::vector<std::string_view>(labels.begin(), labels.end()));
}

}  // namespace dagmill
