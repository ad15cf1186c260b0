#include "host/io/onnx/live_part.hpp"

#include <vector>

#include "host/graph/ref_pool.hpp"

namespace dagmill::onnx {
namespace {

bool is_run_of_parameters(RefList list) {
  return !list.pooled() && list.size > 0 && RefSpan(list, {})[0].kind() == Ref::Kind::parameter;
}

// Says for each node's first value whether an output needs the node.
std::vector<bool> find_live(const Architecture::Data& graph, std::span<const Ref> outputs,
                            std::span<const Ref> others) {
  if (graph.nodes.empty()) return {};
  const auto result_count = [&](const Node& node) {
    return graph.functions[node.function].result_count();
  };
  std::vector<bool> is_live(graph.nodes.back().first_value + result_count(graph.nodes.back()));
  const auto mark = [&](Ref ref) {
    if (ref.kind() == Ref::Kind::value) is_live[ref.index()] = true;
  };
  for (const Ref output : outputs) mark(output);
  for (const Ref other : others) mark(other);

  ListMemo<bool> marked;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    for (std::uint32_t i = 1; i < result_count(*node); ++i) {
      if (is_live[node->first_value + i]) is_live[node->first_value] = true;
    }
    if (!is_live[node->first_value]) continue;
    mark(node->bias);
    for (const RefList list : {node->sources, node->weights}) {
      if (is_run_of_parameters(list)) continue;
      marked.get(list, [&] {
        for (const Ref ref : RefSpan(list, graph.pool)) mark(ref);
        return true;
      });
    }
  }
  return is_live;
}

}  // namespace

Builder live_part(const Architecture::Data& graph, std::size_t input_count,
                  std::span<const Ref> outputs, std::span<Ref> others) {
  Builder builder;
  builder.add_inputs(input_count);
  for (const Parameter& parameter : graph.parameters) {
    builder.add_parameter(parameter.name, parameter.shape, parameter.trainable, parameter.defaults);
  }

  const std::vector<bool> is_live = find_live(graph, outputs, others);
  std::vector<Ref> values(is_live.size());
  std::vector<Ref> constants(graph.constants.size());
  const auto copy_ref = [&](Ref ref) {
    if (ref.kind() == Ref::Kind::value) return values[ref.index()];
    if (!ref || ref.kind() != Ref::Kind::constant) return ref;
    Ref& constant = constants[ref.index()];
    if (!constant) constant = builder.constant(graph.constants[ref.index()]);
    return constant;
  };
  ListMemo<RefList> lists;
  std::vector<Ref> refs;
  const auto copy_list = [&](RefList list) {
    if (is_run_of_parameters(list)) return list;
    return lists.get(list, [&] {
      refs.clear();
      for (const Ref ref : RefSpan(list, graph.pool)) refs.push_back(copy_ref(ref));
      return builder.add_list(refs);
    });
  };

  std::vector<std::optional<Builder::FunctionId>> functions(graph.functions.size());
  for (const Node& node : graph.nodes) {
    if (!is_live[node.first_value]) continue;
    const Function& function = graph.functions[node.function];
    std::optional<Builder::FunctionId>& id = functions[node.function];
    if (!id) id = builder.add_function(function);
    const RefList sources = copy_list(node.sources);
    const RefList weights = copy_list(node.weights);
    const Ref first = builder.add_node(*id, sources, weights, copy_ref(node.bias));
    for (std::uint32_t i = 0; i < function.result_count(); ++i) {
      values[node.first_value + i] = first + i;
    }
  }
  for (const Ref output : outputs) builder.add_output(copy_ref(output));
  for (Ref& other : others) other = copy_ref(other);
  return builder;
}

}  // namespace dagmill::onnx
