#include "host/io/models/wann.hpp"

#include <array>
#include <cmath>
#include <utility>

#include "dagmill/builder.hpp"
#include "host/graph/message.hpp"

// Entry (i, j) is the weight from node i to node j, and the last column is node i's activation.
// Node 0 is the constant 1, the inputs follow it, and the outputs come last.

namespace dagmill::io {
namespace {

// By WANN's numbers, from 1. It calls the seventh "inverse".
constexpr auto kActivations = std::to_array<std::string_view>(
    {"identity", "step", "sin(3.141592653589793 * x)", "exp(-0.5 * square(x))", "tanh", "sigmoid",
     "-x", "abs", "relu", "cos(3.141592653589793 * x)", "square"});

bool is_edge(double weight) { return weight != 0 && !std::isnan(weight); }

Function activation_of(MatrixView<const double> table, std::size_t node) {
  const double number = table.row(node).back();
  if (!(number >= 1 && number <= kActivations.size()) || number != std::floor(number)) {
    refuse("node ", node, " (row ", node + 1, ") has the activation ", number, ", but WANN's are ",
           "numbered from 1 to ", kActivations.size());
  }
  return {Reduce::sum, kActivations[static_cast<std::size_t>(number) - 1]};
}

// Returns the number of edges.
std::int64_t check_table(MatrixView<const double> table, std::size_t inputs, std::size_t outputs) {
  const std::size_t nodes = table.rows;
  if (table.columns != nodes + 1) {
    refuse("a WANN file has N rows of N + 1 numbers, but this has ", nodes, " rows of ",
           table.columns);
  }
  if (inputs >= nodes || outputs >= nodes - inputs) {
    refuse("the file has ", nodes, " nodes, too few for the constant, ", inputs, " inputs and ",
           outputs, " outputs");
  }
  std::int64_t edges = 0;
  for (std::size_t from = 0; from < nodes; ++from) {
    for (std::size_t to = 0; to < nodes; ++to) {
      if (!is_edge(table.row(from)[to])) continue;
      if (to <= from) {
        refuse("the edge ", from, " -> ", to, " (row ", from + 1, ", column ", to + 1, ") does ",
               "not lead to a later node. Only feed-forward networks can be evaluated");
      }
      if (to <= inputs) {
        refuse("node ", to, " has an edge from node ", from, ", so it is not one of ", inputs,
               " inputs. The count of inputs leaves out the constant");
      }
      ++edges;
    }
  }
  return edges;
}

}  // namespace

Model from_wann(MatrixView<const double> table, std::size_t inputs, std::size_t outputs,
                std::optional<double> shared_weight) {
  const std::int64_t edges = check_table(table, inputs, outputs);
  Builder builder;
  builder.description().precision = Precision::float64;
  const Ref first_weight = builder.add_parameter("weight", shared_weight ? Shape{} : Shape{edges});
  std::vector<double> theta;
  if (shared_weight) theta.push_back(*shared_weight);
  const auto add_weight = [&](double weight) {
    if (!shared_weight) theta.push_back(weight);
    return first_weight + (std::ssize(theta) - 1);
  };

  std::vector<Ref> values = {Ref::one()};
  for (std::size_t input = 0; input < inputs; ++input) values.push_back(builder.add_inputs(1));
  for (std::size_t node = values.size(); node < table.rows; ++node) {
    const Ref bias = is_edge(table.row(0)[node]) ? add_weight(table.row(0)[node]) : Ref();
    std::vector<Ref> sources;
    std::vector<Ref> weights;
    for (std::size_t from = 1; from < node; ++from) {
      if (!is_edge(table.row(from)[node])) continue;
      sources.push_back(values[from]);
      weights.push_back(add_weight(table.row(from)[node]));
    }
    const RefList source_list = builder.add_list(sources);
    values.push_back(builder.add_node(builder.add_function(activation_of(table, node)), source_list,
                                      builder.add_list(weights), bias));
    builder.description().node_names.push_back(std::to_string(node));
  }
  for (const Ref output : std::span(values).last(outputs)) builder.add_output(output);
  return {std::move(builder).build(), Checkpoint(std::move(theta))};
}

}  // namespace dagmill::io
