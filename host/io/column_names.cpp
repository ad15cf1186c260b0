#include "host/io/column_names.hpp"

#include <algorithm>
#include <clocale>
#include <cstdlib>
#include <cwctype>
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

// In lower case, whatever the alphabet and the program's locale.
std::string fold_case(const std::string& name) {
  static auto* const utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const auto is_ascii = [](unsigned char byte) { return byte < 0x80; };
  if (utf8 == nullptr || std::ranges::all_of(name, is_ascii)) return lower_case(name);

  std::wstring letters(name.size(), 0);
  std::string folded(4 * name.size(), 0);
  auto* const previous = uselocale(utf8);
  std::size_t size = std::mbstowcs(letters.data(), name.c_str(), letters.size());
  if (size != std::string::npos) {
    // By way of upper case, so that the two forms of a Greek sigma agree.
    for (wchar_t& letter : letters) {
      letter = static_cast<wchar_t>(std::towlower(std::towupper(letter)));
    }
    size = std::wcstombs(folded.data(), letters.c_str(), folded.size());
  }
  uselocale(previous);
  return size == std::string::npos ? lower_case(name) : folded.substr(0, size);
}

}  // namespace

void ColumnNames::add(std::int32_t place) {
  // A name such as neat-python's -1 could not be told from a value.
  if (classify(schema_.names[place]) == CellKind::number) return;
  const std::string name = key(schema_.names[place]);
  exact_.emplace(name, place);
  const auto [entry, is_new] = folded_.emplace(fold_case(name), place);
  if (!is_new) entry->second = kUnknown;
}

std::string ColumnNames::name(std::size_t place) const {
  return schema_.names.empty() ? "x[" + std::to_string(place) + "]" : schema_.names[place];
}

std::int32_t ColumnNames::find(std::string_view cell) const {
  const std::string name = key(cell);
  if (name.empty()) return kUnknown;
  if (const auto entry = exact_.find(name); entry != exact_.end()) return entry->second;
  const std::string folded = fold_case(name);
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
