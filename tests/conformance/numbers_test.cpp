// What one model gives, on every kernel.

#include <array>

#include "host/runtime/member.hpp"
#include "tests/conformance/backend.hpp"
#include "tests/support/pinned_activations.hpp"

namespace dagmill::conformance {
namespace {

// Each operation, as an expression and as a node's reduction, on three inputs.
Model every_operation() {
  Builder builder;
  const Ref x = builder.add_inputs(3);
  const std::vector<Argument> arguments = {x, x + 1, x + 2};
  for (const std::string_view text : {"a[0] - a[1]",
                                      "a[0] * a[1] + a[2]",
                                      "a[0] / a[1]",
                                      "pow(a[0], a[1])",
                                      "pow(a[0], 0)",
                                      "pow(1, a[0])",
                                      "pow(a[0], 2)",
                                      "pow(a[0], 0.5)",
                                      "less(a[0], a[1])",
                                      "equal(a[0], a[1])",
                                      "where(a[0], a[1], a[2])",
                                      "where(1, a[1], a[2])",
                                      "where(a[0], 2, 2)",
                                      "a[0] - a[0]",
                                      "max(-1, min(a[0], 2))",
                                      "min(relu(a[0]), -1)",
                                      "max(a[0], inf)",
                                      "-2 * relu(1 - a[0])",
                                      "median(a[0], a[1])",
                                      "median(a[0], a[1], a[2], 0.25)",
                                      "logsumexp(a[0])",
                                      "softmax(a[0], a[1], a[2])",
                                      "log_softmax(a[0], a[1])",
                                      "softmax(a[0])"}) {
    const Function function = Function::of_arguments(text);
    const Ref first = builder.add_node(arguments, function);
    for (std::uint32_t i = 0; i < function.result_count(); ++i) builder.add_output(first + i);
  }
  for (const Reduce reduce : {Reduce::sum, Reduce::product, Reduce::max, Reduce::min, Reduce::mean,
                              Reduce::median, Reduce::maxabs, Reduce::logsumexp}) {
    builder.add_output(builder.add_node(arguments, reduce));
    builder.add_output(builder.add_node({{x, builder.constant(-2)}, Ref::one(), x + 1}, reduce));
    builder.add_output(builder.add_node(std::span<const Argument>(), reduce));
  }
  return Model(std::move(builder).build());
}

// A layer that is dense but for one missing edge in each node, which invites a group to fill it.
Model nearly_dense_layer() {
  constexpr std::uint32_t kWidth = 24;
  Builder builder;
  const Ref x = builder.add_inputs(kWidth);
  for (std::uint32_t node = 0; node < kWidth; ++node) {
    std::vector<Argument> arguments;
    for (std::uint32_t i = 0; i < kWidth; ++i) {
      if (i != node) arguments.emplace_back(x + i, builder.constant(1.0 / (1 + i + 2 * node)));
    }
    builder.add_output(builder.add_node(arguments, Activation::relu));
  }
  return Model(std::move(builder).build());
}

// For each output, whether a path leads to it from `input`.
std::vector<bool> outputs_reached(const Architecture& architecture, Ref input) {
  std::vector<bool> values;
  const auto reached = [&](Ref ref) {
    return ref == input || (ref.kind() == Ref::Kind::value && values[ref.index()]);
  };
  for (const Node& node : architecture.nodes()) {
    bool any = node.bias && reached(node.bias);
    for (const Ref source : architecture.refs(node.sources)) any |= reached(source);
    for (const Ref weight : architecture.refs(node.weights)) any |= reached(weight);
    values.insert(values.end(), architecture.function(node).result_count(), any);
  }
  std::vector<bool> outputs;
  for (const Ref output : architecture.outputs()) outputs.push_back(reached(output));
  return outputs;
}

// Relative errors, so the bounds are those of gelu's tail: see the reference's test.
TEST_P(EveryKernel, MatchesPinnedActivations) {
  expect_pinned_activations(
      *backend_.options.precision, backend_.is_single() ? 1e-5 : 3e-13,
      [&](const Rows& inputs) { return backend_.evaluate(every_activation(), inputs); });
}

TEST_P(EveryKernel, TreatsInfinityAndNanAsTheReferenceDoes) {
  constexpr std::array kValues = {0.0, 1.0, -1.0, -2.5, 1000.0, kInf, -kInf, kNan};
  Rows inputs(512, 3);
  for (std::size_t row = 0; row < inputs.rows(); ++row) {
    for (std::size_t i = 0; i < 3; ++i) inputs(row, i) = kValues[(row >> 3 * i) % 8];
  }
  const Model model = every_operation();
  const Rows want = backend_.is_single() ? reference_outputs<float>(model, inputs)
                                         : reference_outputs(model, inputs);
  EXPECT_TRUE(is_close(backend_.evaluate(model, inputs), want, backend_.tolerance()));
}

TEST_P(EveryKernel, MatchesReferenceOnRandomNetworks) {
  for (const RandomDagOptions options :
       {RandomDagOptions{.seed = 1},
        {.inputs = 1, .nodes = 1, .outputs = 1, .seed = 2},
        {.inputs = 37, .nodes = 120, .outputs = 35, .fan_in = 21, .seed = 3},
        {.inputs = 3, .outputs = 9, .fan_in = 2, .seed = 4}}) {
    EXPECT_TRUE(backend_.matches_reference(random_dag(options), 41)) << "seed " << options.seed;
  }
}

TEST_P(EveryKernel, MatchesReferenceOnLayers) {
  EXPECT_TRUE(backend_.matches_reference(radix_net({.width = 64, .layers = 3}), 35));
  EXPECT_TRUE(backend_.matches_reference(radix_net({64, 3, true}), 3));
  EXPECT_TRUE(backend_.matches_reference(scattered_net({70, 3, 9}), 35));
  for (const double density : {0.1, 0.8, 1.0}) {
    EXPECT_TRUE(backend_.matches_reference(pruned_mlp({{33, 47, 30, 5}, density}), 35)) << density;
  }
}

TEST_P(EveryKernel, GivesTheBitsOfTheDevicesOwnChoiceAtAnyBatchSize) {
  const Model model = random_dag({.seed = 5});
  const Rows inputs = backend_.rows(140, model.input_count());
  Backend usual = backend_;
  // The baseline may have no fused multiply-add; the other instruction sets agree.
  const bool is_baseline = backend_.options.tuning.instruction_set == "baseline";
  usual.options.tuning = {.instruction_set = is_baseline ? "baseline" : ""};
  usual.options.threads = 1;
  const Rows want = usual.evaluate(model, inputs);
  ASSERT_TRUE(is_close(want, reference_outputs(model, inputs), backend_.tolerance()));

  const Evaluator evaluator(model, backend_.options);
  for (const std::size_t count :
       {0, 1, 2, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129}) {
    const std::size_t first = count % 11;
    EXPECT_TRUE(has_same_bits(backend_.evaluate(evaluator, slice(inputs, first, count)),
                              slice(want, first, count)));
  }
}

TEST_P(EveryKernel, GivesTheSameNumbersHoweverItIsCompiled) {
  const Model model = random_dag({.seed = 6});
  const Rows inputs = backend_.rows(19, model.input_count());
  const Rows want = backend_.evaluate(model, inputs);
  Tuning& tuning = backend_.options.tuning;
  for (const int width : {1, 2, 4}) {
    tuning.group_width = width;
    tuning.specialize = width != 2;
    if (backend_.options.device.kind == Device::Kind::cuda) {
      tuning.block_threads = 32 * (2 * width - 1);
    }
    EXPECT_TRUE(is_close(backend_.evaluate(model, inputs), want, 0)) << "width " << width;
  }
}

// On the CPU, wide tiles take such gathers a cache's worth of sources at a time.
TEST_P(EveryKernel, KeepsTheBitsOfLongGathers) {
  constexpr std::uint32_t kInputs = 340;
  constexpr std::uint32_t kNodes = 100;
  const Rows noise = random_rows<double>(kNodes, kInputs);
  Builder builder;
  const Ref x = builder.add_inputs(kInputs);
  for (std::uint32_t node = 0; node < kNodes; ++node) {
    // Some nodes go backwards, some stop early, and one has no edge at all.
    std::vector<Argument> arguments = {{Ref::one(), builder.constant(0.25)}};
    for (std::uint32_t i = 0; i < (node % 10 == 0 ? 3 * node : kInputs); ++i) {
      if (std::abs(noise(node, i)) > 0.15) continue;
      arguments.emplace_back(x + (node % 7 == 0 ? kInputs - 1 - i : i),
                             builder.constant(noise(node, i)));
    }
    builder.add_output(
        builder.add_node(arguments, {Reduce::sum, node % 2 == 0 ? "relu" : "tanh(2 * x + 1)"}));
  }
  builder.add_output(builder.add_node({{x, builder.constant(2)}, x + 1}, Reduce::max));
  builder.add_output(builder.add_node({{x, x + 1}}));
  const Model model(std::move(builder).build());

  ASSERT_TRUE(compile(model, {Device::cpu(), Precision::float32}).loaded->cpu_tape.blocked);

  const Rows inputs = backend_.rows(70, kInputs);
  const Rows got = backend_.evaluate(model, inputs);
  EXPECT_TRUE(is_close(got, reference_outputs(model, inputs), backend_.tolerance()));
  backend_.options.tuning = {.instruction_set = backend_.options.tuning.instruction_set};
  EXPECT_TRUE(has_same_bits(backend_.evaluate(model, slice(inputs, 3, 4)), slice(got, 3, 4)));
}

TEST_P(EveryKernel, PassesInfinityOnlyAlongEdges) {
  for (const Model& model :
       {random_dag({.inputs = 30, .nodes = 100, .outputs = 60, .fan_in = 2, .seed = 7}),
        radix_net({.width = 64, .layers = 1}), nearly_dense_layer()}) {
    // Row i has infinity in input i. The last row has none, and lies beside those that do.
    const std::size_t width = model.input_count();
    const Evaluator evaluator(model, backend_.options);
    Rows inputs = backend_.rows(width + 1, width);
    Rows want = backend_.evaluate(evaluator, inputs);
    for (std::size_t i = 0; i < width; ++i) inputs(i, i) = kInf;
    const Rows got = backend_.evaluate(evaluator, inputs);

    std::size_t unreached = 0;
    for (std::uint32_t i = 0; i < width; ++i) {
      const std::vector<bool> reached = outputs_reached(model.architecture(), Ref::input(i));
      for (std::size_t column = 0; column < reached.size(); ++column) {
        if (reached[column]) want(i, column) = got(i, column);
        unreached += reached[column] ? 0 : 1;
      }
    }
    EXPECT_GE(unreached, width);
    EXPECT_TRUE(backend_.agree(got, want));
  }
}

TEST_P(EveryKernel, ReducesMoreTermsThanOneNodeHolds) {
  constexpr std::uint32_t kTerms = 4096 + 131;
  Builder builder;
  const Ref x = builder.add_inputs(7);
  const Ref w = builder.add_parameter("w", {3, kTerms});
  std::vector<Ref> sources;
  for (std::uint32_t i = 0; i < kTerms; ++i) sources.push_back(x + i % 7);
  const RefList list = builder.add_list(sources);
  for (int row = 0; const Reduce reduce : {Reduce::sum, Reduce::sum, Reduce::max, Reduce::mean}) {
    builder.add_output(builder.add_node(builder.add_function({reduce, Activation::tanh}), list,
                                        RefList::run(w + row++ % 3 * kTerms, kTerms),
                                        reduce == Reduce::sum ? w : Ref()));
  }
  const Rows noise = random_rows<double>(3, kTerms);
  std::vector<double> theta;
  for (const double value : noise.values()) theta.push_back(value / 64);
  EXPECT_TRUE(backend_.matches_reference(Model(std::move(builder).build(), Checkpoint(theta)), 9));
}

}  // namespace
}  // namespace dagmill::conformance
