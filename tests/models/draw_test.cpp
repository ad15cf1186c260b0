#include "dagmill/draw.hpp"

#include "dagmill/builder.hpp"
#include "dagmill/generate.hpp"
#include "dagmill/layers.hpp"
#include "tests/layers/networks.hpp"
#include "tests/models/outputs.hpp"

namespace dagmill {
namespace {

using testing::HasSubstr;
using testing::Not;
using Picture = InScratchFolder;

TEST_F(Picture, TheOneInTheManualIsCurrent) {
  draw(load(kSamples / "iris.neat.json"), path("iris.svg"));
  const std::string svg = content_of(path("iris.svg"));
  EXPECT_THAT(svg, HasSubstr("4 inputs, 13 nodes in 5 waves, 29 edges, 3 outputs"));
  EXPECT_TRUE(svg == content_of(DAGMILL_SOURCE_DIR "/docs/images/iris.svg"))
      << "run: dagmill draw tests/models/samples/iris.neat.json -o docs/images/iris.svg";
  EXPECT_THAT([&] { draw(random_dag(), path("a.png")); }, fails_with("must end in .svg"));
}

TEST_F(Picture, ShowsTheSignAndSizeOfWeightsBehindAMask) {
  Builder builder;
  const Ref x = builder.add_inputs(3);
  const Ref w = builder.add_parameter("w", {3});
  const Ref mask = builder.add_parameter("mask", {3});
  std::vector<Argument> arguments;
  for (int i = 0; i < 3; ++i) arguments.emplace_back(x + i, builder.add_node({{mask + i, w + i}}));
  builder.add_output(builder.add_node(arguments, Activation::gelu));
  const Architecture architecture = std::move(builder).build();

  const std::string dot = to_dot({architecture, Checkpoint(std::vector{4., -2., 9., 1., 1., 0.})});
  EXPECT_THAT(dot, HasSubstr("1 node in 1 wave, 2 edges"));
  EXPECT_THAT(dot, HasSubstr("n3 [label=\"gelu\""));
  EXPECT_THAT(dot, HasSubstr("n0 -> n3 [minlen=1, color=\"#2b6cb0\", penwidth=3.5]"));
  EXPECT_THAT(dot, HasSubstr("n1 -> n3 [minlen=1, color=\"#dd6b20\", penwidth=2]"));
  EXPECT_THAT(to_svg(Model(architecture)), HasSubstr("1 node in 1 wave, 3 edges"));
}

TEST_F(Picture, NamesStayText) {
  Builder builder;
  builder.add_output(builder.add_node({builder.add_input("<b>&lt;\"\\N")}));
  builder.description().node_names = {"\x1b\xFF\xEF\xBF\xBF"};
  builder.description().metadata["name"] = "\"><script>";
  const Model model(std::move(builder).build());
  const std::string svg = to_svg(model);
  EXPECT_THAT(svg, HasSubstr(">&#60;b&#62;&#38;lt;&#34;\\N<"));
  EXPECT_THAT(svg, HasSubstr(R"(>\x1b\xff?<)"));
  EXPECT_THAT(svg, Not(HasSubstr("<script")));
  EXPECT_THAT(to_dot(model), HasSubstr(R"(label="<b>&amp;lt;\"\\N")"));
}

TEST_F(Picture, ALargeGraphIsASummaryOfBoundedSize) {
  const Model model = scattered_net({.width = 16, .layers = 1000, .fan_in = 4});
  for (const std::string& picture : {to_svg(model), to_dot(model)}) {
    EXPECT_THAT(picture, HasSubstr("16,000 nodes in 1,000 waves, 64,000 edges"));
    EXPECT_THAT(picture, HasSubstr("waves 987–1,000"));
    EXPECT_LT(picture.size(), 50'000);
  }
}

TEST_F(Picture, ASmallNetworkOfTensorNodesLooksLikeItsUnrolledForm) {
  const Model model = load(kSamples / "v2.json", {.checkpoint = kSamples / "v2.checkpoint.json"});
  EXPECT_EQ(to_svg(model), to_svg({unroll(model.architecture()), model.checkpoint()}));
}

TEST_F(Picture, ANetworkTooLargeToUnrollHasABoxForEachLayer) {
  const Model model = tensor_model({64, 400, 400}, [](TensorBuilder& net, const Tensor& x) {
    const layers::Conv conv{.channels = 64, .window = {.kernel = {3}, .padding = {1}}};
    const Tensor y = layers::conv(net, "second", layers::conv(net, "first", x, conv), conv);
    const Tensor sum = layers::residual(net, x, y, Activation::relu);
    return layers::dense(net, "head", layers::global_average_pool(net, sum), {.outputs = 10});
  });
  const std::string dot = to_dot(model);
  EXPECT_THAT(dot, HasSubstr("nodes in 3 layers"));
  EXPECT_THAT(dot, HasSubstr("first: 10,240,000 nodes\\n3×3 convolution"));
  EXPECT_THAT(dot, HasSubstr("3×3 convolution, relu, mean"));
  EXPECT_THAT(dot, HasSubstr("n0 -> n2"));
  EXPECT_THAT(to_svg(model), HasSubstr(">head<"));
}

TEST_F(Picture, ALayerCountsOnlyTheWeightsThatItsMaskKeeps) {
  TensorBuilder net;
  const Tensor x = net.add_input("x", {3});
  const Tensor weights = net.add_parameter("w", {3});
  net.add_output("y", net.matmul(x, net.multiply(weights, net.add_parameter("mask", {3}))));
  const Model model(std::move(net).build(), Checkpoint(std::vector{4., -2., 9., 1., 1., 0.}));
  const std::string dot = to_dot(model, {.max_nodes = 0});
  EXPECT_THAT(dot, HasSubstr("1 node in 1 layer, 2 edges"));
  EXPECT_THAT(dot, HasSubstr("1 positive and 1 negative weights, mean size 3"));
}

TEST_F(Picture, AnyNetworkHasFiniteGeometry) {
  std::vector<Model> models = {Model(Builder().build())};
  for (std::uint64_t seed = 0; seed < 4; ++seed) models.push_back(random_dag({.seed = seed}));
  for (const TensorNetwork& network : tensor_networks()) models.push_back(network.model);
  for (const Model& model : models) {
    for (const std::size_t most : {0, 10'000}) {
      const std::string svg = to_svg(model, {.max_nodes = most, .max_edges = most});
      EXPECT_THAT(svg, Not(testing::ContainsRegex("[\",CLM ]-?(nan|inf)[\",CLM]")));
      EXPECT_THAT(svg, testing::EndsWith("</svg>\n"));
    }
  }
}

}  // namespace
}  // namespace dagmill
