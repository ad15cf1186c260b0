#include "host/compile/kinds.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "host/graph/message.hpp"

namespace dagmill {
namespace {

using Nodes = std::span<const std::uint32_t>;

class KindFinder {
 public:
  KindFinder(const ScalarGraph& graph, std::uint32_t in_place_parameters)
      : graph_(graph), in_place_parameters_(in_place_parameters) {}

  Kinds find(const Groups& groups) && {
    kinds_.kind_of.reserve(groups.size());
    for (std::uint32_t group = 0; group < groups.size(); ++group) {
      kinds_.kind_of.push_back(intern_kind(groups[group]));
    }
    return std::move(kinds_);
  }

 private:
  [[nodiscard]] const ScalarNode& node(std::uint32_t index) const { return graph_.nodes[index]; }

  // Sets the strides, if the group's weights are a regular grid within θ.
  void try_in_place(Nodes nodes, Kind& kind) const {
    const RefList first = node(nodes[0]).weights;
    if (kind.op != Op::sum || first.size < 2) return;
    const auto node_stride = static_cast<std::int64_t>(
        node(nodes[nodes.size() > 1 ? 1 : 0]).weights.start - first.start);
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      const RefList list = node(nodes[i]).weights;
      if (list.pooled() || list.stride != first.stride ||
          list.start != first.start + i * node_stride) {
        return;
      }
      for (const Ref end : {graph_.refs(list)[0], graph_.refs(list)[list.size - 1]}) {
        if (end.kind() != Ref::Kind::parameter || end.index() >= in_place_parameters_) {
          return;
        }
      }
    }
    kind.in_theta = 1;
    kind.node_stride = static_cast<std::int32_t>(node_stride);
    kind.edge_stride = first.stride;
  }

  std::uint32_t intern_kind(Nodes nodes) {
    constexpr std::uint32_t kMaxKinds = 1U << Group::kKindBits;
    const Epilogue& epilogue = node(nodes[0]).epilogue;
    const auto width = static_cast<std::uint8_t>(nodes.size());
    Kind kind{.op = node(nodes[0]).op,
              .activation = epilogue.activation,
              .width = width,
              .affine = epilogue.is_affine(),
              .edge_stride = width};
    // Irregular strides make a kind each, so they may only use part of the table.
    if (in_place_parameters_ > 0 && kinds_.table.size() < kMaxKinds / 2) {
      try_in_place(nodes, kind);
    }

    const std::pair bounds = {epilogue.low, epilogue.high};
    Hasher hasher;
    for (const std::uint64_t word : std::bit_cast<std::array<std::uint64_t, 2>>(kind)) {
      hasher.add(word);
    }
    hasher.add(std::bit_cast<std::uint64_t>(bounds.first))
        .add(std::bit_cast<std::uint64_t>(bounds.second));
    const std::uint32_t next = static_cast<std::uint32_t>(kinds_.table.size());
    const std::uint32_t found = index_.find_or_add(hasher, next, [&](std::uint32_t other) {
      return kinds_.table[other] == kind && kinds_.bounds[other] == bounds;
    });
    if (found != next) return found;
    if (next == kMaxKinds) {
      refuse("the network clamps to more than ", kMaxKinds / 2,
             " different pairs of bounds, which is the limit");
    }
    kinds_.table.push_back(kind);
    kinds_.bounds.push_back(bounds);
    return next;
  }

  const ScalarGraph& graph_;
  std::uint32_t in_place_parameters_;
  Kinds kinds_;
  HashIndex index_;
};

}  // namespace

Kinds find_kinds(const ScalarGraph& graph, const Groups& groups,
                 std::uint32_t in_place_parameters) {
  return KindFinder(graph, in_place_parameters).find(groups);
}

std::vector<std::uint32_t> running_order(const ScalarGraph& graph, const Groups& groups,
                                         const Waves& waves, const Kinds& kinds) {
  std::vector<std::pair<std::uint64_t, std::uint32_t>> keys(groups.size());
  for (std::uint32_t group = 0; group < groups.size(); ++group) {
    const std::uint64_t shortfall =
        2 * std::uint64_t{kMaxTerms} - groups.sources(graph, group).size();
    keys[group] = {std::uint64_t{waves.wave_of[group]} << 32 |
                       kinds.kind_of[group] << (32 - Group::kKindBits) | shortfall,
                   group};
  }
  if (!std::ranges::is_sorted(keys)) std::ranges::sort(keys);
  std::vector<std::uint32_t> order(keys.size());
  std::ranges::transform(keys, order.begin(), [](const auto& key) { return key.second; });
  return order;
}

}  // namespace dagmill
