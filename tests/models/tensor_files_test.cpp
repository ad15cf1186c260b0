// Version 2 of the architecture formats.

#include "dagmill/generate.hpp"
#include "dagmill/layers.hpp"
#include "tests/layers/networks.hpp"
#include "tests/models/outputs.hpp"

namespace dagmill {
namespace {

using testing::HasSubstr;
using TensorFile = InScratchFolder;
using Edits = std::vector<std::array<std::string, 3>>;

TEST_F(TensorFile, EveryKindOfNodeComesBackTheSame) {
  for (const auto& [name, model] : tensor_networks()) {
    const Architecture& architecture = model.architecture();
    const Matrix<double> rows = random_rows<double>(2, model.input_count());
    for (const std::string file : {"a.json", "a.dagmill"}) {
      SCOPED_TRACE(testing::Message() << name << ", " << file);
      save(architecture, path(file));
      const Architecture copy = load(path(file)).architecture();
      EXPECT_EQ(copy.tensor_nodes().size(), architecture.tensor_nodes().size());
      EXPECT_EQ(copy.edge_count(), architecture.edge_count());
      EXPECT_EQ(outputs_of({copy, model.checkpoint()}, rows), outputs_of(model, rows));
      save(copy, path("b" + file));
      EXPECT_EQ(content_of(path("b" + file)), content_of(path(file)));
    }
  }
}

TEST_F(TensorFile, IsSmallAndOfVersion2OnlyWithTensorNodes) {
  const Architecture large = layers::mlp({4096, 4096, 4096, 10}, Activation::relu);
  const Architecture scalars = unroll(layers::mlp({2, 3}, Activation::relu));
  for (const auto& [file, key] :
       {std::pair{"a.json", R"("dagmill": )"}, {"a.dagmill", R"("dagmill.architecture": ")"}}) {
    save(large, path(file));
    EXPECT_LT(content_of(path(file)).size(), 4000);
    EXPECT_THAT(content_of(path(file)), HasSubstr(std::string(key) + "2"));
    EXPECT_EQ(load(path(file)).architecture().tensor_nodes()[1].name, "1");
    save(scalars, path(file));
    EXPECT_THAT(content_of(path(file)), HasSubstr(std::string(key) + "1"));
  }
}

TEST_F(TensorFile, StoredSamplesOpenWhole) {
  // The convolution gives {3, 5, 7}, the pool {5, 7}, and the sparse product {14, 15}.
  const double p = 1 / (1 + std::exp(1));
  for (const char* name : {"v2.json", "v2.dagmill"}) {
    const Model model = load(kSamples / name, {.checkpoint = kSamples / "v2.checkpoint.json"});
    expect_outputs(model, {1, 2, 3, 4}, {p, 1 - p, 7, 14, 0.5});
    EXPECT_THAT(model.architecture().description().node_names, testing::ElementsAre("top"));
    ASSERT_EQ(model.architecture().tensor_nodes().size(), 5);
    EXPECT_EQ(model.architecture().tensor_nodes()[0].name, "conv");

    const std::string bytes = content_of(kSamples / name);
    for (std::size_t size = 0; size + 1 < bytes.size(); ++size) {
      EXPECT_THROW(architecture_from_bytes(bytes.substr(0, size)), InputError) << size;
    }
  }
}

TEST_F(TensorFile, LayersThatVersion1StoredEqualThoseBuiltNow) {
  const Model built = tensor_model({1, 4, 4}, [](TensorBuilder& net, const Tensor& x) {
    const Tensor y = layers::conv(net, "conv", x, {.channels = 2, .window = {{3}, {1}, {1}}});
    const Tensor tokens = layers::max_pool(net, y, {{2}, {2}}).reshape({2, 4});
    return layers::encoder(net, "block", tokens, {.attention = {.heads = 2}, .hidden = 3});
  });
  const Matrix<double> rows = random_rows<double>(3, built.input_count());
  for (const char* name : {"v1.layers.json", "v1.layers.dagmill"}) {
    const Model stored(load(kSamples / name).architecture(), built.checkpoint());
    expect_outputs(stored, rows, outputs_of(built, rows));
  }
}

TEST_F(TensorFile, JsonErrorsGiveThePlaceAndTheCause) {
  const std::string good = content_of(kSamples / "v2.json");
  for (const auto& [from, to, message] : Edits{
           {R"("dagmill": 2)", R"("dagmill": 1)", "a.json: line 6, column 20: unknown key 'op'"},
           {"\"convolution\"", "\"conv\"", "unknown op 'conv'; use one of map, reduce"},
           {R"("op": "convolution", )", "", "node 'conv': the key 'op' is missing"},
           {R"("kernel": [2], )", "", "line 6, column 5: node 'conv': the key 'kernel' is missing"},
           {R"("kernel": [2])", R"("kernel": [2], "args": [])", "either 'args', or an 'op'"},
           {R"("kernel": [2])", R"("kernel": [2], "stride": [0])", "the stride cannot be 0"},
           {R"("kernel": [2])", R"("kernel": [2], "pooling": "max")", "'pooling' does not apply"},
           {"\"softmax\"", R"("softmax", "activation": "relu")", "takes no function"},
           {"[1, 3, 1]", "[1, 4, 1]", "cannot make a tensor of shape [1, 4, 1] from [1, 1, 4]"},
           {"[1, 3, 1]", "[1, 3000000000, 1]", "past the limit"},
           {"[1, 3, 1]", "[0]", "node 'conv' has no values"},
           {"[1, 1, 4]", "[1, 1, 5]", "line 7, column 7: an operand of shape [1, 1, 5]"},
           {"[1, 1, 4]", "[4000000000, 4000000000]", "is too large"},
           {"[1, 1, 4]", R"([1, 1, 4], "strides": [1])", "do not fit the shape"},
           {"[1, 1, 4]", R"([1, 1, 4], "strides": [0, 0, -1])", "reaches outside the 4 values"},
           {"[1, 1, 4]", R"([1, 1, 4], "list": [])", "has one of 'source', 'parameter'"},
           {R"(, "shape": [1, 1, 4])", "", "an operand has no 'shape'"},
           {R"("source": "x")", R"("source": "w")", "no input or node is called 'w'"},
           {R"("source": "conv")", R"("source": "conv[1]")", "reaches outside the 3 values"},
           {R"("source": "pool")", R"("source": "p")", "form a cycle"},
           {R"("positions": [1, 2])", R"("positions": [1, 4])", "position 4 is outside"},
           {R"("positions": [1, 2])", R"("positions": [1])", "1 positions for 2 values"},
           {R"([1, "s[0]"])", R"(["x", "s[0]"])", "an element is a source, or [1, parameter]"},
           {R"("shape": [3], "list")", R"("shape": [100000000], "list")",
            "3 elements do not fill"}}) {
    EXPECT_THAT([&] { load(put("a.json", edited(good, from, to))); }, fails_with(message)) << to;
  }
}

// Each edit keeps the file's length.
TEST_F(TensorFile, BinaryErrorsGiveThePlaceAndTheCause) {
  const std::string good = content_of(kSamples / "v2.dagmill");
  for (const auto& [from, to, message] :
       Edits{{"\"pool\", \"shape", "\"poll\", \"shape", "in the tensor 'tensor_nodes', line 3"},
             {"operand.refs", "operand.refz", "lacks the tensor 'operand.refs'"},
             {R"("entries": 2)", R"("entries": 9)", "an operand has 9 elements"},
             {R"("after": 1)", R"("after": 2)", "'after' is 2, but must be from 0 to 1"},
             {R"("function": 0)", R"("function": 9)", "tensor node 0 ('conv') has function 9"},
             {R"("start": 0)", R"("start": 1)", "reads input 4, but there are only 4"},
             {R"(ture": "2")", R"(ture": "1")", "a.dagmill: "}}) {
    EXPECT_THAT([&] { load(put("a.dagmill", edited(good, from, to))); }, fails_with(message)) << to;
  }
}

TEST_F(TensorFile, ManyHugeWindowsAreRefused) {
  std::string nodes;
  for (int i = 0; i < 10'000; ++i) {
    nodes += (i == 0 ? R"({"id": "n)" : R"(, {"id": "n)") + std::to_string(i);
    nodes += R"(", "op": "pool", "pooling": "max", "shape": [1], "kernel": [4000001],
      "padding": [2000000], "operands": [{"source": "x", "shape": [1]}]})";
  }
  const std::string text =
      R"({"dagmill": 2, "inputs": 1, "outputs": [], "nodes": [)" + nodes + "]}";
  EXPECT_THAT([&] { load(put("a.json", text)); }, fails_with("taps, which is the limit"));
}

TEST_F(TensorFile, ClaimedValuesTakeNoMemory) {
  const Model model = load(put("a.json", R"({"dagmill": 2, "inputs": 1, "outputs": ["a[999999999]"],
    "nodes": [{"id": "a", "op": "map", "shape": [1000000000],
               "operands": [{"source": "x", "shape": [1]}]}]})"));
  EXPECT_THAT([&] { unroll(model.architecture()); }, fails_with("which is too large"));
}

}  // namespace
}  // namespace dagmill
