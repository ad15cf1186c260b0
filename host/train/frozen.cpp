#include "host/train/frozen.hpp"

#include <algorithm>
#include <functional>
#include <string_view>
#include <utility>

#include "host/graph/message.hpp"

namespace dagmill {
namespace {

bool matches(std::string_view pattern, std::string_view name) {
  std::size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name;
  if (!name.starts_with(pattern.substr(0, star))) return false;
  name.remove_prefix(star);
  pattern.remove_prefix(star + 1);
  while ((star = pattern.find('*')) != std::string_view::npos) {
    const std::size_t found = name.find(pattern.substr(0, star));
    if (found == std::string_view::npos) return false;
    name.remove_prefix(found + star);
    pattern.remove_prefix(star + 1);
  }
  return name.ends_with(pattern);
}

// Texts in sorted order, so that those with a given start lie together.
class PrefixIndex {
 public:
  struct Entry {
    std::string text;
    std::size_t index;
  };

  explicit PrefixIndex(std::vector<Entry> entries) : entries_(std::move(entries)) {
    std::ranges::sort(entries_, {}, &Entry::text);
  }

  [[nodiscard]] std::span<const Entry> starting_with(std::string_view start) const {
    return std::ranges::equal_range(entries_, start, {}, [&](const Entry& entry) {
      return std::string_view(entry.text).substr(0, start.size());
    });
  }

 private:
  std::vector<Entry> entries_;
};

std::string reversed(std::string_view text) { return {text.rbegin(), text.rend()}; }

}  // namespace

std::vector<bool> find_frozen(std::span<const Parameter> parameters,
                              std::span<const std::string> patterns) {
  std::vector<bool> frozen(parameters.size());
  if (patterns.empty()) return frozen;
  const auto index_of = [&](auto text_of) {
    std::vector<PrefixIndex::Entry> entries;
    for (const Parameter& parameter : parameters) {
      entries.push_back({text_of(parameter.name), entries.size()});
    }
    return PrefixIndex(std::move(entries));
  };
  const PrefixIndex starts = index_of(std::identity());
  const PrefixIndex ends = index_of(reversed);

  for (const std::string& pattern : patterns) {
    // Only names that begin and end like the pattern can match it.
    const auto by_start = starts.starting_with(pattern.substr(0, pattern.find('*')));
    const auto by_end = ends.starting_with(reversed(pattern.substr(pattern.rfind('*') + 1)));
    bool found = false;
    for (const PrefixIndex::Entry& entry : by_start.size() < by_end.size() ? by_start : by_end) {
      if (matches(pattern, parameters[entry.index].name)) frozen[entry.index] = found = true;
    }
    if (found) continue;
    constexpr std::size_t kListed = 8;
    std::string names;
    for (const Parameter& parameter : parameters.first(std::min(kListed, parameters.size()))) {
      names += concat(names.empty() ? "'" : ", '", parameter.name, "'");
    }
    refuse("cannot freeze '", pattern, "': no parameter has that name; the model has ",
           names.empty() ? "none" : names, parameters.size() > kListed ? " and more" : "");
  }
  return frozen;
}

}  // namespace dagmill
