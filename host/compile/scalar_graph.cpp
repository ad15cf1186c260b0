#include "host/compile/scalar_graph.hpp"

#include <algorithm>

#include "host/graph/ref_pool.hpp"

namespace dagmill {

RefList ListInterner::intern(std::span<const Ref> refs, std::vector<Ref>& pool) {
  const RefList list = store_list(refs, pool);
  if (!list.pooled()) return list;

  Hasher hasher;
  for (const Ref ref : refs) hasher.add(ref.bits());
  const auto next = static_cast<std::uint32_t>(lists_.size());
  const std::uint32_t found = index_.find_or_add(hasher, next, [&](std::uint32_t other) {
    return std::ranges::equal(refs,
                              std::span(pool).subspan(lists_[other].start, lists_[other].size));
  });
  if (found == next) {
    lists_.push_back(list);
  } else {
    pool.resize(list.start);
  }
  return lists_[found];
}

}  // namespace dagmill
