#include "host/compile/seeds.hpp"

#include <array>

#include "host/compile/scalar_builder.hpp"

namespace dagmill {
namespace {

std::vector<Ref> add_inputs(ScalarGraph& graph, std::size_t count) {
  std::vector<Ref> inputs(count);
  for (Ref& input : inputs) input = Ref::input(graph.input_count++);
  return inputs;
}

Seeds squared_error(ScalarGraph& graph) {
  const std::size_t count = graph.outputs.size();
  const std::vector<Ref> targets = add_inputs(graph, count);
  ScalarBuilder builder(graph);
  const Ref minus_one = add_constant(graph, -1);
  const Epilogue doubled_mean{.scale = add_constant(graph, 2 / static_cast<double>(count))};
  Seeds seeds;
  std::vector<Term> squares;
  for (std::size_t i = 0; i < count; ++i) {
    const Ref gradient =
        builder.sum(std::array<Term, 2>{{{graph.outputs[i]}, {targets[i], minus_one}}}, Ref::zero(),
                    doubled_mean);
    seeds.gradients.push_back(gradient);
    squares.push_back({gradient, gradient});
  }
  seeds.loss = builder.sum(squares, Ref::zero(),
                           {.scale = add_constant(graph, static_cast<double>(count) / 4)});
  return seeds;
}

// With s = y - max(y), Z = Σ exp(s) and T = Σ t, the loss is T log Z - Σ t s, and its gradient is
// exp(s) T / Z - t.
Seeds cross_entropy(ScalarGraph& graph, std::span<const double> labels) {
  const bool by_index = !labels.empty();
  const std::size_t count = graph.outputs.size();
  const std::vector<Ref> given = add_inputs(graph, by_index ? 1 : count);
  ScalarBuilder builder(graph);
  const Ref minus_one = add_constant(graph, -1);
  const auto subtract = [&](Ref a, Ref b, Activation activation = Activation::identity) {
    return builder.sum(std::array<Term, 2>{{{a}, {b, minus_one}}}, Ref::zero(),
                       Epilogue::of(activation));
  };

  std::vector<Term> outputs;
  for (const Ref output : graph.outputs) outputs.push_back({output});
  const Ref largest = builder.reduce(Op::max, outputs);
  std::vector<Term> targets;
  std::vector<Term> powers;
  std::vector<Term> surprises;
  for (std::size_t i = 0; i < count; ++i) {
    targets.push_back(
        {by_index ? builder.apply(Op::equal, std::array{given[0], add_constant(graph, labels[i])})
                  : given[i]});
    powers.push_back({subtract(graph.outputs[i], largest, Activation::exp)});
    surprises.push_back({targets[i].source, subtract(largest, graph.outputs[i])});
  }
  Ref mass = builder.sum(targets);
  // A label that names no class gives 0 / 0, and so a loss of NaN.
  if (by_index) mass = builder.apply(Op::divide, std::array{mass, mass});
  const Ref total = builder.sum(powers);
  surprises.push_back(
      {mass, builder.sum(std::array{Term{total}}, Ref::zero(), Epilogue::of(Activation::log))});

  Seeds seeds{.loss = builder.sum(surprises)};
  const Ref share = builder.apply(Op::divide, std::array{mass, total});
  for (std::size_t i = 0; i < count; ++i) {
    seeds.gradients.push_back(
        subtract(builder.sum(std::array{Term{powers[i].source, share}}), targets[i].source));
  }
  return seeds;
}

}  // namespace

Seeds add_seeds(ScalarGraph& graph, const Objective& objective) {
  if (!objective.loss) return {add_inputs(graph, graph.outputs.size())};
  return objective.loss == Loss::mse ? squared_error(graph)
                                     : cross_entropy(graph, objective.labels);
}

}  // namespace dagmill
