#pragma once

#include <cstddef>
#include <span>
#include <unordered_map>

#include "dagmill/builder.hpp"

namespace dagmill::onnx {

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

/// A builder that holds the parameters of `graph`, its first `input_count` inputs, and only those
/// of its nodes and constants that `outputs` and `others` need. It renumbers `others` to match.
Builder live_part(const Architecture::Data& graph, std::size_t input_count,
                  std::span<const Ref> outputs, std::span<Ref> others);

}  // namespace dagmill::onnx
