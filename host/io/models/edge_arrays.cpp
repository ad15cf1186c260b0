#include <algorithm>
#include <iterator>
#include <utility>

#include "dagmill/sparse.hpp"
#include "host/graph/message.hpp"
#include "host/io/models/ordering.hpp"
#include "host/io/models/shared_lists.hpp"

namespace dagmill {
namespace {

void check_range(std::span<const std::int64_t> indices, const char* array, std::size_t first,
                 std::size_t end, const char* what) {
  for (std::size_t i = 0; i < indices.size(); ++i) {
    if (std::cmp_less(indices[i], first) || std::cmp_greater_equal(indices[i], end)) {
      refuse(array, "[", i, "] is ", indices[i], ", but ", what, " are numbered from ", first,
             " to below ", end);
    }
  }
}

void check_arrays(const EdgeArrays& graph) {
  const std::size_t edges = graph.sources.size();
  if (graph.targets.size() != edges || graph.weights.size() != edges) {
    refuse("there are ", edges, " sources, ", graph.targets.size(), " targets and ",
           graph.weights.size(), " weights; each edge needs one of each");
  }
  const auto check_one_for_each_node = [&](std::size_t count, const char* what) {
    if (count == 0 || count == graph.node_count) return;
    refuse("there are ", count, " ", what, " for ", graph.node_count, " nodes");
  };
  check_one_for_each_node(graph.biases.size(), "biases");
  check_one_for_each_node(graph.function_indices.size(), "function indices");
  if (graph.function_indices.empty() && graph.functions.size() > 1) {
    check_one_for_each_node(graph.functions.size(), "functions");
  }
  for (const Function& function : graph.functions) {
    if (function.result_count() != 1) refuse("each function must return exactly one value");
  }

  const std::size_t vertices = graph.input_count + graph.node_count;
  check_range(graph.sources, "sources", 0, vertices, "the vertices");
  check_range(graph.targets, "targets", graph.input_count, vertices, "the nodes");
  check_range(graph.outputs, "outputs", 0, vertices, "the vertices");
  check_range(graph.function_indices, "function_indices", 0, graph.functions.size(),
              "the functions");
}

std::size_t function_index(const EdgeArrays& graph, std::size_t node) {
  if (graph.function_indices.empty()) return graph.functions.size() > 1 ? node : 0;
  return static_cast<std::size_t>(graph.function_indices[node]);
}

// Counts the nodes from 0. Where the vertices are too many for the arrays to name them all, only
// those that they name are nodes.
class NodeNumbers {
 public:
  explicit NodeNumbers(const EdgeArrays& graph)
      : inputs_(static_cast<std::int64_t>(graph.input_count)), count_(graph.node_count) {
    if (count_ <= 2 * graph.sources.size() + graph.outputs.size()) return;
    for (const auto& vertices : {graph.sources, graph.targets, graph.outputs}) {
      std::ranges::copy_if(vertices, std::back_inserter(named_),
                           [&](std::int64_t vertex) { return vertex >= inputs_; });
    }
    std::ranges::sort(named_);
    named_.erase(std::ranges::unique(named_).begin(), named_.end());
    count_ = named_.size();
  }

  [[nodiscard]] std::size_t count() const { return count_; }
  [[nodiscard]] std::uint32_t node_of(std::int64_t vertex) const {
    if (vertex < inputs_) return io::kNoNode;
    return static_cast<std::uint32_t>(named_.empty() ? vertex - inputs_
                                                     : std::ranges::lower_bound(named_, vertex) -
                                                           named_.begin());
  }
  [[nodiscard]] std::int64_t vertex_of(std::uint32_t node) const {
    return named_.empty() ? inputs_ + node : named_[node];
  }

 private:
  std::int64_t inputs_;
  std::size_t count_;
  std::vector<std::int64_t> named_;
};

// Such a vertex is a constant. That may be meant, or the vertices may have been counted from 1.
void tell_of_unfed(const EdgeArrays& graph, const NodeNumbers& nodes,
                   const io::EdgesByTarget& edges) {
  for (const auto& [vertices, array] :
       {std::pair{graph.sources, "sources"}, {graph.outputs, "outputs"}}) {
    const auto unfed = std::ranges::find_if(vertices, [&](std::int64_t vertex) {
      const std::uint32_t node = nodes.node_of(vertex);
      return node != io::kNoNode && edges[node].empty();
    });
    if (unfed == vertices.end()) continue;
    return graph.notice(concat(array, "[", unfed - vertices.begin(), "] is vertex ", *unfed,
                               ", which is not an input and which no edge feeds, so it is a "
                               "constant. Vertices count from 0, and the inputs are those below ",
                               graph.input_count));
  }
}

}  // namespace

Model from_edges(const EdgeArrays& graph) {
  Builder builder;
  builder.description().precision = graph.precision;
  builder.add_inputs(graph.input_count);
  check_arrays(graph);
  const Ref weights = builder.add_parameter("weight", {std::ssize(graph.weights)});
  const Ref biases =
      graph.biases.empty() ? Ref() : builder.add_parameter("bias", {std::ssize(graph.biases)});
  std::vector<Builder::FunctionId> functions;
  for (const Function& function : graph.functions) {
    functions.push_back(builder.add_function(function));
  }
  if (functions.empty()) functions.push_back(builder.add_function({}));

  const NodeNumbers nodes(graph);
  const io::EdgesByTarget edges(nodes.count(), graph.targets.size(), [&](std::size_t edge) {
    return nodes.node_of(graph.targets[edge]);
  });
  const std::vector<std::uint32_t> order = io::topological_order(
      nodes.count(), [&](std::uint32_t node) { return edges[node]; },
      [&](std::uint32_t edge) { return nodes.node_of(graph.sources[edge]); },
      [&](std::uint32_t node) { return std::to_string(nodes.vertex_of(node)); });
  if (graph.notice) tell_of_unfed(graph, nodes, edges);

  const auto inputs = static_cast<std::int64_t>(graph.input_count);
  std::vector<Ref> values(nodes.count());
  const auto value_of = [&](std::int64_t vertex) {
    return vertex < inputs ? Ref::input(0) + vertex : values[nodes.node_of(vertex)];
  };
  io::SharedLists lists(builder);
  std::vector<Ref> refs;
  for (const std::uint32_t node : order) {
    const std::int64_t place = nodes.vertex_of(node) - inputs;  // In the arrays of nodes.
    const std::size_t function = function_index(graph, place);
    Ref bias = biases ? biases + place : Ref();
    if (bias && !graph.functions.empty() && graph.functions[function].reduce() != Reduce::sum) {
      if (graph.biases[place] != 0)
        refuse("node ", inputs + place, " has a bias, but is not a sum");
      bias = {};
    }
    refs.clear();
    for (const std::uint32_t edge : edges[node]) refs.push_back(value_of(graph.sources[edge]));
    const RefList sources = lists.add(refs);
    refs.clear();
    for (const std::uint32_t edge : edges[node]) refs.push_back(weights + edge);
    values[node] = builder.add_node(functions[function], sources, builder.add_list(refs), bias);
  }
  for (const std::int64_t vertex : graph.outputs) builder.add_output(value_of(vertex));

  std::vector<double> theta;
  theta.reserve(graph.weights.size() + graph.biases.size());
  theta.insert(theta.end(), graph.weights.begin(), graph.weights.end());
  theta.insert(theta.end(), graph.biases.begin(), graph.biases.end());
  return {std::move(builder).build(), Checkpoint(std::move(theta))};
}

}  // namespace dagmill
