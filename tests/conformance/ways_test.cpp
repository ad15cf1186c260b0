// The ways in which a GPU runs a model, beside each other and inside a caller's graph.

#include <set>
#include <thread>

#include "tests/conformance/backend.hpp"
#include "tests/conformance/device_rows.hpp"

namespace dagmill::conformance {
namespace {

// Makes calls until nothing is left to try, and returns the ways that they took.
template <typename MakeCall>
std::set<std::string> ways_until_settled(Backend backend, MakeCall make_call) {
  Choice choice;
  backend.choice = &choice;
  const Rows want = make_call(backend);
  std::set<std::string> ways = {choice.kernel};
  for (int repeats = 0; !choice.settled; ++repeats) {
    EXPECT_TRUE(has_same_bits(make_call(backend), want)) << choice.kernel;
    if (ways.insert(choice.kernel).second) repeats = 0;
    if (repeats > 8) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return ways;
}

bool any_has(const std::set<std::string>& ways, std::string_view words) {
  return std::ranges::any_of(
      ways, [&](const std::string& way) { return way.find(words) != std::string::npos; });
}

// Its compiled schedule pools each window before the next is computed.
Model many_windows() {
  constexpr std::uint32_t kWindows = 1100;
  Builder builder;
  const Ref x = builder.add_inputs(2);
  for (std::uint32_t i = 0; i < kWindows; ++i) {
    const Ref a = builder.add_node({{x, builder.constant(i / 1024.0)}, x + 1}, Activation::relu);
    const Ref b = builder.add_node({{x + 1, builder.constant(i / -512.0)}, x},
                                   {Reduce::max, "tanh(2 * x + 1)"});
    builder.add_output(builder.add_node({{a, b}}));
  }
  return Model(std::move(builder).build());
}

TEST_P(OneGpu, EveryWayThatIsRacedGivesTheSameBits) {
  backend_.options.tuning.racing = Racing::eager;
  backend_.options.tuning.generate_code = true;
  const Model model = random_dag({.inputs = 5, .nodes = 12, .outputs = 4, .seed = 3});
  const Evaluator evaluator(model, backend_.options);
  const Rows inputs = backend_.rows(19, 5);
  const auto ways = ways_until_settled(
      backend_, [&](const Backend& backend) { return backend.evaluate(evaluator, inputs); });
  for (const char* kernel : {"row", "shared_tile", "cached_tile", "generated", "baked"}) {
    EXPECT_TRUE(any_has(ways, kernel)) << kernel;
  }
}

TEST_P(OneGpu, EveryWayForCheckpointsGivesTheSameBits) {
  backend_.options.tuning.racing = Racing::eager;
  const Model model = pruned_mlp({{3, 9, 2}});
  const Evaluator evaluator(model, backend_.options);
  const Members members{.evaluator = &evaluator,
                        .checkpoints = backend_.rows(2, model.theta().size())};
  const Stack inputs{backend_.rows(3, 3), 2, true};
  const auto ways = ways_until_settled(
      backend_, [&](const Backend& backend) { return backend.evaluate(members, inputs).rows; });
  EXPECT_TRUE(any_has(ways, "binds"));
  EXPECT_TRUE(any_has(ways, "with groups"));
}

TEST_P(OneGpu, EveryWayToAGradientGivesTheSameBits) {
  backend_.options.tuning.racing = Racing::eager;
  const Model model = pruned_mlp({{9, 8, 2}});
  const Backpropagator backpropagator(model, backend_.options);
  const Rows inputs = backend_.rows(40, 9);
  const auto ways = ways_until_settled(backend_, [&](const Backend& backend) {
    return backend.gradient(backpropagator, model.theta().size(), inputs, backend.rows(40, 2))
        .theta;
  });
  EXPECT_GT(ways.size(), 2);
}

TEST_P(OneGpu, AnotherScheduleGivesTheSameBits) {
  for (const auto& [model, kernel] : {std::pair(many_windows(), CudaKernel::wave),
                                      {radix_net({.layers = 3}), CudaKernel::shared_tile}}) {
    const Rows inputs = backend_.rows(3, model.input_count());
    backend_.options.tuning = {.cuda_kernel = CudaKernel::cached_tile};
    const Population as_compiled({model, model}, backend_.options);
    const Rows want = backend_.evaluate({&as_compiled}, {inputs, 2, true})[0];

    backend_.options.tuning = {.cuda_kernel = kernel, .tile_bytes = 128};
    const Evaluator evaluator(model, backend_.options);
    EXPECT_NE(evaluator.describe_kernel(3).find("rescheduled"), std::string::npos);
    EXPECT_TRUE(has_same_bits(backend_.evaluate(evaluator, inputs), want));
  }
}

// Too many values are alive for registers, and their sums take them in orders that disagree.
TEST_P(OneGpu, CodeForEachWaveGivesTheSameBits) {
  const Model model =
      random_dag({.inputs = 260, .nodes = 150, .outputs = 9, .fan_in = 9, .seed = 2});
  const Rows inputs = backend_.rows(135, model.input_count());
  const Rows want = backend_.evaluate(model, inputs);
  backend_.options.tuning.cuda_kernel = CudaKernel::generated;
  const Evaluator evaluator(model, backend_.options);
  EXPECT_NE(evaluator.listing(CompiledForm::ptx).find(".entry wave1("), std::string::npos);
  EXPECT_TRUE(has_same_bits(backend_.evaluate(evaluator, inputs), want));
}

TEST_P(OneGpu, ACapturedCallKeepsItsWeightsWhenTheModelChangesAndGoes) {
  const Model model = random_dag({.seed = 4});
  const Rows inputs = backend_.rows(37, model.input_count());
  const Rows want = backend_.evaluate(model, inputs);
  for (const CudaKernel kernel :
       {CudaKernel::automatic, CudaKernel::cached_tile, CudaKernel::wave, CudaKernel::baked}) {
    backend_.options.tuning = {.cuda_kernel = kernel, .racing = Racing::eager};
    EXPECT_TRUE(has_same_bits(replay_without_evaluator(model, inputs, backend_.options), want))
        << to_string(kernel);
  }
}

TEST_P(OneGpu, ACapturedCallKeepsItsMask) {
  const Model model = generate("tiny");
  const Rows inputs = backend_.rows(5, model.input_count());
  const Rows want = backend_.evaluate(model, inputs);
  DeviceRows rows(inputs, 2, model.output_count());
  // With `auto`, the population comes to the GPU during the capture.
  const Population population({model, model}, {.precision = backend_.options.precision});
  std::vector<std::uint8_t> active = {0, 1};
  const std::function<void()> replay = capture([&] {
    population.evaluate(rows.inputs, rows.outputs, {.stream = thread_stream(), .active = active});
  });
  active = {1, 0};
  replay();
  EXPECT_TRUE(has_same_bits(slice(rows.fetch(), 0, 5), Rows(5, model.output_count())));
  EXPECT_TRUE(has_same_bits(slice(rows.fetch(), 5, 5), want));
}

}  // namespace
}  // namespace dagmill::conformance
