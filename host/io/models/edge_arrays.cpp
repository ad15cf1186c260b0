#include <utility>

#include "dagmill/limits.hpp"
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

}  // namespace

Model from_edges(const EdgeArrays& graph) {
  if (graph.node_count > limits::kValues) {
    refuse("the network has more than ", limits::kValues, " nodes, which is the limit");
  }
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

  const auto inputs = static_cast<std::int64_t>(graph.input_count);
  const auto node_of = [&](std::int64_t vertex) {
    return vertex < inputs ? io::kNoNode : static_cast<std::uint32_t>(vertex - inputs);
  };
  const io::EdgesByTarget edges(graph.node_count, graph.targets.size(),
                                [&](std::size_t edge) { return node_of(graph.targets[edge]); });
  const std::vector<std::uint32_t> order = io::topological_order(
      graph.node_count, [&](std::uint32_t node) { return edges[node]; },
      [&](std::uint32_t edge) { return node_of(graph.sources[edge]); },
      [&](std::uint32_t node) { return std::to_string(inputs + node); });

  std::vector<Ref> values(graph.node_count);
  const auto value_of = [&](std::int64_t vertex) {
    return vertex < inputs ? Ref::input(0) + vertex : values[node_of(vertex)];
  };
  io::SharedLists lists(builder);
  std::vector<Ref> refs;
  for (const std::uint32_t node : order) {
    const std::size_t function = function_index(graph, node);
    Ref bias = biases ? biases + node : Ref();
    if (bias && !graph.functions.empty() && graph.functions[function].reduce() != Reduce::sum) {
      if (graph.biases[node] != 0) refuse("node ", inputs + node, " has a bias, but is not a sum");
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
