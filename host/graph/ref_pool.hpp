#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "dagmill/ref.hpp"

namespace dagmill {

/// Returns `refs` as a run if they are evenly spaced, and otherwise appends them to `pool`.
inline RefList store_list(std::span<const Ref> refs, std::vector<Ref>& pool) {
  const auto size = static_cast<std::uint32_t>(refs.size());
  if (size == 0) return {};
  const std::int64_t stride = size == 1 ? 0 : std::int64_t{refs[1].bits()} - refs[0].bits();
  bool is_run = refs.front().kind() == refs.back().kind();
  for (std::size_t i = 2; is_run && i < size; ++i) {
    is_run = std::int64_t{refs[i].bits()} - refs[i - 1].bits() == stride;
  }
  if (is_run) return RefList::run(refs[0], size, static_cast<std::int32_t>(stride));
  pool.insert(pool.end(), refs.begin(), refs.end());
  return {pool.size() - size, size, RefList::kPooled};
}

/// Remembers a result for each long list, so that a pass reads a shared list only once.
template <typename Result>
class ListMemo {
 public:
  template <typename Compute>
  Result get(RefList list, Compute compute) {
    if (list.size <= kShort) return compute();
    const auto [entry, is_new] = results_.try_emplace(list);
    if (is_new) entry->second = compute();
    return entry->second;
  }

 private:
  static constexpr std::uint32_t kShort = 4;

  struct Hash {
    std::size_t operator()(RefList list) const { return list.start * 31 + list.size; }
  };

  std::unordered_map<RefList, Result, Hash> results_;
};

}  // namespace dagmill
