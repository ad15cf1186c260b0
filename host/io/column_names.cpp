#include "host/io/column_names.hpp"

#include <algorithm>
#include <unordered_set>

#include "host/io/csv_dialect.hpp"
#include "host/io/text.hpp"

namespace dagmill::io {
namespace {

// Without the `#` that numpy.savetxt puts before a header, and without quotes, which a cell
// doubles.
std::string key(std::string_view name) {
  if (name.starts_with('#')) name.remove_prefix(1);
  std::string key(trim(name));
  std::erase(key, '"');
  return key;
}

}  // namespace

void ColumnNames::add(std::int32_t place) {
  // A name such as neat-python's -1 could not be told from a value.
  if (classify(schema_.names[place]) == CellKind::number) return;
  const std::string name = key(schema_.names[place]);
  exact_.emplace(name, place);
  const auto [entry, is_new] = folded_.emplace(lower_case(name), place);
  if (!is_new) entry->second = kUnknown;
}

std::string ColumnNames::name(std::size_t place) const {
  return schema_.names.empty() ? "x[" + std::to_string(place) + "]" : schema_.names[place];
}

std::int32_t ColumnNames::find(std::string_view cell) const {
  const std::string name = key(cell);
  if (name.empty()) return kUnknown;
  if (const auto entry = exact_.find(name); entry != exact_.end()) return entry->second;
  const std::string folded = lower_case(name);
  if (const auto entry = folded_.find(folded); entry != folded_.end()) return entry->second;

  if (!schema_.names.empty() || !folded.starts_with("x[")) return kUnknown;
  std::uint32_t place = 0;
  std::from_chars(folded.data() + 2, folded.data() + folded.size(), place);
  const bool found = place < schema_.columns && folded == this->name(place);
  return found ? static_cast<std::int32_t>(place) : kUnknown;
}

std::size_t ColumnNames::count(std::span<const std::string_view> cells) const {
  std::unordered_set<std::int32_t> places;
  for (const std::string_view cell : cells) places.insert(find(cell));
  places.erase(kUnknown);
  return places.size();
}

}  // namespace dagmill::io
