// How an evaluator behaves from call to call, on every device.

#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "tests/conformance/backend.hpp"

namespace dagmill::conformance {
namespace {

TEST_P(EveryDevice, TakesRowsThatAreStridedAndUnaligned) {
  for (const std::size_t padding : {1, 4}) {
    backend_.padding = padding;
    EXPECT_TRUE(backend_.matches_reference(random_dag({.inputs = 19, .outputs = 32}), 70));
  }
}

TEST_P(EveryDevice, ConvertsRowsOfTheOtherType) {
  const Model model = random_dag({.inputs = 19, .outputs = 21, .seed = 9});
  const Rows inputs = random_rows<double>(70, 19);
  const Matrix<float> want(backend_.evaluate(model, inputs).view());
  backend_.row_type = backend_.is_single() ? Precision::float64 : Precision::float32;
  EXPECT_TRUE(has_same_bits(backend_.evaluate(model, inputs), Rows(want.view())));
}

TEST_P(EveryDevice, GivesTheSameBitsWithAnyNumberOfThreads) {
  const Model model = generate("tiny");
  const Rows inputs = backend_.rows(3001, model.input_count());
  backend_.options.threads = 1;
  const Rows want = backend_.evaluate(model, inputs);
  EXPECT_TRUE(is_close(want, reference_outputs(model, inputs), backend_.tolerance()));
  backend_.options.threads = 5;
  EXPECT_TRUE(has_same_bits(backend_.evaluate(model, inputs), want));
}

TEST_P(EveryDevice, RunsModelsWithoutNodesInputsOrOutputs) {
  for (const int inputs : {0, 2}) {
    Builder builder;
    const Ref x = builder.add_inputs(inputs);
    EXPECT_TRUE(backend_.matches_reference(Model(Builder(builder).build()), 3));
    builder.add_output(inputs > 0 ? x + 1 : builder.constant(4));
    EXPECT_TRUE(backend_.matches_reference(Model(std::move(builder).build()), 3));
  }
}

// Enough rows for a GPU to stage the weights, and for a CPU to share them between its threads.
TEST_P(EveryDevice, GivesALargeBatchOfDenseLayersTheBitsOfASmallOne) {
  const Model model = pruned_mlp({{5, 15, 9, 3}});
  const Evaluator evaluator(model, backend_.options);
  const Rows inputs = backend_.rows(70001, model.input_count());
  const Rows got = backend_.evaluate(evaluator, inputs);
  for (const std::size_t first : {0, 34567, 69901}) {
    const Rows few = slice(inputs, first, 100);
    EXPECT_TRUE(
        is_close(slice(got, first, 100), reference_outputs(model, few), backend_.tolerance()));
    EXPECT_TRUE(has_same_bits(slice(got, first, 100), backend_.evaluate(evaluator, few)));
  }
}

TEST_P(EveryDevice, RunsDeepChains) {
  Builder builder;
  Ref link = builder.add_inputs(1);
  const Ref x = link;
  for (int i = 0; i < 3000; ++i) {
    link = builder.add_node({{link, builder.constant(-0.99)}, {x, builder.constant(0.01)}},
                            i % 50 == 0 ? Activation::sin : Activation::identity);
  }
  builder.add_output(link);
  EXPECT_TRUE(backend_.matches_reference(Model(std::move(builder).build()), 3));
}

// No tile of it fits in any GPU's shared memory.
TEST_P(EveryDevice, RunsWideGraphs) {
  EXPECT_TRUE(backend_.matches_reference(scattered_net({5000, 2, 3}), 17));
}

TEST_P(EveryDevice, BindsACheckpointWithoutCompilingAgain) {
  const Model model = pruned_mlp({{9, 20, 11, 4}, 0.2});
  const Rows inputs = backend_.rows(20, 9);
  Evaluator evaluator(model, backend_.options);
  const auto compilations_for = [&](const Checkpoint& checkpoint) {
    const std::uint64_t before = evaluator.summary().compilations;
    evaluator.set_checkpoint(checkpoint);
    EXPECT_TRUE(is_close(backend_.evaluate(evaluator, inputs),
                         reference_outputs(Model(model.architecture(), checkpoint), inputs),
                         backend_.tolerance()));
    return evaluator.summary().compilations - before;
  };
  EXPECT_EQ(compilations_for(model.checkpoint()), 0);
  EXPECT_EQ(compilations_for(perturbed(model, 1)), 0);

  // A weight that was dropped as zero comes back.
  const Checkpoint dense = pruned_mlp({{9, 20, 11, 4}}).checkpoint();
  EXPECT_LE(compilations_for(dense), 1);
  EXPECT_TRUE(refuses([&] { evaluator.set_checkpoint(Checkpoint({1.0, 2.0})); }, "does not fit"));
  EXPECT_TRUE(std::ranges::equal(evaluator.model().theta(), dense.values()));

  backend_.options.tuning.specialize = false;
  evaluator = Evaluator(model, backend_.options);
  EXPECT_EQ(compilations_for(dense), 0);
}

// Under equal weights nodes merge, and under zeros they vanish. Neither may outlast its checkpoint.
TEST_P(EveryDevice, ForgetsWhatHeldOnlyForTheLastCheckpoint) {
  const Model model = random_dag({.seed = 10});
  const Rows inputs = backend_.rows(9, model.input_count());
  for (const double weight : {0.0, 0.125}) {
    const Checkpoint uniform(std::vector(model.theta().size(), weight));
    Evaluator evaluator(Model(model.architecture(), uniform), backend_.options);
    EXPECT_EQ(backend_.evaluate(evaluator, inputs).rows(), inputs.rows());
    evaluator.set_checkpoint(model.checkpoint());
    EXPECT_TRUE(
        has_same_bits(backend_.evaluate(evaluator, inputs), backend_.evaluate(model, inputs)));
  }
}

TEST_P(EveryDevice, ServesManyThreadsWhileItsCheckpointChanges) {
  const Model sparse = pruned_mlp({{9, 40, 4}, 0.3});
  const Model dense = pruned_mlp({{9, 40, 4}});
  const Rows inputs = backend_.rows(300, 9);
  const Rows results[] = {backend_.evaluate(sparse, inputs), backend_.evaluate(dense, inputs)};
  Evaluator evaluator(sparse, backend_.options);
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      for (int call = 0; call < 4; ++call) {
        if (thread < 2) {
          evaluator.set_checkpoint(((call + thread) % 2 ? sparse : dense).checkpoint());
        }
        const Rows outputs = backend_.evaluate(evaluator, inputs);
        EXPECT_TRUE(is_close(outputs, results[0], 0) || is_close(outputs, results[1], 0));
      }
    });
  }
}

TEST_P(EveryDevice, RefusesRowsThatDoNotFit) {
  const Model model = generate("tiny");
  const Evaluator evaluator(model, backend_.options);
  Matrix<float> outputs(2, 4);
  EXPECT_TRUE(refuses([&] { return backend_.evaluate(evaluator, Rows(2, 7)); }, "8"));
  EXPECT_TRUE(refuses([&] { evaluator.evaluate(Matrix<float>(3, 8), outputs); }));
  EXPECT_TRUE(
      refuses([&] { Evaluator(Model(model.architecture()), backend_.options); }, "checkpoint"));
}

TEST(Devices, AnAbsentOneIsAnError) {
  const Model model = generate("tiny");
  const Options absent = {.device = Device::cuda(static_cast<int>(cuda_devices().size()))};
  EXPECT_TRUE(refuses<DeviceError>([&] { Evaluator(model, absent); }));
  EXPECT_TRUE(refuses<DeviceError>([&] { Population({model}, absent); }));
  EXPECT_TRUE(
      refuses([&] { Evaluator(model, {Device::cpu(), {}, 0, {.instruction_set = "MMX"}}); }));
}

TEST(Devices, NamesRoundTrip) {
  for (const Device& device : {Device::automatic(), Device::cpu(), Device::reference(),
                               Device::cuda(), Device::cuda(3), Device::cuda({1, 0})}) {
    EXPECT_EQ(Device::parse(to_string(device)), device);
  }
  for (const std::string_view text : {"", "tpu", "cuda:", "cuda:-1", "cuda:0,", "cuda:1x"}) {
    EXPECT_TRUE(refuses([&] { Device::parse(text); })) << text;
  }
}

TEST(Calls, EndWithWhatPollThrows) {
  const Evaluator evaluator(generate("dense"), {.device = Device::cpu(), .threads = 2});
  const Matrix<float> inputs(50'000, 32);
  Matrix<float> outputs(inputs.rows(), 8);
  const Call call = {.poll = [] { throw std::range_error("stop"); }};
  EXPECT_TRUE(
      refuses<std::range_error>([&] { evaluator.evaluate(inputs, outputs, call); }, "stop"));
  evaluator.evaluate(inputs, outputs);
  EXPECT_EQ(outputs(inputs.rows() - 1, 7), outputs(0, 7));
}

// TSan cannot follow threads that start after a fork.
#ifndef __SANITIZE_THREAD__
TEST(Calls, WorkInAForkedChild) {
  const Model model = generate("dense");
  const Backend cpu = {"cpu", {Device::cpu(), Precision::float32, 3}};
  const Backend automatic = {"auto", {Device::automatic(), Precision::float32, 3}};
  const Rows inputs = cpu.rows(4000, model.input_count());
  const Evaluator inherited(model, cpu.options);
  const Rows want = cpu.evaluate(inherited, inputs);
  cuda_devices();  // CUDA that was started in the parent is of no use to the child.

  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(has_same_bits(cpu.evaluate(inherited, inputs), want) &&
                  has_same_bits(automatic.evaluate(model, inputs), want)
              ? 0
              : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}
#endif

}  // namespace
}  // namespace dagmill::conformance
