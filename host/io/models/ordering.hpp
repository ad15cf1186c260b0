#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>
#include <span>
#include <string>
#include <vector>

// Puts edges and nodes that come in any order into the order that an Architecture needs.

namespace dagmill::io {

/// Stands for a source that is not a node.
inline constexpr std::uint32_t kNoNode = UINT32_MAX;

/// The edges into each node, in the order in which they were given.
class EdgesByTarget {
 public:
  /// `target_of(edge)` is below `node_count`, and there are at most `limits::kValues` edges.
  template <typename TargetOf>
  EdgesByTarget(std::size_t node_count, std::size_t edge_count, TargetOf target_of)
      : offsets_(node_count + 1), edges_(edge_count) {
    for (std::size_t edge = 0; edge < edge_count; ++edge) ++offsets_[target_of(edge)];
    std::partial_sum(offsets_.begin(), offsets_.end(), offsets_.begin());
    for (std::size_t edge = edge_count; edge-- > 0;) {
      edges_[--offsets_[target_of(edge)]] = static_cast<std::uint32_t>(edge);
    }
  }

  [[nodiscard]] std::span<const std::uint32_t> operator[](std::size_t node) const {
    return std::span(edges_).subspan(offsets_[node], offsets_[node + 1] - offsets_[node]);
  }

 private:
  std::vector<std::uint32_t> offsets_;
  std::vector<std::uint32_t> edges_;
};

using NodeNamer = std::function<std::string(std::uint32_t node)>;

/// Throws the InputError for nodes that each feed the next, and the last the first.
[[noreturn]] void refuse_cycle(std::span<const std::uint32_t> cycle, const NodeNamer& name_of);

/// Lists the nodes so that each follows its sources, keeping their order if it is already such.
/// `edges_of(node)` is a span, and `source_of` maps an element of it to a node or to `kNoNode`.
template <typename EdgesOf, typename SourceOf>
std::vector<std::uint32_t> topological_order(std::size_t node_count, EdgesOf edges_of,
                                             SourceOf source_of, const NodeNamer& name_of) {
  enum class State : std::uint8_t { unseen, on_path, listed };
  std::vector<State> states(node_count);
  std::vector<std::uint32_t> next_edge(node_count);
  std::vector<std::uint32_t> order;
  order.reserve(node_count);
  std::vector<std::uint32_t> path;  // Of a depth-first search: each node reads the next.

  const auto visit = [&](std::uint32_t node) {
    if (node == kNoNode || states[node] == State::listed) return;
    if (states[node] == State::on_path) {
      std::vector<std::uint32_t> cycle(std::ranges::find(path, node), path.end());
      std::reverse(cycle.begin() + 1, cycle.end());
      refuse_cycle(cycle, name_of);
    }
    states[node] = State::on_path;
    path.push_back(node);
  };
  for (std::uint32_t root = 0; root < node_count; ++root) {
    for (visit(root); !path.empty();) {
      const std::uint32_t node = path.back();
      if (const auto edges = edges_of(node); next_edge[node] < edges.size()) {
        visit(source_of(edges[next_edge[node]++]));
      } else {
        states[node] = State::listed;
        order.push_back(node);
        path.pop_back();
      }
    }
  }
  return order;
}

}  // namespace dagmill::io
