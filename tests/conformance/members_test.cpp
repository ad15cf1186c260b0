// Populations, many checkpoints and losses.

#include "tests/conformance/backend.hpp"

namespace dagmill::conformance {
namespace {

constexpr std::size_t kInputs = 6;
constexpr std::size_t kOutputs = 5;

// Of very different sizes.
std::vector<Model> varied_models() {
  return {
      random_dag({kInputs, 30, kOutputs, 3, false, 1}),  pruned_mlp({{kInputs, kOutputs}}),
      random_dag({kInputs, 150, kOutputs, 6, false, 2}), irregular_net({kInputs, 20, 70, kOutputs}),
      pruned_mlp({{kInputs, 70, 18, kOutputs}, 0.9}),    random_dag({kInputs, 1, kOutputs})};
}

// The same architecture under `count` checkpoints. They differ even where the model has a zero.
std::vector<Model> variants_of(const Model& model, std::size_t count) {
  std::vector<Model> variants;
  for (std::size_t i = 0; i < count; ++i) {
    const Checkpoint checkpoint = perturbed(model, i);
    std::vector<double> theta(checkpoint.values().begin(), checkpoint.values().end());
    if (i % 2 == 1) std::ranges::replace(theta, 0, 0.125);
    variants.emplace_back(model.architecture(), Checkpoint(theta));
  }
  return variants;
}

Model with_nan_weights(const Model& model) {
  return {model.architecture(), Checkpoint(std::vector(model.theta().size(), kNan))};
}

Rows checkpoints_of(const std::vector<Model>& models) {
  Rows rows(models.size(), models[0].theta().size());
  for (std::size_t i = 0; i < models.size(); ++i) {
    std::ranges::copy(models[i].theta(), rows.view().row(i).begin());
  }
  return rows;
}

Stack inputs_for(const Backend& backend, std::size_t members, std::size_t rows, bool shared) {
  return {backend.rows(shared ? rows : members * rows, kInputs, rows), members, shared};
}

// Values for the squared error, and otherwise classes.
Stack targets_for(Loss loss, const Stack& inputs) {
  Rows rows = random_rows<double>(inputs.rows.rows(), loss == Loss::mse ? kOutputs : 1, 99);
  if (loss != Loss::mse) {
    for (double& value : rows.values()) value = std::floor((value + 1) / 2 * kOutputs);
  }
  return {rows, inputs.members, inputs.shared};
}

double loss_by_definition(Loss loss, const Rows& outputs, const Rows& targets) {
  double total = 0;
  for (std::size_t row = 0; row < outputs.rows(); ++row) {
    const std::span<const double> y = outputs.view().row(row);
    double exponentials = 0;
    for (std::size_t i = 0; i < kOutputs; ++i) {
      if (!std::isfinite(y[i])) return kNan;
      if (loss == Loss::mse) total += std::pow(y[i] - targets(row, i), 2) / kOutputs;
      exponentials += std::exp(y[i]);
    }
    const auto label = static_cast<std::ptrdiff_t>(targets(row, 0));
    if (loss == Loss::cross_entropy) total += std::log(exponentials) - y[label];
    if (loss == Loss::accuracy) total += std::ranges::max_element(y) - y.begin() == label ? 1 : 0;
  }
  return total / static_cast<double>(outputs.rows());
}

// Member 1 is masked, and member 2 is not finite.
void expect_masks_and_losses(const Backend& backend, Members members, std::size_t count) {
  for (const bool shared : {true, false}) {
    const Stack inputs = inputs_for(backend, count, shared ? 37 : 3, shared);
    members.active.clear();
    const Stack all = backend.evaluate(members, inputs);
    members.active.assign(count, 1);
    members.active[1] = 0;
    const Stack some = backend.evaluate(members, inputs);
    for (std::size_t i = 0; i < count; ++i) {
      Rows want = all[i];
      if (i == 1) std::ranges::fill(want.values(), kUntouched);
      EXPECT_TRUE(has_same_bits(some[i], want)) << "member " << i;
    }

    for (const Loss loss : {Loss::mse, Loss::cross_entropy, Loss::accuracy}) {
      const Stack targets = targets_for(loss, inputs);
      const std::vector<double> losses = backend.loss(members, loss, inputs, targets);
      ASSERT_EQ(losses.size(), count);
      for (std::size_t i = 0; i < count; ++i) {
        const double want = i == 1 ? kNan : loss_by_definition(loss, all[i], targets[i]);
        EXPECT_EQ(std::isnan(losses[i]), i == 1 || i == 2) << to_string(loss) << " of member " << i;
        EXPECT_LE(error_of(losses[i], want), backend.tolerance()) << to_string(loss) << " of " << i;
      }
    }
  }
}

void expect_members_as_alone(const Backend& backend) {
  const std::vector<Model> models = varied_models();
  const Population population(models, backend.options);
  std::vector<Evaluator> alone;
  for (const Model& model : models) alone.emplace_back(model, backend.options);
  for (const std::size_t rows : {0, 1, 2, 37}) {
    const Stack inputs = inputs_for(backend, models.size(), rows, rows % 2 == 1);
    const Stack outputs = backend.evaluate({.population = &population}, inputs);
    for (std::size_t i = 0; i < models.size(); ++i) {
      EXPECT_TRUE(backend.agree(outputs[i], backend.evaluate(alone[i], inputs[i])))
          << "member " << i;
      EXPECT_TRUE(
          is_close(outputs[i], reference_outputs(models[i], inputs[i]), backend.tolerance()));
    }
  }
}

void expect_each_checkpoint(const Backend& backend) {
  for (const Model& model : {random_dag({kInputs, 100, kOutputs, 4, false, 8}),
                             pruned_mlp({{kInputs, 35, 17, kOutputs}, 0.7})}) {
    const std::vector<Model> variants = variants_of(model, 5);
    const Evaluator evaluator(model, backend.options);
    const Members members = {.evaluator = &evaluator, .checkpoints = checkpoints_of(variants)};
    for (const std::size_t rows : {0, 1, 2, 37}) {
      const Stack inputs = inputs_for(backend, variants.size(), rows, rows == 2);
      const Stack outputs = backend.evaluate(members, inputs);
      for (std::size_t i = 0; i < variants.size(); ++i) {
        EXPECT_TRUE(
            is_close(outputs[i], reference_outputs(variants[i], inputs[i]), backend.tolerance()))
            << "checkpoint " << i;
      }
    }
  }
}

TEST_P(EveryKernel, GivesEachMemberTheBitsThatItHasAlone) { expect_members_as_alone(backend_); }
TEST_P(EveryKernel, MatchesReferenceForEachCheckpoint) { expect_each_checkpoint(backend_); }

TEST_P(EveryDevice, TakesStridedStacks) {
  backend_.padding = 3;
  expect_members_as_alone(backend_);
  expect_each_checkpoint(backend_);
}

TEST_P(EveryDevice, MasksAndScoresAPopulation) {
  std::vector<Model> models = varied_models();
  models[2] = with_nan_weights(models[2]);
  const Population population(models, backend_.options);
  expect_masks_and_losses(backend_, {.population = &population}, models.size());
}

TEST_P(EveryDevice, MasksAndScoresCheckpoints) {
  std::vector<Model> variants = variants_of(varied_models()[0], 4);
  variants[2] = with_nan_weights(variants[2]);
  const Evaluator evaluator(variants[0], backend_.options);
  backend_.padding = 1;
  expect_masks_and_losses(backend_, {nullptr, &evaluator, checkpoints_of(variants)},
                          variants.size());
}

TEST_P(EveryKernel, ScoresOneModel) {
  const Model model = varied_models()[4];
  const Evaluator evaluator(model, backend_.options);
  Stack inputs = inputs_for(backend_, 1, 150, true);
  const Rows outputs = backend_.evaluate(evaluator, inputs.rows);
  for (const Loss loss : {Loss::mse, Loss::cross_entropy, Loss::accuracy}) {
    const Rows targets = targets_for(loss, inputs).rows;
    EXPECT_NEAR(backend_.loss(evaluator, loss, inputs.rows, targets),
                loss_by_definition(loss, outputs, targets), backend_.tolerance())
        << to_string(loss);
  }
  std::ranges::fill(inputs.rows.view().row(149), kNan);
  const Rows labels = targets_for(Loss::accuracy, inputs).rows;
  EXPECT_TRUE(std::isnan(backend_.loss(evaluator, Loss::accuracy, inputs.rows, labels)));
}

TEST_P(EveryDevice, TakesClassesAsIndicesOrAsWholeRows) {
  const Evaluator evaluator(varied_models()[4], backend_.options);
  const Stack inputs = inputs_for(backend_, 1, 40, true);
  const Rows labels = targets_for(Loss::accuracy, inputs).rows;
  Rows one_hot(labels.rows(), kOutputs);
  for (std::size_t row = 0; row < labels.rows(); ++row) {
    one_hot(row, static_cast<std::size_t>(labels(row, 0))) = 1;
  }
  for (const Loss loss : {Loss::cross_entropy, Loss::accuracy}) {
    EXPECT_NEAR(backend_.loss(evaluator, loss, inputs.rows, one_hot),
                backend_.loss(evaluator, loss, inputs.rows, labels), backend_.tolerance());
  }
}

TEST_P(EveryDevice, RefusesMembersThatDoNotFit) {
  const std::vector<Model> models = varied_models();
  EXPECT_TRUE(refuses([&] { Population({models[0], generate("tiny")}, backend_.options); }));

  const Population population(models, backend_.options);
  const Evaluator evaluator(models[1], backend_.options);
  const Stack inputs = inputs_for(backend_, models.size(), 2, true);
  const Stack too_few = inputs_for(backend_, 2, 2, false);
  EXPECT_TRUE(refuses([&] { return backend_.evaluate({&population}, too_few); }));
  EXPECT_TRUE(
      refuses([&] { return backend_.evaluate({&population, nullptr, {}, {1, 0}}, inputs); }));
  EXPECT_TRUE(
      refuses([&] { return backend_.evaluate({nullptr, &evaluator, Rows(2, 3)}, too_few); }));
  EXPECT_TRUE(
      refuses([&] { return backend_.loss(evaluator, Loss::mse, inputs.rows, Rows(2, 2)); }));
  EXPECT_TRUE(
      refuses([&] { return backend_.loss(evaluator, Loss::accuracy, inputs.rows, Rows(3, 1)); }));
}

}  // namespace
}  // namespace dagmill::conformance
