// Networks that run in stages.

#include <numeric>

#include "tests/conformance/backend.hpp"
#include "tests/conformance/device_rows.hpp"
#include "tests/conformance/mixed_networks.hpp"

namespace dagmill::conformance {
namespace {

Backend with_staging(Backend backend, Staging staging = Staging::staged) {
  backend.options.tuning.staging = staging;
  return backend;
}

// So that the back ends see many networks between them.
std::uint64_t seed_of(const Backend& backend) {
  return std::accumulate(backend.name.begin(), backend.name.end(), std::uint64_t{0},
                         [](std::uint64_t seed, char c) { return (seed * 31 + c) % 1000003; });
}

bool takes_stages(CudaKernel kernel) {
  return kernel != CudaKernel::row && kernel != CudaKernel::generated &&
         kernel != CudaKernel::baked;
}

TEST_P(EveryKernel, StagesMatchTheReferenceWithTheSameBitsInAnyBatch) {
  Backend backend = with_staging(backend_);
  backend.padding = 1;
  if (!takes_stages(backend.options.tuning.cuda_kernel)) {
    EXPECT_TRUE(refuses([&] { Evaluator(mixed_network(0), backend.options); }, "in stages"));
    return;
  }
  const Rows inputs = backend.rows(7, kMixedInputs);
  for (std::uint64_t seed = seed_of(backend), end = seed + 3; seed < end; ++seed) {
    const Model model = mixed_network(seed);
    const Evaluator evaluator(model, backend.options);
    const Rows all = backend.evaluate(evaluator, inputs);
    EXPECT_TRUE(is_close(all, reference_outputs(model, inputs),
                         default_tolerance(*backend.options.precision, Math::exact)))
        << "seed " << seed;
    EXPECT_TRUE(has_same_bits(backend.evaluate(evaluator, slice(inputs, 5, 1)), slice(all, 5, 1)))
        << "seed " << seed;
  }
}

TEST_P(EveryDevice, MixedNetworksMatchTheReferenceStagedAndUnrolled) {
  for (std::uint64_t seed = seed_of(backend_), end = seed + 8; seed < end; ++seed) {
    for (const Staging staging : {Staging::staged, Staging::unrolled}) {
      EXPECT_TRUE(with_staging(backend_, staging).matches_reference(mixed_network(seed), 3))
          << "seed " << seed << ", " << to_string(staging);
    }
  }
}

// The rows fill more than one frame.
TEST_P(EveryDevice, StagesGiveARowItsBitsWhateverItsCompany) {
  Backend backend = with_staging(backend_);
  const Model model = mixed_network(seed_of(backend));
  Rows inputs = backend.rows(70, kMixedInputs);
  std::ranges::fill(inputs.view().row(66), kNan);
  const Rows all = backend.evaluate(model, inputs);
  for (const int threads : {1, 2, 5}) {
    backend.options.threads = threads;
    const std::size_t first = 68 - 3 * threads;
    EXPECT_TRUE(has_same_bits(backend.evaluate(model, slice(inputs, first, 70 - first)),
                              slice(all, first, 70 - first)));
  }
  EXPECT_TRUE(has_same_bits(backend.evaluate(model, slice(inputs, 65, 1)), slice(all, 65, 1)));
  EXPECT_TRUE(is_close(slice(all, 0, 66), reference_outputs(model, slice(inputs, 0, 66)),
                       backend.tolerance()));
}

TEST_P(EveryDevice, StagedMembersAndCheckpointsMatchTheReference) {
  const Backend backend = with_staging(backend_);
  const Model model = mixed_network(seed_of(backend) + 1);
  const Model variant(model.architecture(), perturbed(model, 1));
  const Model scalar = random_dag({kMixedInputs, 20, kMixedOutputs});
  const Population population({model, scalar, scalar, variant}, backend.options);
  const Evaluator evaluator(model, backend.options);
  Rows thetas(4, model.theta().size());
  for (std::size_t i = 0; i < thetas.rows(); ++i) {
    std::ranges::copy((i == 3 ? variant : model).theta(), thetas.view().row(i).begin());
  }

  const Stack inputs{backend.rows(4 * 2, kMixedInputs), 4};
  const Stack targets{Rows(2, kMixedOutputs), 4, true};
  const std::vector<std::uint8_t> active = {1, 1, 0, 1};
  for (const Members& members :
       {Members{&population, nullptr, {}, active}, Members{nullptr, &evaluator, thetas, active}}) {
    const Stack outputs = backend.evaluate(members, inputs);
    const std::vector<double> losses = backend.loss(members, Loss::mse, inputs, targets);
    EXPECT_EQ(outputs[2](0, 0), kUntouched);
    EXPECT_TRUE(std::isnan(losses[2]));
    for (const std::size_t i : {0, 1, 3}) {
      const Model& own = i == 3 ? variant : (i == 1 && members.population ? scalar : model);
      const Rows want = reference_outputs(own, inputs[i]);
      EXPECT_TRUE(is_close(outputs[i], want, backend.tolerance())) << "member " << i;
      const std::span<const double> y = want.values();
      const double mse =
          std::inner_product(y.begin(), y.end(), y.begin(), 0.0) / (2 * kMixedOutputs);
      EXPECT_LE(error_of(losses[i], mse), backend.tolerance()) << "member " << i;
    }
  }
}

TEST_P(EveryDevice, StagesAreCompiledAgainOnlyForOtherZeros) {
  const Backend backend = with_staging(backend_);
  const Model pruned = wide_convolution(6, 5, 0.15);
  Evaluator evaluator(pruned, backend.options);
  const Rows inputs = backend.rows(3, pruned.input_count());
  const auto expect_after = [&](const Checkpoint& checkpoint, std::uint64_t compilations) {
    evaluator.set_checkpoint(checkpoint);
    EXPECT_TRUE(is_close(backend.evaluate(evaluator, inputs),
                         reference_outputs(evaluator.model(), inputs), backend.tolerance()));
    EXPECT_EQ(evaluator.summary().compilations, compilations);
  };
  expect_after(pruned.checkpoint(), 1);
  expect_after(perturbed(pruned, 1), 1);
  expect_after(wide_convolution(6, 5, 1).checkpoint(), 2);
}

// The first has too few groups for a card. The others fit shared memory only on a second tape.
TEST_P(OneGpu, EveryWayToRunAWideStageGivesTheSameBits) {
  for (const Model& model :
       {wide_convolution(64, 8, 1), wide_convolution(512, 12, 0.1), wide_attention(20, 48)}) {
    Backend backend = with_staging(backend_);
    const Rows inputs = backend.rows(2, model.input_count());
    const Rows want = backend.evaluate(model, inputs);
    EXPECT_TRUE(is_close(want, reference_outputs(model, inputs), backend.tolerance()));
    for (const CudaKernel kernel :
         {CudaKernel::shared_tile, CudaKernel::cached_tile, CudaKernel::wave}) {
      backend.options.tuning = {.cuda_kernel = kernel,
                                .tile_bytes = 128,
                                .block_threads = 96,
                                .staging = Staging::staged};
      EXPECT_TRUE(has_same_bits(backend.evaluate(model, inputs), want)) << to_string(kernel);
    }
  }
}

TEST_P(OneGpu, TheRacesOfStagesEndAndKeepTheBits) {
  Backend backend = with_staging(backend_);
  backend.options.tuning.racing = Racing::eager;
  const Evaluator evaluator(wide_convolution(4, 4, 1), backend.options);
  const Rows inputs = backend.rows(2, evaluator.model().input_count());
  const Rows want = backend.evaluate(evaluator, inputs);
  Choice choice{.settled = false};
  backend.choice = &choice;
  for (int calls = 0; calls < 1000 && !choice.settled; ++calls) {
    ASSERT_TRUE(has_same_bits(backend.evaluate(evaluator, inputs), want)) << choice.kernel;
  }
  EXPECT_TRUE(choice.settled);
  EXPECT_EQ(choice.kernel, evaluator.describe_kernel(2));
}

TEST_P(OneGpu, EachStageIsTimed) {
  const Evaluator evaluator(mixed_network(1), with_staging(backend_).options);
  DeviceRows rows(backend_.rows(2, kMixedInputs), 1, kMixedOutputs);
  std::vector<double> seconds = {-1};
  evaluator.evaluate(rows.inputs.first, rows.outputs.first,
                     {.stream = thread_stream(), .stage_seconds = &seconds});
  ASSERT_EQ(seconds.size(), evaluator.summary().stages);
  EXPECT_GT(std::ranges::min(seconds), 0);
}

TEST_P(OneGpu, CapturedStagesKeepTheirWeightsWhenTheModelChangesAndGoes) {
  const Backend backend = with_staging(backend_);
  const Model model = mixed_network(2);
  const Rows inputs = backend.rows(3, kMixedInputs);
  EXPECT_TRUE(has_same_bits(replay_without_evaluator(model, inputs, backend.options),
                            backend.evaluate(model, inputs)));
}

}  // namespace
}  // namespace dagmill::conformance
