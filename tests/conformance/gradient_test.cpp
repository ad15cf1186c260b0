// Gradients against central differences of the reference, and gradient descent against its
// formulas.

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "tests/conformance/backend.hpp"

namespace dagmill::conformance {
namespace {

using testing::Each;
using testing::ElementsAre;

class Learning : public BackendTest {};

Model with_theta(const Model& model, std::span<const double> theta) {
  return {model.architecture(), Checkpoint({theta.begin(), theta.end()})};
}

Rows row_of(std::span<const double> values) {
  return Rows(MatrixView<const double>{values.data(), 1, values.size()});
}

Rows column_of(const std::vector<double>& values) {
  return Rows(MatrixView<const double>{values.data(), values.size(), 1});
}

template <typename Objective>
double central_difference(double& variable, Objective objective) {
  constexpr double kStep = 1e-6;
  const double middle = variable;
  variable = middle + kStep;
  const double above = objective();
  variable = middle - kStep;
  const double below = objective();
  variable = middle;
  return (above - below) / (2 * kStep);
}

// Of `objective(model)`, with 0 for fixed parameters.
template <typename Objective>
Rows theta_differences(const Model& model, Objective objective) {
  Rows theta = row_of(model.theta());
  Rows gradient(1, theta.columns());
  std::size_t index = 0;
  for (const Parameter& parameter : model.architecture().parameters()) {
    for (std::size_t left = element_count(parameter.shape); left > 0; --left, ++index) {
      if (!parameter.trainable) continue;
      gradient(0, index) = central_difference(
          theta(0, index), [&] { return objective(with_theta(model, theta.values())); });
    }
  }
  return gradient;
}

// A model, some rows, and the reference's central differences for them.
struct Case {
  Case(const Model& model, std::size_t rows)
      : model(model),
        inputs(random_rows<double>(rows, model.input_count(), 1)),
        seeds(random_rows<double>(rows, model.output_count(), 2)) {
    const auto weighted = [&](const Model& varied, std::size_t first, std::size_t count) {
      const Rows outputs = reference_outputs(varied, slice(inputs, first, count));
      return std::inner_product(outputs.values().begin(), outputs.values().end(), &seeds(first, 0),
                                0.0);
    };
    want = {
        theta_differences(model, [&](const Model& varied) { return weighted(varied, 0, rows); }),
        inputs};
    for (std::size_t row = 0; row < rows; ++row) {
      for (std::size_t column = 0; column < inputs.columns(); ++column) {
        want.inputs(row, column) =
            central_difference(inputs(row, column), [&] { return weighted(model, row, 1); });
      }
    }
  }

  void check(const Backend& backend) const {
    const double tolerance = backend.is_single() ? 1e-4 : 1e-7;
    const Gradients got = backend.gradient(model, inputs, seeds);
    EXPECT_TRUE(is_close(got.theta, want.theta, tolerance));
    EXPECT_TRUE(is_close(got.inputs, want.inputs, tolerance));
  }

  Model model;
  Rows inputs;
  Rows seeds;
  Gradients want;
};

// Weights of zero could hold a node right on a kink, where there is no derivative to compare with.
Model rough_dag(std::uint64_t seed) {
  const Model model = random_dag({.seed = seed});
  std::vector<double> theta(model.theta().begin(), model.theta().end());
  std::ranges::replace(theta, 0.0, 0.0625);
  return with_theta(model, theta);
}

// y = function(w[0] x[0], w[1] x[1], ...)
Model one_node(const std::string& expression, const std::vector<double>& weights) {
  Builder builder;
  const Ref x = builder.add_inputs(weights.size());
  const Ref w = builder.add_parameter("w", {std::ssize(weights)});
  std::vector<Argument> arguments;
  for (int i = 0; i < std::ssize(weights); ++i) arguments.emplace_back(x + i, w + i);
  builder.add_output(builder.add_node(arguments, Function::of_arguments(expression)));
  return {std::move(builder).build(), Checkpoint(weights)};
}

TEST_P(EveryKernel, GradientsMatchCentralDifferences) {
  static const std::array kCases = {Case(rough_dag(1), 3),
                                    Case(random_dag({.smooth = true, .seed = 2}), 69)};
  for (const Case& each : kCases) each.check(backend_);
}

TEST_P(Learning, MatchesCentralDifferencesOnManyNetworks) {
  static const std::vector<Case> kCases = [] {
    std::vector<Case> cases;
    for (std::uint64_t seed = 3; seed < 9; ++seed) cases.emplace_back(rough_dag(seed), 2);
    cases.emplace_back(pruned_mlp({.widths = {9, 22, 13, 3}}), 144);
    cases.emplace_back(with_keep_zeros(pruned_mlp({.widths = {9, 22, 3}, .density = 0.2}), false),
                       5);
    return cases;
  }();
  for (const Case& each : kCases) each.check(backend_);
}

TEST_P(Learning, TakesStridedRowsOfTheOtherType) {
  backend_.padding = 1;
  const Model model = random_dag({.seed = 4});
  const Rows inputs = random_rows<double>(70, model.input_count());
  const Rows seeds = random_rows<double>(70, model.output_count(), 1);
  const Gradients want = backend_.gradient(model, inputs, seeds);
  backend_.row_type = backend_.is_single() ? Precision::float64 : Precision::float32;
  const Gradients got = backend_.gradient(model, inputs, seeds);
  EXPECT_TRUE(is_close(got.theta, want.theta, 1e-7));
  EXPECT_TRUE(is_close(got.inputs, want.inputs, 1e-7));
}

TEST_P(Learning, AddsUpLargeAndEmptyBatchesWithTheSameBitsEachTime) {
  const Model model = generate("tiny");
  const Rows inputs = backend_.rows(20'011, model.input_count());
  const Rows seeds = backend_.rows(inputs.rows(), model.output_count(), 1);
  const Gradients whole = backend_.gradient(model, inputs, seeds);
  backend_.options.threads = 1;
  EXPECT_TRUE(has_same_bits(backend_.gradient(model, inputs, seeds).theta, whole.theta));

  Rows sum(1, model.theta().size());
  for (const auto& [first, count] : {std::pair{0, 0}, {0, 1}, {1, 10}, {11, 20'000}}) {
    const Gradients part =
        backend_.gradient(model, slice(inputs, first, count), slice(seeds, first, count));
    EXPECT_TRUE(has_same_bits(part.inputs, slice(whole.inputs, first, count)));
    for (std::size_t i = 0; i < sum.columns(); ++i) sum(0, i) += part.theta(0, i);
  }
  EXPECT_TRUE(is_close(sum, whole.theta, backend_.tolerance()));
}

TEST_P(Learning, GivesKinksNoSlopeAndTiesToTheFirst) {
  const auto slopes = [&](const char* expression, const std::vector<double>& x) {
    const Rows got = backend_
                         .gradient(one_node(expression, std::vector<double>(x.size(), 1)),
                                   row_of(x), column_of({1}))
                         .inputs;
    return std::vector(got.values().begin(), got.values().end());
  };
  EXPECT_THAT(slopes("relu(a[0]) + abs(a[1]) + step(a[2]) + min(a[3], 6)", {0, 0, 0, 6}), Each(0));
  EXPECT_THAT(slopes("max(a[0], a[1], a[2])", {1, 2, 2}), ElementsAre(0, 1, 0));
  EXPECT_THAT(slopes("maxabs(a[0], a[1], a[2])", {-2, 2, -2}), ElementsAre(1, 0, 0));
  EXPECT_THAT(slopes("product(a[0], a[1], a[2])", {2, 0, 3}), ElementsAre(0, 6, 0));
  EXPECT_THAT(slopes("pow(a[0], a[1])", {0, 1}), ElementsAre(1, 0));
}

TEST_P(Learning, IgnoresABranchThatIsNotTaken) {
  const Model model = one_node(
      "where(less(0, a[0]), max(sqrt(a[0]), 1 / a[0]) * log(a[0]) * a[1], 3 * a[0])", {1, 1});
  for (const std::size_t rows : {2, 64}) {
    Rows inputs(rows, 2);
    inputs(0, 0) = -1;
    inputs(1, 1) = kInf;
    const Gradients got = backend_.gradient(model, inputs, column_of(std::vector<double>(rows, 1)));
    EXPECT_THAT(got.theta.values(), ElementsAre(-3, 0));
    EXPECT_THAT(got.inputs.view().row(1), ElementsAre(3, 0));
  }
}

TEST_P(Learning, IgnoresAWeightThatIsNanInABranchThatIsNotTaken) {
  Builder builder;
  const Ref x = builder.add_inputs(1);
  builder.add_output(builder.add_node(
      {x, builder.add_parameter("b")},
      Function::of_arguments("where(less(0, a[1]), a[0] * log(a[1]), a[0] * a[1])")));
  const Gradients got = backend_.gradient({std::move(builder).build(), Checkpoint({-2})},
                                          column_of({3}), column_of({1}));
  EXPECT_THAT(got.theta.values(), ElementsAre(3));
  EXPECT_THAT(got.inputs.values(), ElementsAre(-2));
}

// Both the sum and its transpose are longer than one node may be.
TEST_P(Learning, TakesLongSumsAndWidelySharedParameters) {
  constexpr int kCount = 9000;
  Builder builder;
  const Ref x = builder.add_inputs(1);
  const Ref w = builder.add_parameter("w");
  std::vector<Argument> terms;
  for (int i = 0; i < kCount; ++i) {
    terms.emplace_back(builder.add_node({{x, w}, builder.constant(i)}), i % 2 == 0 ? w : x);
  }
  builder.add_output(builder.add_node(terms));
  const Gradients got = backend_.gradient({std::move(builder).build(), Checkpoint({2})},
                                          column_of({3}), column_of({1}));
  constexpr double kHalf = kCount / 2.0;
  EXPECT_LE(error_of(got.theta(0, 0), kHalf * (12 + 9 + kHalf - 1)), backend_.tolerance());
  EXPECT_LE(error_of(got.inputs(0, 0), kHalf * (4 + 12 + kHalf)), backend_.tolerance());
}

TEST_P(Learning, TakesModelsWithoutParametersInputsOrOutputs) {
  for (const int inputs : {0, 2}) {
    Builder builder;
    const Ref x = builder.add_inputs(inputs);
    EXPECT_THAT(backend_.gradient(Model(Builder(builder).build()), Rows(3, inputs), Rows(3, 0))
                    .inputs.values(),
                Each(0));
    builder.add_output(inputs > 0 ? x + 1 : builder.constant(4));
    Case(Model(Builder(builder).build()), 3).check(backend_);
    builder.add_output(builder.add_parameter("b"));
    Case({std::move(builder).build(), Checkpoint({2})}, 3).check(backend_);
  }
}

TEST_P(Learning, GivesNoGradientToZerosThatAreKept) {
  for (const double density : {0.1, 0.6}) {  // Gathered, and grouped with the zeros in place.
    const Model model = pruned_mlp({.widths = {20, 30, 4}, .density = density});
    const Rows inputs = backend_.rows(9, 20);
    const Rows seeds = backend_.rows(9, 4);
    Rows want = backend_.gradient(with_keep_zeros(model, false), inputs, seeds).theta;
    EXPECT_GT(std::ranges::count(model.theta(), 0), std::ranges::count(want.values(), 0));
    for (std::size_t i = 0; i < want.columns(); ++i) want(0, i) *= model.theta()[i] == 0 ? 0 : 1;
    EXPECT_TRUE(
        is_close(backend_.gradient(model, inputs, seeds).theta, want, backend_.tolerance()));
  }
}

TEST_P(Learning, FollowsCheckpointsThroughMasksAndZeros) {
  Builder builder;
  const Ref x = builder.add_inputs(2);
  const Ref w = builder.add_parameter("w", {2});
  const Ref mask = builder.add_parameter("mask", {2}, false);
  const Ref bias = builder.add_parameter("bias");
  const auto masked = [&](int i) { return builder.add_node({{w + i, mask + i}}); };
  builder.add_output(builder.add_node({{x, masked(0)}, {x + 1, masked(1)}, {Ref::one(), bias}}));
  builder.description().keep_zeros = true;
  Backpropagator backpropagator({std::move(builder).build(), Checkpoint({5, 6, 1, 0, 0})},
                                backend_.options);

  const Rows inputs = row_of(std::array{2.0, 3.0});
  const auto expect = [&](std::vector<double> theta, std::array<double, 5> for_theta,
                          std::array<double, 2> for_inputs) {
    backpropagator.set_checkpoint(Checkpoint(std::move(theta)));
    const Gradients got = backend_.gradient(backpropagator, 5, inputs, column_of({1}));
    EXPECT_TRUE(is_close(got.theta, row_of(for_theta), 0));
    EXPECT_TRUE(is_close(got.inputs, row_of(for_inputs), 0));
  };
  expect({5, 6, 1, 0, 0}, {2, 0, 0, 0, 1}, {5, 0});
  expect({4, 6, 1, 0, 1}, {2, 0, 0, 0, 1}, {4, 0});
  expect({4, 6, 1, 2, 1}, {2, 6, 0, 0, 1}, {4, 12});
  expect({0, 6, 1, 2, 1}, {0, 6, 0, 0, 1}, {0, 12});
  expect({7, 6, 1, 2, 1}, {2, 6, 0, 0, 1}, {7, 12});
}

TEST_P(Learning, DescendsTheGradientOfEachLoss) {
  static const Model kModel = random_dag({.outputs = 3, .smooth = true, .seed = 5});
  const Rows inputs = random_rows<double>(5, kModel.input_count());
  Rows soft = random_rows<double>(5, 3, 1);
  for (double& target : soft.values()) target = std::abs(target);
  for (const auto& [loss, targets] : {std::pair{Loss::mse, soft},
                                      {Loss::cross_entropy, soft},
                                      {Loss::cross_entropy, column_of({2, 0, 1, 1, 2})}}) {
    const auto reference_loss = [&](const Model& model) {
      return Evaluator(model, {.device = Device::reference(), .precision = Precision::float64})
          .loss(loss, inputs, targets);
    };
    Trainer trainer(kModel, {.loss = loss, .optimizer = Optimizer::sgd, .learning_rate = 1},
                    backend_.options);
    EXPECT_NEAR(backend_.run_epoch(trainer, inputs, targets), reference_loss(kModel),
                backend_.tolerance());

    // Along the step, the loss falls at the rate of the step's squared length.
    const Model stepped = trainer.model();
    double along = 0;
    double squared_length = 0;
    const double slope = central_difference(along, [&] {
      std::vector<double> theta;
      squared_length = 0;
      for (std::size_t i = 0; i < stepped.theta().size(); ++i) {
        const double step = stepped.theta()[i] - kModel.theta()[i];
        theta.push_back(kModel.theta()[i] + along * step);
        squared_length += step * step;
      }
      return reference_loss(with_theta(kModel, theta));
    });
    EXPECT_NEAR(-slope / squared_length, 1, 1e-4);
  }
}

// The loss is w², whatever the row.
TEST_P(Learning, StepsAsTheOptimizersAreDefined) {
  for (const Optimizer optimizer : {Optimizer::sgd, Optimizer::adam}) {
    Trainer trainer(one_node("a[0]", {1}),
                    {.optimizer = optimizer, .learning_rate = 0.1, .batch_size = 2},
                    backend_.options);
    double w = 1;
    double mean = 0;
    double square = 0;
    for (int step = 1; step <= 6; ++step) {
      mean = 0.9 * mean + (optimizer == Optimizer::adam ? 0.1 : 1) * 2 * w;
      square = 0.999 * square + 0.001 * 4 * w * w;
      w -= optimizer == Optimizer::sgd
               ? 0.1 * mean
               : 0.1 * mean / (1 - std::pow(0.9, step)) /
                     (std::sqrt(square / (1 - std::pow(0.999, step))) + 1e-8);
    }
    for (int epoch = 0; epoch < 2; ++epoch) {
      backend_.run_epoch(trainer, column_of({1, -1, 1, 1, -1}), Rows(5, 1));
    }
    EXPECT_NEAR(trainer.model().theta()[0], w, backend_.tolerance() / 10);
  }
}

TEST_P(Learning, FitsFromASeedAndLeavesWhatIsFrozen) {
  const Model teacher = pruned_mlp({.widths = {4, 8, 2}});
  const Rows inputs = backend_.rows(200, 4);
  const Rows targets = reference_outputs(teacher, inputs);
  const std::string frozen = teacher.architecture().parameters()[0].name;
  const auto train = [&](std::uint64_t seed) {
    Trainer trainer(Model(teacher.architecture()),
                    {.learning_rate = 0.03, .batch_size = 32, .seed = seed, .freeze = {frozen}},
                    backend_.options);
    const double first = backend_.run_epoch(trainer, inputs, targets);
    for (int epoch = 0; epoch < 6; ++epoch) backend_.run_epoch(trainer, inputs, targets);
    EXPECT_LT(backend_.run_epoch(trainer, inputs, targets), first / 2);
    return row_of(trainer.model().theta());
  };
  const Rows theta = train(1);
  EXPECT_TRUE(has_same_bits(train(1), theta));
  EXPECT_FALSE(has_same_bits(train(2), theta));
  EXPECT_TRUE(std::ranges::equal(theta.values().first(32),
                                 initial_checkpoint(teacher.architecture(), 1).values().first(32)));
}

TEST_P(Learning, KeepsTheLastFinishedEpochWhenOneDiverges) {
  Trainer trainer(one_node("a[0]", {1}), {.batch_size = 1, .shuffle = false}, backend_.options);
  backend_.run_epoch(trainer, column_of({1, 2}), Rows(2, 1));
  const double kept = trainer.model().theta()[0];
  EXPECT_TRUE(refuses<DivergenceError>(
      [&] { backend_.run_epoch(trainer, column_of({1, kNan}), Rows(2, 1)); }, "in epoch 2"));
  EXPECT_EQ(trainer.model().theta()[0], kept);
  EXPECT_NEAR(backend_.run_epoch(trainer, column_of({1}), Rows(1, 1)), kept * kept, 1e-6);
}

TEST_P(Learning, RefusesWhatDoesNotFit) {
  const Model model = pruned_mlp({.widths = {4, 3}});
  const auto epoch = [&](const FitOptions& options, const Rows& targets) {
    return [=, this] {
      Trainer trainer(model, options, backend_.options);
      backend_.run_epoch(trainer, Rows(2, 4), targets);
    };
  };
  EXPECT_TRUE(
      refuses([&] { return backend_.gradient(model, Rows(2, 4), Rows(3, 3)); }, "have 3 rows"));
  EXPECT_TRUE(refuses(epoch({}, Rows(2, 1)), "the targets have 1 columns"));
  EXPECT_TRUE(refuses(epoch({.loss = Loss::accuracy}, Rows(2, 1)), "no gradient"));
  EXPECT_TRUE(refuses(epoch({.learning_rate = -1}, Rows(2, 3)), "learning rate"));
  EXPECT_TRUE(refuses(epoch({.freeze = {"*"}}, Rows(2, 3)), "nothing to train"));
  EXPECT_TRUE(refuses<Error>(epoch({.loss = Loss::cross_entropy}, column_of({0, 3}))));
}

std::vector<Backend> learning_devices() {
  std::vector<Backend> backends;
  add_both_precisions(backends, "cpu", {.device = Device::cpu(), .threads = 3});
  add_both_precisions(backends, "cuda_host_rows", {.device = Device::cuda()});
  add_both_precisions(backends, "cuda_by_auto", {}, true);
  return backends;
}

INSTANTIATE_TEST_SUITE_P(, Learning, testing::ValuesIn(learning_devices()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace dagmill::conformance
