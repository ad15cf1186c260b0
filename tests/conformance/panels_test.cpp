// What `Math` promises, on models that do get panels.

#include <gmock/gmock.h>

#include "tests/conformance/backend.hpp"

namespace dagmill::conformance {
namespace {

using testing::HasSubstr;

// Two dense blocks that share a panel's sources but no edge, with an epilogue to finish, a pair of
// edges between the same nodes, and a node of another kind beside them.
Model two_blocks() {
  constexpr std::uint32_t kSide = 24;
  const Rows noise = random_rows<double>(2 * kSide, kSide);
  Builder builder;
  const Ref x = builder.add_inputs(2 * kSide);
  for (std::uint32_t node = 0; node < 2 * kSide; ++node) {
    const Ref first = x + node / kSide * kSide;
    std::vector<Argument> arguments = {{first, builder.constant(0.5)}};
    for (std::uint32_t i = 0; i < kSide; ++i) {
      arguments.emplace_back(first + i, builder.constant(noise(node, i) / 4));
    }
    builder.add_output(builder.add_node(arguments, {Reduce::sum, "elu(2 * x + 1)"}));
  }
  builder.add_output(builder.add_node({x, x + 1}, Reduce::max));
  return Model(std::move(builder).build());
}

double relative_norm(const Rows& got, const Rows& want) {
  double error = 0;
  double size = 0;
  for (std::size_t i = 0; i < want.values().size(); ++i) {
    error += std::pow(got.values()[i] - want.values()[i], 2);
    size += std::pow(want.values()[i], 2);
  }
  return std::sqrt(error / size);
}

TEST_P(EveryPanelKernel, ErrsAboutAsMuchAsItsMathSays) {
  const double expected = backend_.options.math == Math::fp16 ? 1e-3 : 1e-5;
  for (const Model& model : {pruned_mlp({{45, 77, 40, 19}}), pruned_mlp({{150, 70}, 0.27}),
                             radix_net({.width = 64, .layers = 3}), two_blocks()}) {
    const Evaluator evaluator(model, backend_.options);
    ASSERT_THAT(evaluator.describe_kernel(35), HasSubstr("panels"));
    const Rows inputs = backend_.rows(35, model.input_count());
    const double error =
        relative_norm(backend_.evaluate(evaluator, inputs), reference_outputs(model, inputs));
    EXPECT_LT(error, 2 * expected);
    EXPECT_GT(error, expected / 20);
  }
}

TEST_P(EveryPanelKernel, GivesARowTheSameBitsInAnyBatchAndKernel) {
  const Model model = two_blocks();
  Rows inputs = backend_.rows(133, model.input_count());
  inputs(5, 3) = kInf;
  const Rows want = backend_.evaluate(model, inputs);
  backend_.options.tuning = {};
  const Evaluator evaluator(model, backend_.options);
  for (const auto& [first, count] : {std::pair(4, 1), {5, 1}, {6, 33}, {3, 7}}) {
    EXPECT_TRUE(has_same_bits(backend_.evaluate(evaluator, slice(inputs, first, count)),
                              slice(want, first, count)));
  }
}

TEST_P(EveryPanelKernel, KeepsWhatIsNotFiniteOrOutOfRangeToItsOwnEdges) {
  const Model model = two_blocks();
  Rows inputs = backend_.rows(32, model.input_count());
  for (std::size_t row = 0; row < inputs.rows(); ++row) {
    inputs(row, 3 + row) = std::array{kInf, -kInf, kNan, 1e6, 0.5}[row % 5];
  }
  EXPECT_TRUE(is_close(backend_.evaluate(model, inputs), reference_outputs(model, inputs),
                       backend_.tolerance()));
}

TEST_P(EveryPanelKernel, GivesWayToExactSumsWithANoticeWhereItWouldStray) {
  std::vector<std::string> notices;
  backend_.options.notice = [&](std::string_view text) { notices.emplace_back(text); };
  // The hidden nodes are nearly equal, and each output takes their differences.
  const Model model = pruned_mlp({{32, 32, 16}});
  std::vector<double> cancelling(model.theta().begin(), model.theta().end());
  for (std::size_t node = 0; node < 32; ++node) {
    for (std::size_t i = 0; i < 32; ++i)
      cancelling[node * 32 + i] = cancelling[i] + node * 1e-7 * i;
    cancelling[32 * 32 + node] = 0;
  }
  for (std::size_t i = 0; i < 16 * 32; ++i)
    cancelling[33 * 32 + i] = (i % 2 == 0 ? 1 : -1) * static_cast<double>(100 + (i >> 1));
  std::vector<double> infinite(model.theta().begin(), model.theta().end());
  infinite[7] = kInf;

  Evaluator evaluator(model, backend_.options);
  EXPECT_THAT(notices, testing::IsEmpty());
  const Rows inputs = backend_.rows(9, 32);
  Backend exact = backend_;
  exact.options.math = Math::exact;
  for (const std::vector<double>& theta : {cancelling, infinite}) {
    evaluator.set_checkpoint(Checkpoint(theta));
    EXPECT_TRUE(has_same_bits(backend_.evaluate(evaluator, inputs),
                              exact.evaluate(evaluator.model(), inputs)));
  }
  EXPECT_THAT(notices, testing::ElementsAre(HasSubstr("strays"), HasSubstr("out of its range")));
  evaluator.set_checkpoint(model.checkpoint());
  EXPECT_THAT(evaluator.describe_kernel(9), HasSubstr("panels"));
}

TEST_P(EveryPanelKernel, IsExactInFloat64) {
  backend_.options.precision = Precision::float64;
  EXPECT_TRUE(backend_.matches_reference(two_blocks(), 3));
}

}  // namespace
}  // namespace dagmill::conformance
