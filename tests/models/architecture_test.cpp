#include "dagmill/builder.hpp"
#include "dagmill/generate.hpp"
#include "tests/models/outputs.hpp"

namespace dagmill {
namespace {

using testing::ElementsAre;

void expect_same_description(const Architecture& a, const Architecture& b) {
  EXPECT_EQ(a.description().metadata, b.description().metadata);
  EXPECT_EQ(a.description().precision, b.description().precision);
  EXPECT_EQ(a.description().keep_zeros, b.description().keep_zeros);
  EXPECT_EQ(a.description().input_names, b.description().input_names);
  EXPECT_EQ(a.description().node_names, b.description().node_names);
  EXPECT_EQ(a.description().input_tensors, b.description().input_tensors);
  EXPECT_EQ(a.description().output_tensors, b.description().output_tensors);
  ASSERT_EQ(a.parameters().size(), b.parameters().size());
  for (std::size_t i = 0; i < a.parameters().size(); ++i) {
    EXPECT_EQ(a.parameters()[i].trainable, b.parameters()[i].trainable);
  }
}

class ArchitectureFile : public InScratchFolder {
 protected:
  [[nodiscard]] Model read(std::string_view text) const { return load(put("a.json", text)); }

  // Saves and loads in both formats, and checks that the outputs stay exactly the same.
  [[nodiscard]] std::vector<Architecture> round_trips(const Model& model) const {
    const Matrix<double> rows = random_rows<double>(3, model.input_count());
    std::vector<Architecture> copies;
    for (const char* name : {"a.json", "a.dagmill"}) {
      save(model, path(name), path("c.safetensors"));
      const Model copy = load(path(name), {.checkpoint = path("c.safetensors")});
      EXPECT_EQ(worst_error(outputs_of(copy, rows), outputs_of(model, rows)), 0) << name;
      copies.push_back(copy.architecture());
    }
    return copies;
  }

  void expect_kept_whole(const Model& model) const {
    for (const Architecture& copy : round_trips(model)) {
      expect_same_description(copy, model.architecture());
    }
  }
};

TEST_F(ArchitectureFile, StoredSamplesOpenWhole) {
  const double h = 0.75 + 0.5 * 1 - 1 * 3 + 2 * 2;
  const double g = std::tanh(2.5 * h * 0.125);
  const double p = 1 / (1 + std::exp(g - 0.25 * h));
  for (const std::string checkpoint : {"safetensors", "json", "npy"}) {
    for (const char* name : {"v1.json", "v1.dagmill"}) {
      const Model model =
          load(kSamples / name, {.checkpoint = kSamples / ("v1.checkpoint." + checkpoint)});
      expect_outputs(model, {1, 2, 3}, {h, g, p, 1 - p, 0.25 * h, 2});
      const Architecture::Description& description = model.architecture().description();
      EXPECT_EQ(description.metadata, (Metadata{{"license", "MIT"}, {"name", "sample"}}));
      EXPECT_EQ(description.precision, Precision::float64);
      EXPECT_TRUE(description.keep_zeros);
      EXPECT_THAT(description.input_names, ElementsAre("u", "v", "w"));
      EXPECT_THAT(description.node_names, ElementsAre("h", "g", "p"));
      EXPECT_THAT(description.input_tensors, ElementsAre(TensorInfo{"point", {3}}));
      EXPECT_THAT(description.output_tensors, ElementsAre(TensorInfo{"scores", {2, 3}}));
      EXPECT_FALSE(model.architecture().parameters()[1].trainable);
      if (checkpoint != "npy") {
        EXPECT_EQ(model.checkpoint().metadata().at("license"), "CC0-1.0");
      }
      expect_kept_whole(model);
    }
  }
}

TEST_F(ArchitectureFile, KeysAndNodesComeInAnyOrder) {
  const Model model = read(
      "\xEF\xBB\xBF"
      R"j({"outputs": ["b", "a[1]", 7], "nodes": [
      {"args": [["a[1]", 2], "a"], "id": "\u0062"},
      {"id": "a", "function": ["a[0]", "-a[1]"], "args": ["x[0]", "x[1]"]}],
      "inputs": 2, "dagmill": 1.0})j");
  expect_outputs(model, {3, 5}, {-7, -5, 7});
}

TEST_F(ArchitectureFile, RandomNetworksSurviveBothFormats) {
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    const Model model = random_dag({.seed = seed});
    const Architecture binary = round_trips(model).back();
    EXPECT_EQ(to_bytes(binary), to_bytes(model.architecture()));
    EXPECT_EQ(binary.data().pool, model.architecture().data().pool);
  }
}

TEST_F(ArchitectureFile, EveryKindOfSourceAndWeightSurvives) {
  Builder builder;
  const Ref x = builder.add_inputs(2);
  const Ref w = builder.add_parameter("w", {2});
  const Ref value = builder.add_node({{x, w}}, Activation::sin);
  const std::vector<Ref> kinds = {x + 1, value, w + 1, builder.constant(0.3)};
  for (const Ref source : kinds) {
    for (const Ref weight : kinds) {
      for (const Function& function :
           {Function(Activation::tanh), Function(Reduce::max, "x * exp(x) - 1e-1"),
            Function::of_arguments("softmax(1 / a [0], -a[1])")}) {
        builder.add_output(builder.add_node({{source, weight}, {x, w}}, function));
      }
      builder.add_output(builder.add_node(builder.add_function({}), RefList::run(x, 1),
                                          RefList::run(weight, 1), source));
    }
  }
  for (const double number : std::vector<double>{INFINITY, -INFINITY, NAN, 5e-324, -0.0}) {
    builder.add_output(
        builder.add_node({builder.constant(number)}, Function::of_arguments("1 / a[0]")));
  }
  builder.add_output(w + 1);
  for (const Architecture& copy :
       round_trips({std::move(builder).build(), Checkpoint(std::vector{0.7, -1.9})})) {
    EXPECT_TRUE(copy.description().node_names.empty());
  }
}

TEST_F(ArchitectureFile, AnyNamesSurvive) {
  using Names = std::vector<std::string>;
  for (const auto& [inputs, nodes] :
       std::vector<std::pair<Names, Names>>{{{"p[1]", "x"}, {"p", "p[0]"}},
                                            {{"#0", "\"\\\n\x01θ"}, {}},
                                            {{"", ""}, {"", "a"}},
                                            {{}, {"x", "x[1]"}},
                                            {{}, {"#0", "#1"}}}) {
    Builder builder;
    const Ref x = builder.add_inputs(2);
    const Ref w = builder.add_parameter("w", {2});
    builder.add_parameter("nothing", {0});
    const Ref other = builder.add_parameter("w[1]");
    const Ref unnamed = builder.add_parameter("");
    const Ref p = builder.add_node({{x, w + 1}, {x + 1, other}},
                                   Function::of_arguments("softmax(a[0], a[1])"));
    builder.add_output(builder.add_node({{p + 1, unnamed}, {x, w}}));
    builder.add_output(p);
    builder.description().input_names = inputs;
    builder.description().node_names = nodes;
    expect_kept_whole({std::move(builder).build(), Checkpoint(std::vector{1., 2., 3., 4.})});
  }
}

TEST_F(ArchitectureFile, ReadsAChainDeeperThanTheStackWouldAllow) {
  constexpr int kDepth = 200'000;
  std::string text = R"({"dagmill": 1, "inputs": ["0"], "outputs": ["200000"], "nodes": [)";
  for (int node = kDepth; node > 0; --node) {
    text += R"({"id": ")" + std::to_string(node) + R"(", "args": [1, ")" +
            std::to_string(node - 1) + "\"]},";
  }
  text.back() = ']';
  EXPECT_THAT(outputs_of(read(text + "}"), {0.5}), ElementsAre(kDepth + 0.5));
  EXPECT_THAT([&] { return read(edited(text, R"([1, "0"])", R"(["200000"])") + "}"); },
              fails_with("(199980 more) -> 200000 form a cycle"));
}

TEST_F(ArchitectureFile, FaultsNameTheirPlaceAndCause) {
  const std::string good = R"({"dagmill": 1, "inputs": 2,
"parameters": [{"name": "w", "shape": [2]}],
"nodes": [{"id": "a", "activation": "relu", "args": [["x[0]", "w[1]"]]},
{"id": "b", "args": ["a"]}, {"id": "c", "args": ["b"]}], "outputs": ["c"]})";
  EXPECT_FALSE(read(good).has_checkpoint());
  for (const auto& [from, to, message] : std::vector<std::array<std::string, 3>>{
           {": 1,", ": 3, \"novel\": 0,", "version 3 of the JSON architecture format"},
           {"activation", "activaton", "a.json: line 3, column 23: unknown key 'activaton'"},
           {"relu", "rleu", "line 3, column 11: node 'a': column 1 of \"rleu\": unknown name"},
           {"\"activation\"", "\"reduce\"", "unknown reduction 'relu'"},
           {"\"relu\"", "\"relu\", \"function\": \"1\"", "either 'function', or"},
           {"\"relu\"", "\"relu\", \"activation\": \"abs\"", "'activation' is repeated"},
           {R"("activation": "relu")", R"("function": "a[1]")", "reads a[1], but has 1 argument"},
           {"x[0]", "c", "nodes a -> b -> c -> a form a cycle"},
           {"x[0]", "q", "line 3, column 55: no input or node is called 'q'"},
           {"x[0]", "w[0]", "A parameter is a weight"},
           {"x[0]", "x[2]", "'x[2]' is out of range"},
           {"w[1]", "w[99999999999999999999]", "is out of range: 'w' has 2 values"},
           {", \"w[1]\"", "", "an argument is [source, weight]"},
           {"\"w[1]\"", "1, 2", "an argument is [source, weight]"},
           {R"("id": "b")", R"("id": "a")", "line 4, column 1: the name 'a' is used twice"},
           {R"("id": "b")", R"("id": "x[1]")", "the name 'x[1]' is used twice"},
           {R"("id": "b", )", "", "this node has no 'id'"},
           {"\"inputs\": 2,", "", "the key 'inputs' is missing"},
           {"\"inputs\": 2", "\"inputs\": 2.5", "expected a whole number"},
           {"\"inputs\": 2", "\"inputs\": 4294967298", "which is the limit"},
           {"[2]", "[1000000, 1000000]", "past the limit"},
           {"[\"c\"]", "[\"c\",]", "no comma before ']'"},
           {"[\"c\"]", std::string(100000, '['), "nest deeper than 128"},
           {"[\"c\"]}", "[\"c\"]} {}", "expected the end"},
           {"[\"c\"]}", "[\"c", "cut off"},
           {"[\"c\"]", R"(["\ud800"])", "lone surrogate"}}) {
    const std::string text = edited(good, from, to);
    EXPECT_THAT([&] { return read(text); }, fails_with(message));
  }
}

TEST_F(ArchitectureFile, CutOffFilesAreRefused) {
  for (const char* name : {"v1.json", "v1.dagmill"}) {
    const std::string bytes = content_of(kSamples / name);
    for (std::size_t size = 0; size + 1 < bytes.size(); ++size) {
      EXPECT_THROW(architecture_from_bytes(bytes.substr(0, size)), InputError) << size;
    }
  }
}

TEST_F(ArchitectureFile, SaysWhatAWrongFileIs) {
  const auto loading = [](const std::filesystem::path& file, const LoadOptions& options = {}) {
    return [=] { load(file, options); };
  };
  const std::string newer =
      edited(content_of(kSamples / "v1.dagmill"), R"(ture": "1")", R"(ture": "3")");
  EXPECT_THAT(loading(put("newer.dagmill", newer)), fails_with("version 3 of the binary"));
  EXPECT_THAT(loading(kSamples / "v1.checkpoint.safetensors"), fails_with("is a checkpoint"));
  EXPECT_THAT(loading(kSamples / "v1.checkpoint.json"), fails_with("is not a model"));
  EXPECT_THAT(loading(put("a.pt", "PK")), fails_with("not a model that dagmill reads"));
  EXPECT_THAT(loading(path("absent.json")), fails_with<FileError>("absent.json"));
  EXPECT_THAT(loading(kSamples / "v1.json", {.bias = 1}), fails_with("'bias' applies only to"));
  for (const char* name : {"v1.json", "v1.dagmill"}) {
    EXPECT_THAT(loading(kSamples / name, {.checkpoint = kSamples / name}),
                fails_with("is an architecture, not a checkpoint"));
  }
}

TEST_F(ArchitectureFile, AFailedSaveChangesNoFile) {
  const Model model = random_dag();
  put("a.json", "old");
  EXPECT_THROW(save(model, path("a.json"), path("c.txt")), InputError);
  EXPECT_THROW(save(model, path("a.json"), path("absent/c.npy")), FileError);
  EXPECT_THROW(save(model, path("a.json"), path("./a.json")), InputError);
  EXPECT_EQ(content_of(path("a.json")), "old");
  EXPECT_THAT(files(), ElementsAre("a.json"));
}

}  // namespace
}  // namespace dagmill
