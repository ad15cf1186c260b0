// Cross-entropy and accuracy of models whose outputs hold a label.

#include <cmath>
#include <numbers>

#include "tests/conformance/backend.hpp"

namespace dagmill::conformance {
namespace {

// The logits are w[i] * x[i], and the only output is no help in finding them.
Model classifier(std::vector<double> labels, std::vector<double> w = {1, 1}) {
  Builder builder;
  const Ref x = builder.add_inputs(2);
  const Ref weight = builder.add_parameter("w", {2});
  builder.add_output(builder.constant(100));
  for (const int i : {0, 1}) builder.add_logit(builder.add_node({{x + i, weight + i}}));
  builder.description().classes = std::move(labels);
  return {std::move(builder).build(), Checkpoint(std::move(w))};
}

Rows examples() { return table(2, {1, 0, 0, 1, 2, 0, 0, 2}); }

TEST_P(EveryDevice, TakesAClassifiersLogitsAndLabels) {
  Evaluator evaluator(classifier({7, -3}), backend_.options);
  const double entropy = std::log((1 + std::exp(-1)) * (1 + std::exp(-2))) / 2 + 0.5;
  for (const Rows& targets : {table(1, {7, -3, 7, 7}), table(2, {1, 0, 0, 1, 1, 0, 1, 0})}) {
    EXPECT_EQ(backend_.loss(evaluator, Loss::accuracy, examples(), targets), 0.75);
    EXPECT_NEAR(backend_.loss(evaluator, Loss::cross_entropy, examples(), targets), entropy, 1e-6);
  }
  EXPECT_EQ(backend_.loss(evaluator, Loss::mse, examples(), table(1, {98, 98, 98, 98})), 4);
  for (const auto& [weight, accuracy] : {std::pair{-1.0, 0.25}, {0, 0.75}, {-2, 0.25}}) {
    evaluator.set_checkpoint(Checkpoint({weight, weight}));
    EXPECT_EQ(backend_.loss(evaluator, Loss::accuracy, examples(), table(1, {7, -3, 7, 7})),
              accuracy);
  }
}

TEST_P(EveryDevice, TakesTheLogitsOfEachMemberAndCheckpoint) {
  const Stack inputs{examples(), 2, true};
  const Stack targets{table(1, {7, -3, 7, 7}), 2, true};
  const Population population({classifier({7, -3}), classifier({7, -3}, {-1, -1})},
                              backend_.options);
  const Evaluator evaluator(classifier({7, -3}), backend_.options);
  for (const Members& members :
       {Members{&population}, Members{nullptr, &evaluator, table(2, {1, 1, -1, -1})}}) {
    EXPECT_EQ(backend_.loss(members, Loss::accuracy, inputs, targets), std::vector({0.75, 0.25}));
  }
  const Population mixed({classifier({7, -3}), classifier({7, 3})}, backend_.options);
  EXPECT_TRUE(
      refuses([&] { static_cast<void>(backend_.loss({&mixed}, Loss::accuracy, inputs, targets)); },
              "member 1 has other classes"));
}

TEST_P(EveryDevice, GivesNanForATargetThatIsMissing) {
  for (const Model& model : {classifier({0, 1}), pruned_mlp({{2, 2}})}) {
    const Evaluator evaluator(model, backend_.options);
    for (const Rows& targets : {table(1, {0, NAN, 1, 1}), table(2, {1, 0, 1, NAN, 1, 0, 1, 0})}) {
      EXPECT_TRUE(std::isnan(backend_.loss(evaluator, Loss::accuracy, examples(), targets)));
      EXPECT_TRUE(std::isnan(backend_.loss(evaluator, Loss::cross_entropy, examples(), targets)));
    }
  }
}

TEST_P(EveryDevice, TrainsAClassifiersLogits) {
  if (backend_.options.device.kind == Device::Kind::reference) return;
  Trainer trainer(classifier({7, -3}, {0, 0}),
                  {.loss = Loss::cross_entropy, .optimizer = Optimizer::sgd, .learning_rate = 1},
                  backend_.options);
  EXPECT_NEAR(backend_.run_epoch(trainer, examples(), table(1, {7, -3, 7, 7})), std::numbers::ln2,
              1e-6);
  EXPECT_NEAR(trainer.model().theta()[0], 0.375, 1e-6);
  EXPECT_NEAR(trainer.model().theta()[1], -0.125, 1e-6);
}

TEST(Classes, NameWhatATargetCouldHaveBeen) {
  const Rows targets = table(1, {7, 1, 7, 7});
  const char* cause = "target 1 is 1, but the classes are 7, -3";
  EXPECT_TRUE(refuses(
      [&] {
        static_cast<void>(Evaluator(classifier({7, -3})).loss(Loss::accuracy, examples(), targets));
      },
      cause));
  EXPECT_TRUE(
      refuses([&] { fit(classifier({7, -3}), examples(), targets, {.loss = Loss::cross_entropy}); },
              cause));
  EXPECT_TRUE(refuses([&] { Trainer(classifier({7, 20240101}), {.loss = Loss::cross_entropy}); },
                      "round the label 20240101"));
  EXPECT_TRUE(refuses([&] { classifier({7, 7}); }, "two classes have the label 7"));
}

}  // namespace
}  // namespace dagmill::conformance
