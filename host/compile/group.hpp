#pragma once

#include <optional>
#include <span>
#include <vector>

#include "host/compile/scalar_graph.hpp"

namespace dagmill {

/// The live nodes of a graph, divided into groups. Groups are in topological order, and those that
/// read the same sources are neighbours.
struct Groups {
  std::vector<std::uint32_t> nodes;     ///< Group after group.
  std::vector<std::uint32_t> starts;    ///< Where each group starts in `nodes`, and then the end.
  std::vector<std::uint32_t> group_of;  ///< By node.

  [[nodiscard]] std::uint32_t size() const { return static_cast<std::uint32_t>(starts.size() - 1); }
  std::span<const std::uint32_t> operator[](std::uint32_t group) const {
    return std::span(nodes).subspan(starts[group], starts[group + 1] - starts[group]);
  }
  [[nodiscard]] RefSpan sources(const ScalarGraph& graph, std::uint32_t group) const {
    return graph.refs(graph.nodes[nodes[starts[group]]].sources);
  }
};

/// Joins sums with the same sources and the same form of epilogue, up to `max_width` at a time.
/// Such nodes cannot depend on each other, so this comes before the waves.
///
/// With `needs_grids`, nodes whose weights are not evenly spaced from one to the next stay alone.
Groups group(const ScalarGraph& graph, int max_width, bool needs_grids = false);

/// The distance from each node's weights to the next's, if they are runs that form a regular grid.
std::optional<std::int64_t> grid_stride(const ScalarGraph& graph,
                                        std::span<const std::uint32_t> nodes);

}  // namespace dagmill
