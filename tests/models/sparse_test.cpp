#include "dagmill/sparse.hpp"

#include "tests/models/outputs.hpp"

namespace dagmill {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Indices = std::vector<std::int64_t>;

TEST(EdgeArrays, TakeEdgesAndNodesInAnyOrder) {
  Indices sources = {3, 0, 1, 0};
  Indices targets = {2, 3, 3, 2};
  const std::vector<double> weights = {2, 3, 4, 5};
  std::vector<double> biases = {0.5, 0};
  const Indices outputs = {2, 3, 1};
  const std::vector<Function> functions = {Activation::square, Reduce::product};
  const EdgeArrays graph{2, 2, sources, targets, weights, outputs, biases, functions};
  expect_outputs(from_edges(graph), {1, -1}, {18.5 * 18.5, -12, -1});
  EXPECT_THAT(from_edges(graph).theta(), ElementsAre(2, 3, 4, 5, 0.5, 0));

  biases[1] = 1;
  EXPECT_THAT([&] { from_edges(graph); }, fails_with("node 3 has a bias, but is not a sum"));
  sources[1] = 2;
  EXPECT_THAT([&] { from_edges(graph); }, fails_with("nodes 2 -> 3 -> 2 form a cycle"));
  targets[0] = 1;
  EXPECT_THAT([&] { from_edges(graph); }, fails_with("targets[0] is 1"));
  sources[0] = -1;
  EXPECT_THAT([&] { from_edges(graph); }, fails_with("sources[0] is -1"));
}

TEST(EdgeArrays, GapsBetweenVerticesCostNothing) {
  constexpr std::int64_t kFar = 1'000'000'000'000;
  Indices sources = {0, kFar};
  const Indices targets = {kFar, 5};
  const std::vector<double> weights = {2, 3};
  const Indices outputs = {5};
  const EdgeArrays graph{1, kFar, sources, targets, weights, outputs};
  expect_outputs(from_edges(graph), {7}, {42});
  EXPECT_EQ(from_edges(graph).architecture().nodes().size(), 2);
  sources[0] = 5;
  EXPECT_THAT([&] { from_edges(graph); }, fails_with("5 -> 1000000000000 -> 5 form a cycle"));
}

TEST(EdgeArrays, TellOfAVertexThatNothingFeeds) {
  Indices sources = {0};
  Indices outputs = {9};
  const Indices targets = {9};
  const std::vector<double> weights = {2};
  const std::vector<double> biases = {1, 2, 3, 4, 5, 6, 7, 8, 9};
  std::string told;
  EdgeArrays graph{1, 9, sources, targets, weights, outputs, biases};
  graph.notice = [&](std::string_view text) { told = text; };
  expect_outputs(from_edges(graph), {7}, {23});
  EXPECT_EQ(told, "");
  outputs[0] = 4;
  expect_outputs(from_edges(graph), {7}, {4});
  EXPECT_THAT(told, HasSubstr("outputs[0] is vertex 4"));
  sources[0] = 1;
  from_edges(graph);
  EXPECT_THAT(told, HasSubstr("sources[0] is vertex 1, which is not an input"));
}

TEST(SparseLayers, TakeEntriesOrCompressedRows) {
  SparseLayers layers(2);
  const std::vector<SparseEntry> entries = {{1, 0, 2}, {0, 0, 3}, {1, 0, 4}, {0, 2, -1}};
  layers.add(3, entries, std::vector{1., 2., 3.}, Activation::relu);
  const std::vector<double> weights = {10, 1, 100};
  EXPECT_THAT([&] { layers.add(1, entries, {}, {}); }, fails_with("has an entry at (0, 2)"));
  EXPECT_THAT([&] { layers.add(Indices{0, 4, 3}, Indices{2, 0, 1}, weights, {}, {}); },
              fails_with("the offsets must rise"));
  EXPECT_THAT([&] { layers.add(Indices{0, 3}, Indices{3, 0, 1}, weights, {}, {}); },
              fails_with("reads source 3"));
  layers.add(Indices{0, 2, 3}, Indices{2, 0, 1}, weights, {}, {});
  expect_outputs(std::move(layers).build(), {1, 2}, {36, 200});
}

TEST(SparseLayers, ShareEqualSourceListsInAnyOrder) {
  std::vector<SparseEntry> entries;
  for (std::uint32_t node = 0; node < 4; ++node) {
    for (std::uint32_t i = 0; i < 10; ++i) {
      const std::uint32_t turned = (i + node) % 10;
      entries.push_back({turned * turned + node % 2, node, 1});
    }
  }
  SparseLayers layers(100);
  layers.add(4, entries, {}, {});
  EXPECT_EQ(std::move(layers).build().architecture().data().pool.size(), 20);
}

class LayerFolder : public InScratchFolder {
 protected:
  Model read(LoadOptions options = {}) {
    notices_.clear();
    options.notice = [this](std::string_view text) { notices_ += text; };
    return load(path(""), options);
  }

  std::string notices_;
};

TEST_F(LayerFolder, TakesLayersInNumericOrder) {
  // Layer n moves a value from position n to position n + 1, and doubles it.
  for (int n = 1; n <= 11; ++n) {
    put("net-l" + std::to_string(n) + (n == 3 ? ".TSV" : ".tsv"),
        std::to_string(n) + "\t" + std::to_string(n + 1) + "\t2\n");
  }
  put("._net-l1.tsv", "");
  put("net-l11-categories.tsv", "");
  EXPECT_EQ(outputs_of(read(), {1}).back(), 2048);
  EXPECT_THAT(notices_, HasSubstr("1 inputs and 12 outputs"));
  expect_outputs(read({.bias = 1, .cap = 6, .layers = 2, .inputs = 2, .outputs = 4}), {1, 9},
                 {1, 1, 6, 1});
  EXPECT_EQ(notices_, "");

  EXPECT_THAT([&] { read({.layers = 12}); }, fails_with("12 layers are asked for"));
  EXPECT_THAT([&] { read({.outputs = 2}); }, fails_with("has 12 outputs, not 2"));
  EXPECT_THAT([&] { read({.shared_weight = 1}); }, fails_with("applies only to a WANN file"));
  remove(path("net-l5.tsv"));
  EXPECT_THAT([&] { read(); }, fails_with("layer 5 is missing"));
  put("net-l2.mtx", "");
  EXPECT_THAT([&] { read(); }, fails_with("are both layer 2"));
  put("other-l1.tsv", "");
  EXPECT_THAT([&] { read(); }, fails_with("belong to different networks"));
}

// [2, 1] W1 = [2, 3, -4], which the bias and the activation make [1.5, 2.5, 0]. Times W2, that is
// [-1, 10].
TEST_F(LayerFolder, EitherFormatHasKnownValues) {
  put("a-l1.mtx",
      "%%MatrixMarket matrix coordinate real general\n2 3 4\n"
      "1 1 1\n1 2 0.5\n2 2 2\n2 3 -4\n");
  put("a-l2.tsv", "1\t1\t1\n2\t1\t-1\n2\t2\t4\n3\t2\t7\n");
  expect_outputs(read({.bias = -0.5}), {2, 1}, {0, 9.5});
  expect_outputs(read({.bias = -0.5, .cap = 2}), {2, 1}, {0, 2});
  put("a-l2.tsv", "1\t1\t1,234\n2\t2\t5.5\n");
  EXPECT_THAT([&] { read(); }, fails_with("a-l2.tsv: line 1: in column 3, \"1,234\""));
}

TEST_F(LayerFolder, OfficialNamesGetTheOfficialValues) {
  put("n4096-l1.tsv", "1\t1\t1\n2\t2\t1\n");
  std::vector<double> row(4096);
  std::vector<double> want(4096);
  row[0] = 1;
  row[1] = 100;
  want[0] = 0.65;
  want[1] = 32;
  expect_outputs(read(), row, want);
  EXPECT_THAT(notices_, HasSubstr("the bias is -0.35 and the cap is 32"));
  expect_outputs(read({.bias = 0, .cap = INFINITY}), row, row);
  EXPECT_EQ(notices_, "");
}

TEST_F(LayerFolder, RefusesAHeaderInAnotherOrder) {
  put("a-l1.csv", "Weight of layer\nsource,target,weight\n1,2,5\n");
  expect_outputs(read(), {1}, {0, 5});
  put("a-l1.csv", "Target,Source,w\n2,1,5\n");
  EXPECT_THAT([&] { read(); }, fails_with("a-l1.csv: line 1: the header's order"));
}

TEST_F(LayerFolder, FollowsLinksOnlyWithinTheFolder) {
  namespace fs = std::filesystem;
  fs::create_directory(path("net"));
  fs::create_directory_symlink("net", path("alias"));
  put("net/a-l1.tsv", "1\t1\t2\n");
  fs::create_symlink("a-l1.tsv", path("net/a-l2.tsv"));
  expect_outputs(load(path("alias")), {1}, {4});

  put("network.tsv", "1\t1\t2\n");
  fs::create_symlink("../network.tsv", path("net/a-l3.tsv"));
  EXPECT_THAT([&] { load(path("net")); }, fails_with("a-l3.tsv is a link that leads outside"));
}

TEST_F(LayerFolder, RefusesSizesThatDoNotFit) {
  const std::string banner = "%%MatrixMarket matrix coordinate real general\n";
  EXPECT_THAT([&] { read(); }, fails_with("has no layers"));
  put("a-l1.tsv", "");
  EXPECT_THAT([&] { read(); }, fails_with("a-l1.tsv: line 1: no line holds a row"));
  remove(path("a-l1.tsv"));
  put("a-l1.mtx", banner + "2 1000000000 0\n");
  EXPECT_THAT([&] { read(); }, fails_with("the limit is"));
  put("a-l1.mtx", banner + "2 3 0\n");
  put("a-l2.mtx", banner + "2 3 0\n");
  EXPECT_THAT([&] { read(); }, fails_with("a-l2.mtx: this layer has 2 rows, but the one before"));
}

}  // namespace
}  // namespace dagmill
