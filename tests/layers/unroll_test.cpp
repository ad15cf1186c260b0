#include "dagmill/generate.hpp"
#include "dagmill/layers.hpp"
#include "dagmill/population.hpp"
#include "tests/layers/networks.hpp"
#include "tests/models/outputs.hpp"

namespace dagmill {
namespace {

TEST(Unroll, KeepsTheValuesAndCountsOfEveryKindOfTensorNode) {
  for (const auto& [name, model] : tensor_networks()) {
    SCOPED_TRACE(name);
    const Architecture& architecture = model.architecture();
    const Architecture scalars = unroll(architecture);
    EXPECT_FALSE(architecture.tensor_nodes().empty());
    EXPECT_TRUE(scalars.tensor_nodes().empty());
    EXPECT_EQ(scalars.nodes().size(), architecture.node_count());
    EXPECT_EQ(scalars.value_count(), architecture.value_count());
    EXPECT_EQ(scalars.edge_count(), architecture.edge_count());
    const Matrix<double> rows = random_rows<double>(3, model.input_count());
    const std::vector<double> want = outputs_of({scalars, model.checkpoint()}, rows);
    EXPECT_EQ(worst_error(outputs_of(model, rows), want), 0);
    expect_outputs(model, rows, want);
  }
}

TEST(Unroll, LeavesOutEdgesFromTheConstantZero) {
  const Model model = tensor_model({1}, [](TensorBuilder& net, const Tensor& x) {
    const Tensor padded = concatenate(std::array{x, net.constant(0).reshape({1})}, 0);
    return net.matmul(padded, net.add_parameter("w", {2}));
  });
  EXPECT_EQ(unroll(model.architecture()).edge_count(), 1);
  const Checkpoint weights(std::vector<double>{3, INFINITY});
  expect_outputs({model.architecture(), weights}, {2}, {6});
}

TEST(Unroll, IsRefusedPastItsLimitsWithTheReason) {
  TensorBuilder net;
  const Tensor x = net.add_input("x", {64, 302, 302});
  const Tensor y = layers::conv(net, "conv", x, {.channels = 64, .window = {.kernel = {3}}});
  net.add_output("y", layers::global_average_pool(net, y));
  const Architecture architecture = std::move(net).build();
  EXPECT_THAT([&] { unroll(architecture); },
              fails_with("unrolled, the network has 3323520000 edges"));
}

TEST(TensorNodes, BearTheNamesOfTheirLayers) {
  const Model model = tensor_model({3, 4}, [](TensorBuilder& net, const Tensor& x) {
    return layers::softmax(net, layers::encoder(net, "block", x, {.hidden = 5}));
  });
  std::vector<std::string> names;
  for (const TensorNode& node : model.architecture().tensor_nodes()) {
    if (names.empty() || names.back() != node.name) names.push_back(node.name);
  }
  EXPECT_THAT(names,
              testing::ElementsAre("block.self_attn", "block.self_attn.out_proj", "", "block.norm1",
                                   "block.linear1", "block.linear2", "", "block.norm2", ""));
}

TEST(TensorNodes, FollowTheInputsOfAPopulation) {
  const auto difference = [](bool is_turned) {
    TensorBuilder net;
    const Tensor first = net.add_input(is_turned ? "b" : "a", {2});
    const Tensor second = net.add_input(is_turned ? "a" : "b", {2});
    net.add_output("y", is_turned ? net.subtract(second, first) : net.subtract(first, second));
    return Model(std::move(net).build());
  };
  for (const Model& member : align_members({difference(false), difference(true)}, {})) {
    expect_outputs(member, {10, 20, 1, 2}, {9, 18});
  }
}

}  // namespace
}  // namespace dagmill
