#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>

#include "dagmill/builder.hpp"

namespace dagmill::io {

/// Stores equal lists once, which saves memory and shows the compiler which nodes form a group.
class SharedLists {
 public:
  explicit SharedLists(Builder& builder) : builder_(builder) {}

  RefList add(std::span<const Ref> refs) {
    if (refs.size() < kShortest) return builder_.add_list(refs);
    std::uint64_t hash = 0;
    for (const Ref ref : refs) hash = (hash ^ hash >> 32 ^ ref.bits()) * 0x9E3779B97F4A7C15U;
    RefList& list = lists_[hash];
    if (!equal(RefSpan(list, builder_.data().pool), refs)) list = builder_.add_list(refs);
    return list;
  }

 private:
  // The table's entry for a shorter list would cost more than sharing it could save.
  static constexpr std::size_t kShortest = 8;

  static bool equal(RefSpan stored, std::span<const Ref> refs) {
    if (stored.size() != refs.size()) return false;
    for (std::size_t i = 0; i < refs.size(); ++i) {
      if (stored[i] != refs[i]) return false;
    }
    return true;
  }

  Builder& builder_;
  std::unordered_map<std::uint64_t, RefList> lists_;
};

}  // namespace dagmill::io
