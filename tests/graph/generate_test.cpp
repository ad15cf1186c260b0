#include "dagmill/generate.hpp"

#include <gtest/gtest.h>

#include <set>

#include "tests/support/compare.hpp"

namespace dagmill {
namespace {

// Whether each node reaches an output along edges whose parameter is not zero.
bool every_node_is_live(const Model& model) {
  const Architecture& architecture = model.architecture();
  std::vector<bool> live(architecture.value_count());
  for (const Ref output : architecture.outputs()) live[output.index()] = true;
  for (std::size_t i = live.size(); i-- > 0;) {
    if (!live[i]) return false;
    const RefSpan sources = architecture.refs(architecture.nodes()[i].sources);
    const RefSpan weights = architecture.refs(architecture.nodes()[i].weights);
    for (std::size_t edge = 0; edge < sources.size(); ++edge) {
      if (sources[edge].kind() == Ref::Kind::value && model.theta()[weights[edge].index()] != 0) {
        live[sources[edge].index()] = true;
      }
    }
  }
  return true;
}

TEST(Generate, RowsFollowSplitMix64) {
  // The generator's published first output for the state 0 is 0xE220A8397B1DCDAF.
  EXPECT_EQ(random_rows<double>(1, 1, ~std::uint64_t{0})(0, 0), 0xE220A8 * 0x1p-23 - 1);
  EXPECT_TRUE(has_same_bits(Matrix<double>(random_rows<float>(9, 7, 3).view()),
                            random_rows<double>(9, 7, 3)));
}

TEST(Generate, RandomDagUsesEveryOperation) {
  for (const std::uint64_t seed : {0, 1, 2, 77}) {
    const Model model = random_dag({.seed = seed});
    std::set<Reduce> reductions;
    std::set<Activation> activations;
    std::set<Instruction::Op> ops;
    for (const Function& function : model.architecture().data().functions) {
      if (function.reduce()) reductions.insert(*function.reduce());
      for (const Expression& expression : function.expressions()) {
        for (const Instruction& instruction : expression.instructions()) {
          ops.insert(instruction.op);
          if (instruction.op == Instruction::Op::activate) {
            activations.insert(instruction.activation);
          }
        }
      }
    }
    EXPECT_EQ(reductions.size(), 8);
    EXPECT_EQ(activations.size(), 19);
    EXPECT_EQ(ops.size(), 15);
  }
}

TEST(Generate, RandomDagIsFiniteAndWellConditioned) {
  for (std::uint64_t seed = 0; seed < 24; ++seed) {
    const Model model = random_dag({.inputs = 1 + seed,
                                    .nodes = 1 + 40 * seed,
                                    .outputs = 24 - seed,
                                    .fan_in = 1 + seed % 9,
                                    .smooth = seed % 3 == 0,
                                    .seed = seed});
    const Matrix inputs = random_rows<double>(8, 1 + seed, seed);
    const Matrix outputs = reference_outputs(model, inputs);
    EXPECT_EQ(outputs.columns(), 24 - seed);
    EXPECT_TRUE(std::ranges::all_of(outputs.values(), [](double y) { return std::abs(y) < 100; }));
    EXPECT_TRUE(is_close(reference_outputs<float>(model, inputs), outputs, 1e-5)) << seed;
  }
}

TEST(Generate, WorkloadsHaveTheirEdgesAndNoDeadNode) {
  const std::pair<std::string_view, std::size_t> workloads[] = {
      {"radix", 786'432},    {"scattered", 786'432}, {"pruned98", 41'124},
      {"irregular", 20'000}, {"tiny", 200},          {"dense", 10'752}};
  for (const auto& [name, edges] : workloads) {
    const Model model = generate(name, 5);
    const auto zeros = static_cast<std::size_t>(std::ranges::count(model.theta(), 0));
    EXPECT_EQ(model.architecture().edge_count() - zeros, edges) << name;
    EXPECT_TRUE(every_node_is_live(model)) << name;
  }
}

TEST(Generate, OfficialRadixHasTheChallengesWeightBiasAndCap) {
  Matrix<double> inputs(2, 1024);
  std::ranges::fill(inputs.view().row(0), 1);
  std::ranges::fill(inputs.view().row(1), 20);
  const Matrix outputs = reference_outputs(radix_net({.layers = 2, .official = true}), inputs);
  EXPECT_NEAR(outputs(0, 5), 2 * (2 - 0.3) - 0.3, 1e-14);
  EXPECT_EQ(outputs(1, 5), 32);
}

TEST(Generate, RefusesSizesThatMakeNoNetwork) {
  EXPECT_TRUE(refuses([] { generate("radish"); }, "radix, wide"));
  EXPECT_TRUE(refuses([] { radix_net({.width = 100}); }, "power of two"));
  EXPECT_TRUE(refuses([] { radix_net({.layers = 1'000'000}); }, "layers"));
  EXPECT_TRUE(refuses([] { scattered_net({.width = 8}); }, "fan-in"));
  EXPECT_TRUE(refuses([] { pruned_mlp({.density = 0}); }, "density"));
  EXPECT_TRUE(refuses([] { pruned_mlp({.widths = {100'000, 100'000}}); }, "parameters"));
  EXPECT_TRUE(refuses([] { irregular_net({.edges = 10}); }, "edges"));
  EXPECT_TRUE(refuses([] { random_dag({.inputs = 0}); }, "from 1"));
}

}  // namespace
}  // namespace dagmill
