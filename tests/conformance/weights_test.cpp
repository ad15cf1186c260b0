// What a new checkpoint compiles, masks with defaults, and what training holds.

#include <algorithm>
#include <array>
#include <cmath>

#include "tests/conformance/backend.hpp"

namespace dagmill::conformance {
namespace {

// Without the elements from `first` on that are not among each `period`th.
Checkpoint thinned(const Model& model, std::size_t period, std::size_t first = 0) {
  std::vector<double> theta(model.theta().begin(), model.theta().end());
  for (std::size_t i = first; i < theta.size(); ++i) theta[i] *= i % period == 0 ? 1 : 0;
  return Checkpoint(std::move(theta));
}

std::uint64_t fresh_edges(const Model& model, const Checkpoint& checkpoint,
                          const Options& options = {}) {
  return Evaluator({model.architecture(), checkpoint}, options).summary().edges_kept;
}

TEST_P(EveryDevice, DropsTheEdgesOfASparserCheckpointAndCompilesEachOnce) {
  const Model model = pruned_mlp({{61, 67, 7}});
  const std::array checkpoints = {model.checkpoint(), thinned(model, 5), thinned(model, 10),
                                  thinned(model, 50)};
  const Rows inputs = backend_.rows(3, 61);
  Evaluator evaluator(model, backend_.options);
  for (const std::size_t index : {1, 3, 1, 3, 2, 0, 3, 2, 1, 0}) {
    evaluator.set_checkpoint(checkpoints[index]);
    EXPECT_EQ(evaluator.summary().edges_kept,
              fresh_edges(model, checkpoints[index], backend_.options));
    EXPECT_TRUE(is_close(backend_.evaluate(evaluator, inputs),
                         reference_outputs(evaluator.model(), inputs), backend_.tolerance()));
  }
  EXPECT_EQ(evaluator.summary().compilations, 4);
}

TEST(NewZeros, CountByTheNodesThatTheyLeaveUnread) {
  const Model model = pruned_mlp({{200, 100, 1}});
  const Checkpoint few_readers = thinned(model, 10, 201 * 100);
  Evaluator evaluator(model);
  evaluator.set_checkpoint(few_readers);
  EXPECT_EQ(evaluator.summary().edges_kept, fresh_edges(model, few_readers));
  EXPECT_LT(evaluator.summary().edges_kept, 2500);
}

TEST(NewZeros, CompileNothingIfTheyAreFew) {
  const Model model = pruned_mlp({{100, 100, 8}, 0.2});
  Evaluator evaluator(model);
  evaluator.set_checkpoint(thinned(model, 2, model.theta().size() - 100));
  EXPECT_EQ(evaluator.summary().compilations, 1);
}

// y = Σ x[i] * w[i] * mask[i] + shift
Architecture masked_sum() {
  Builder builder;
  const Ref x = builder.add_inputs(2);
  const Ref w = builder.add_parameter("w", {2});
  const Ref mask = builder.add_parameter("mask", {2}, false, {1, 0});
  const Ref shift = builder.add_parameter("shift", {}, false, {0.5});
  const Ref weights =
      builder.add_node({{w, mask}, {w + 1, mask + 1}},
                       Function::of_arguments(std::array<std::string, 2>{"a[0]", "a[1]"}));
  builder.add_output(builder.add_node({{x, weights}, {x + 1, weights + 1}, {Ref::one(), shift}}));
  return std::move(builder).build();
}

TEST_P(EveryDevice, TakesAMaskFromTheCheckpointOrElseItsDefaults) {
  Evaluator evaluator({masked_sum(), Checkpoint({2, 3})}, backend_.options);
  const Rows inputs = table(2, {1, 10});
  const auto output_for = [&](const Checkpoint& checkpoint) {
    evaluator.set_checkpoint(checkpoint);
    return backend_.evaluate(evaluator, inputs)(0, 0);
  };
  EXPECT_EQ(evaluator.summary().edges_kept, 1);
  EXPECT_EQ(output_for(Checkpoint({2, 3, 0, 1, 0})), 30);
  EXPECT_EQ(output_for(Checkpoint({2, 3, 0.5, 1, 0})), 31);
  EXPECT_EQ(output_for(Checkpoint({{"w", {2}}}, {4, 5})), 4.5);
  EXPECT_EQ(output_for(Checkpoint({6, 7})), 6.5);
  EXPECT_TRUE(refuses([&] { output_for(Checkpoint({6, 7, 1, 1})); }, "4 values for 5"));

  for (const auto& [thetas, want] :
       {std::pair{table(2, {2, 3, 4, 5}), table(1, {2.5, 4.5})},
        {table(5, {2, 3, 1, 0, 0.5, 4, 5, 1, 0, 0.5}), table(1, {2.5, 4.5})},
        {table(5, {2, 3, 1, 0, 0.5, 4, 5, 1, 1, 0.5}), table(1, {2.5, 54.5})}}) {
    EXPECT_TRUE(is_close(backend_.evaluate({nullptr, &evaluator, thetas}, {inputs, 2, true}).rows,
                         want, 0));
  }
}

TEST(SeededWeights, LeaveDefaultsAsTheyAre) {
  const Checkpoint seeded = initial_checkpoint(masked_sum());
  EXPECT_TRUE(std::ranges::equal(seeded.values().subspan(2), std::array{1.0, 0.0, 0.5}));
}

TEST_P(EveryDevice, KeepsTheZerosOfAPrunedTensorButNotOfANewOne) {
  if (backend_.options.device.kind == Device::Kind::reference) return;
  Builder builder;
  const Ref x = builder.add_inputs(2);
  const Ref w = builder.add_parameter("w", {2});
  builder.add_output(builder.add_node({{x, w}, {x + 1, w + 1}}));
  builder.description().keep_zeros = true;
  Backpropagator backpropagator({std::move(builder).build(), Checkpoint({0, 0})}, backend_.options);
  for (const auto& [first, want] : {std::pair{0.0, 3.0}, {1, 0}, {0, 3}}) {
    backpropagator.set_checkpoint(Checkpoint({first, 0.0}));
    const Rows got = backend_.gradient(backpropagator, 2, table(2, {2, 3}), table(1, {1})).theta;
    EXPECT_TRUE(is_close(got, table(2, {2, want}), 0));
  }
}

TEST_P(EveryDevice, DifferentiatesFixedValuesAsItEvaluatesThem) {
  if (backend_.options.device.kind == Device::Kind::reference) return;
  Builder builder;
  const Ref x = builder.add_inputs(1);
  const Ref large = builder.add_parameter("large", {}, false);
  const Ref factor = builder.add_node({large}, Function::of_arguments("(a[0] + 1) - a[0]"));
  builder.add_output(builder.add_node({{x, factor}}));
  const Model model(std::move(builder).build(), Checkpoint(std::vector{1e9}));
  const Rows one = table(1, {1});
  const double want = backend_.is_single() ? 0 : 1;
  EXPECT_EQ(backend_.evaluate(model, one)(0, 0), want);
  EXPECT_EQ(backend_.gradient(model, one, one).inputs(0, 0), want);
}

}  // namespace
}  // namespace dagmill::conformance
