// That each pass has its effect. The conformance suite checks that the results stay right.

#include <gtest/gtest.h>

#include "dagmill/builder.hpp"
#include "dagmill/generate.hpp"
#include "host/compile/blocking.hpp"
#include "host/compile/panels.hpp"
#include "host/compile/reschedule.hpp"
#include "host/runtime/member.hpp"

namespace dagmill {
namespace {

const Options kOptions{.device = Device::cpu(), .precision = Precision::float32, .threads = 1};

Program program_of(const Model& model) { return compile(model, kOptions).program(); }

Model without_parameters(Builder&& builder) { return Model(std::move(builder).build()); }

TEST(Simplify, FusesAScaleAShiftAGainAClampAndAnActivationIntoOneNode) {
  Builder builder;
  const Ref x = builder.add_inputs(2);
  const Ref sum = builder.add_node({x, x + 1});
  builder.add_node({x}, Activation::exp);  // Reaches no output.
  builder.add_output(builder.add_node({{sum, builder.constant(3)}, builder.constant(0.5)},
                                      {Reduce::sum, "tanh(min(max(2.5 * x, -60), 60))"}));
  EXPECT_EQ(program_of(without_parameters(std::move(builder))).node_count, 1);
}

TEST(Simplify, DoesNotDistributeAScaleOverAShift) {
  Builder builder;
  const Ref x = builder.add_inputs(1);
  builder.add_output(builder.add_node({x}, {Reduce::sum, "(x - 1000000) * 0.1"}));
  const Evaluator evaluator(without_parameters(std::move(builder)), kOptions);
  const float input = 1000001;
  float output = 0;
  evaluator.evaluate({&input, 1, 1}, {&output, 1, 1});
  EXPECT_EQ(output, 0.1F);
}

TEST(Specialize, DropsTheZerosOfASparseLayerAndKeepsThoseOfANearlyDenseOne) {
  const Program sparse = program_of(pruned_mlp({{200, 200}, 0.1}));
  EXPECT_LT(sparse.edge_count, 200 * 200 / 8);
  const Program nearly_dense = program_of(pruned_mlp({{200, 200}, 0.6}));
  EXPECT_EQ(nearly_dense.grouped_edge_count, 200 * 200);
}

TEST(Specialize, MergesTheEqualNodesOfTheGraphChallenge) {
  EXPECT_EQ(program_of(radix_net({.width = 256, .layers = 3, .official = true})).node_count,
            3 * 256 / 16);
  EXPECT_EQ(program_of(radix_net({.width = 256, .layers = 4})).grouped_edge_count, 4 * 256 * 32);
}

TEST(Slots, FollowTheWidthOfTheGraphAndNotItsDepth) {
  EXPECT_EQ(program_of(scattered_net({.width = 50, .layers = 40, .fan_in = 8})).slot_count, 100);
}

// One kernel at each position of each channel, and then the maximum of each 16.
Model convolution_with_pooling(std::uint32_t positions, std::uint32_t channels,
                               std::uint32_t taps = 3) {
  Builder builder;
  const Ref x = builder.add_inputs(positions + taps - 1);
  const Ref w = builder.add_parameter("w", {channels, taps});
  const auto sum = builder.add_function(Activation::relu);
  const auto max = builder.add_function(Reduce::max);
  for (std::uint32_t i = 0; i < channels * positions; ++i) {
    builder.add_node(sum, RefList::run(x + i / channels, taps),
                     RefList::run(w + i % channels * taps, taps));
  }
  for (std::uint32_t i = 0; i < channels * positions / 16; ++i) {
    const Ref first = Ref::value(i / channels * 16 * channels + i % channels);
    builder.add_output(
        builder.add_node(max, RefList::run(first, 16, static_cast<std::int32_t>(channels)),
                         RefList::run(Ref::one(), 16, 0)));
  }
  const Matrix<double> theta = random_rows<double>(channels, taps);
  return {std::move(builder).build(), Checkpoint({theta.values().begin(), theta.values().end()})};
}

TEST(Levelize, PoolsAConvolutionBeforeAllOfItExists) {
  EXPECT_LT(program_of(convolution_with_pooling(512, 16)).slot_count, 512 * 16 / 4);
}

TEST(Reschedule, GivesTheFewestWavesAtThePriceOfSlots) {
  const Program deep = program_of(convolution_with_pooling(512, 16));
  const Program shallow = reschedule(deep, {.fewest_waves = true});
  EXPECT_GT(deep.wave_count(), 10);
  EXPECT_EQ(deep.depth, 2);
  EXPECT_EQ(shallow.wave_count(), 2);
  EXPECT_EQ(shallow.edge_count, deep.edge_count);
  EXPECT_EQ(shallow.grouped_edge_count, deep.grouped_edge_count);
}

TEST(Reschedule, CutsLayersOfBlocksToFitTheSlots) {
  const Program whole = program_of(radix_net({.width = 512, .layers = 7}));
  const Program cut = reschedule(whole, {.most_slots = 900});
  EXPECT_EQ(whole.slot_count, 1024);
  EXPECT_LE(cut.slot_count, 900);
  EXPECT_EQ(cut.wave_count(), 2 * 7);
}

TEST(Panels, TakeWhatIsDenseEnoughForTheMath) {
  const auto has_panels = [](double density, Math math) {
    return find_panels(program_of(pruned_mlp({{256, 256}, density})), math).has_value();
  };
  EXPECT_FALSE(has_panels(1, Math::exact));
  EXPECT_TRUE(has_panels(0.25, Math::bf16x3));
  EXPECT_FALSE(has_panels(0.02, Math::fp16));
  EXPECT_FALSE(find_panels(program_of(generate("tiny")), Math::fp16));
}

TEST(Panels, HoldTheMatricesOfAConvolutionOnce) {
  const std::optional<Panels> panels = find_panels(
      reschedule(program_of(convolution_with_pooling(64, 32, 48)), {.fewest_waves = true}),
      Math::fp16);
  ASSERT_TRUE(panels);
  EXPECT_EQ(panels->strips.size(), 64);
  EXPECT_EQ(panels->place_count, 32 * 48);
}

TEST(Emit, StoresTheWeightsOfAConvolutionOnce) {
  const Program program = program_of(convolution_with_pooling(512, 16));
  EXPECT_LT(program.weight_refs.size(), program.node_count + 200);
}

TEST(Emit, ReadsDenseLayersOfManyCheckpointsInPlace) {
  const Architecture mlp = pruned_mlp({{64, 64, 8}}).architecture();
  const Program program =
      compile_for_any_checkpoint(mlp, mlp.parameter_count(), kOptions).program();
  EXPECT_LT(program.weight_refs.size(), 200);
}

TEST(Blocking, TakesOnlyGathersThatAreLongAndOverflowTheCache) {
  constexpr std::uint32_t kBlock = 128;
  EXPECT_TRUE(block_for_cache(program_of(pruned_mlp({{640, 120}, 0.15})), kBlock));
  EXPECT_FALSE(block_for_cache(program_of(pruned_mlp({{640, 120}, 0.02})), kBlock));
  EXPECT_FALSE(block_for_cache(program_of(pruned_mlp({{200, 120}, 0.15})), kBlock));
}

}  // namespace
}  // namespace dagmill
