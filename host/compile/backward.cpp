#include "host/compile/backward.hpp"

#include "host/compile/elementary.hpp"
#include "host/compile/levelize.hpp"
#include "host/compile/simplify.hpp"

namespace dagmill {
namespace {

// Returns which output each is.
std::vector<std::uint32_t> add_outputs(ScalarGraph& graph, std::span<const Ref> refs) {
  constexpr std::uint32_t kAbsent = ~std::uint32_t{0};
  std::vector<std::uint32_t> output_of(graph.input_count + graph.nodes.size(), kAbsent);
  std::vector<std::uint32_t> outputs;
  outputs.reserve(refs.size());
  for (const Ref ref : refs) {
    std::uint32_t& output = output_of[value_index(graph, ref)];
    if (output == kAbsent) {
      output = static_cast<std::uint32_t>(graph.outputs.size());
      graph.outputs.push_back(ref);
    }
    outputs.push_back(output);
  }
  return outputs;
}

}  // namespace

Backward append_backward(ScalarGraph& graph, const Objective& objective,
                         std::size_t parameter_count) {
  graph = make_elementary(std::move(graph));
  std::vector<Ref> wanted(objective.for_inputs ? graph.input_count : 0);
  for (std::uint32_t input = 0; input < wanted.size(); ++input) wanted[input] = Ref::input(input);
  const Seeds seeds = add_seeds(graph, objective);
  Derivative derivative = differentiate(graph, seeds.gradients, wanted);
  graph.outputs = derivative.input_gradients;

  Backward backward{.input_gradient_count = graph.outputs.size(),
                    .loss = Ref::parameter(static_cast<std::uint32_t>(parameter_count))};
  // The loss is summed over the rows as if it were the delta of one more bias.
  if (seeds.loss) derivative.weighted_nodes.push_back({.delta = seeds.loss, .bias = backward.loss});
  backward.patches = make_patches(graph, derivative);
  backward.output_of_operand = add_outputs(graph, backward.patches.operands);
  drop_dead_nodes(graph);
  return backward;
}

}  // namespace dagmill
