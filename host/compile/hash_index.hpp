#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "dagmill/ref.hpp"

namespace dagmill {

/// Folds words into a hash.
class Hasher {
 public:
  Hasher& add(std::uint64_t word) {
    state_ = (state_ ^ word) * 0x9E3779B97F4A7C15U;
    state_ ^= state_ >> 32;
    return *this;
  }
  Hasher& add(RefList list) {
    return add(list.start)
        .add(std::uint64_t{list.size} << 32 | static_cast<std::uint32_t>(list.stride));
  }
  [[nodiscard]] std::uint32_t hash() const { return static_cast<std::uint32_t>(state_); }

 private:
  std::uint64_t state_ = 1;
};

/// Finds equal items in an array that the caller keeps. Open addressing, so an insertion does not
/// allocate: a population is compiled afresh in each generation.
class HashIndex {
 public:
  /// The index of an earlier item for which `is_equal(index)` holds; else records `candidate` and
  /// returns it.
  template <typename IsEqual>
  std::uint32_t find_or_add(const Hasher& hasher, std::uint32_t candidate, IsEqual is_equal) {
    if (2 * count_ >= entries_.size()) grow();
    const std::uint32_t hash = hasher.hash();
    for (std::size_t place = hash;; ++place) {
      Entry& entry = entries_[place & (entries_.size() - 1)];
      if (entry.index == kEmpty) {
        entry = {hash, candidate};
        ++count_;
        return candidate;
      }
      if (entry.hash == hash && is_equal(entry.index)) return entry.index;
    }
  }

 private:
  static constexpr std::uint32_t kEmpty = ~std::uint32_t{0};
  struct Entry {
    std::uint32_t hash = 0;
    std::uint32_t index = kEmpty;
  };

  void grow() {
    const std::vector<Entry> old = std::exchange(
        entries_, std::vector<Entry>(std::max<std::size_t>(128, 2 * entries_.size())));
    const std::size_t mask = entries_.size() - 1;
    for (const Entry& entry : old) {
      if (entry.index == kEmpty) continue;
      std::size_t place = entry.hash & mask;
      while (entries_[place].index != kEmpty) place = (place + 1) & mask;
      entries_[place] = entry;
    }
  }

  std::vector<Entry> entries_;
  std::size_t count_ = 0;
};

}  // namespace dagmill
