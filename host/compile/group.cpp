#include "host/compile/group.hpp"

#include <algorithm>
#include <bit>

namespace dagmill {
namespace {

bool can_share_loads(const ScalarNode& left, const ScalarNode& right) {
  return left.sources == right.sources && left.epilogue.activation == right.epilogue.activation &&
         left.epilogue.is_affine() == right.epilogue.is_affine() &&
         left.epilogue.low == right.epilogue.low && left.epilogue.high == right.epilogue.high;
}

void keep_only_grids(const ScalarGraph& graph, Groups& groups) {
  std::vector<std::uint32_t> starts;
  for (std::uint32_t index = 0; index < groups.size(); ++index) {
    const std::size_t pieces = grid_stride(graph, groups[index]) ? 1 : groups[index].size();
    for (std::uint32_t i = 0; i < pieces; ++i) starts.push_back(groups.starts[index] + i);
  }
  starts.push_back(groups.starts.back());
  groups.starts = std::move(starts);
}

}  // namespace

std::optional<std::int64_t> grid_stride(const ScalarGraph& graph,
                                        std::span<const std::uint32_t> nodes) {
  const RefList first = graph.nodes[nodes[0]].weights;
  const std::uint64_t stride =
      graph.nodes[nodes[nodes.size() > 1 ? 1 : 0]].weights.start - first.start;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const RefList list = graph.nodes[nodes[i]].weights;
    if (list.pooled() || list.stride != first.stride || list.start != first.start + i * stride) {
      return std::nullopt;
    }
  }
  return static_cast<std::int64_t>(stride);
}

Groups group(const ScalarGraph& graph, int max_width, bool needs_grids) {
  const auto node_count = static_cast<std::uint32_t>(graph.nodes.size());

  // A family is the nodes that could share loads, and goes by the index of its first.
  std::vector<std::uint32_t> family_of(node_count);
  std::vector<std::uint32_t> family_size(node_count);
  HashIndex families;
  for (std::uint32_t index = 0; index < node_count; ++index) {
    const ScalarNode& node = graph.nodes[index];
    if (node.dead) continue;
    family_of[index] = index;
    if (node.op == Op::sum && node.sources.size > 1) {
      Hasher hasher;
      hasher.add(node.sources)
          .add(std::bit_cast<std::uint64_t>(node.epilogue.low))
          .add(std::bit_cast<std::uint64_t>(node.epilogue.high));
      family_of[index] = families.find_or_add(hasher, index, [&](std::uint32_t other) {
        return can_share_loads(graph.nodes[other], node);
      });
    }
    ++family_size[family_of[index]];
  }

  Groups groups;
  std::vector<std::uint32_t> next_place(node_count);
  std::uint32_t placed = 0;
  for (std::uint32_t family = 0; family < node_count; ++family) {
    next_place[family] = placed;
    for (std::uint32_t left = family_size[family]; left > 0;) {
      const std::uint32_t width =
          std::bit_floor(std::min(left, static_cast<std::uint32_t>(max_width)));
      groups.starts.push_back(placed);
      placed += width;
      left -= width;
    }
  }
  groups.starts.push_back(placed);

  groups.nodes.resize(placed);
  for (std::uint32_t index = 0; index < node_count; ++index) {
    if (!graph.nodes[index].dead) groups.nodes[next_place[family_of[index]]++] = index;
  }
  if (needs_grids) keep_only_grids(graph, groups);
  groups.group_of.resize(node_count);
  for (std::uint32_t index = 0; index < groups.size(); ++index) {
    for (const std::uint32_t node : groups[index]) groups.group_of[node] = index;
  }
  return groups;
}

}  // namespace dagmill
