#include <numbers>

#include "dagmill/neat.hpp"
#include "dagmill/rows.hpp"
#include "host/io/csv.hpp"
#include "host/io/npy.hpp"
#include "tests/models/outputs.hpp"
#include "tests/support/shared_cases.hpp"

namespace dagmill {
namespace {

using testing::ElementsAre;
using Evolved = InScratchFolder;

const std::string kExport =
    R"({"format_version": "1.0", "network_type": "feedforward", )"
    R"("metadata": {"fitness": -Infinity, "notes": [NaN, null], "name": "a"}, )"
    R"("topology": {"input_keys": [-2, -1], "output_keys": [1, 0]}, "nodes": [{"id": 0, )"
    R"("activation": {"name": "tanh", "custom": false}, "bias": 0.25, "response": 0.5, )"
    R"("aggregation": {"name": "maxabs", "custom": false}}], "connections": [)"
    R"({"from": -1, "to": 0, "weight": -1, "enabled": true}, )"
    R"({"from": 0, "to": 0, "weight": 9, "enabled": false}, )"
    R"({"from": -2, "to": 0, "weight": 2, "enabled": true}]})";

Matrix<double> table(const std::filesystem::path& file) {
  return io::read_csv(io::InputFile(file));
}

TEST_F(Evolved, ReadsANeatExport) {
  const Model model = load(put("genome.json", kExport));
  expect_outputs(model, {1, 2}, {0, std::tanh(2.5 * (0.25 + 0.5 * -2))});  // The first link wins.
  EXPECT_THAT(model.theta(), ElementsAre(-1, 2, 0.25, 0.5));
  EXPECT_EQ(model.architecture().description().precision, Precision::float64);
  EXPECT_EQ(model.architecture().description().metadata.at("fitness"), "-Infinity");
}

TEST_F(Evolved, RefusesNeatExportsThatItCannotFollow) {
  for (const auto& [from, to, message] : std::vector<std::array<std::string, 3>>{
           {"feedforward", "recurrent", "the network_type is 'recurrent'"},
           {"1.0", "2.0", "the format_version is '2.0'"},
           {"\"custom\": false", "\"custom\": true", "node 0 has the custom activation 'tanh'"},
           {"tanh", "gelu", "node 0 has the activation 'gelu'"},
           {"maxabs", "logsumexp", "node 0 has the aggregation 'logsumexp'"},
           {"\"enabled\": false", "\"enabled\": true", "nodes 0 -> 0 form a cycle"},
           {"\"from\": -1", "\"from\": 5", "names the unknown node 5"},
           {"\"to\": 0", "\"to\": -2", "which is an input"},
           {"\"bias\"", "\"bais\"", "has no 'bias'"},
           {"\"connections\"", "\"links\"", "has no 'connections'"}}) {
    const auto file = put("genome.json", edited(kExport, from, to));
    EXPECT_THAT([&] { load(file); }, fails_with(message));
  }
}

TEST_F(Evolved, NoNeatActivationHidesNaN) {
  for (const char* name :
       {"sigmoid", "tanh", "sin", "gauss", "relu", "elu", "lelu", "selu", "softplus", "identity",
        "clamped", "inv", "log", "exp", "abs", "hat", "square", "cube"}) {
    SCOPED_TRACE(name);
    expect_outputs(from_neat({{-1}, {0}, {{0, name}}, {{-1, 0, 1}}}), {NAN}, {NAN});
  }
}

// The expected values of the next four tests were computed by neat-python: by 2.0.0, and in the
// last by each release.
TEST(Neat, ActivationsHaveKnownValues) {
  const std::pair<const char*, std::vector<double>> cases[] = {
      {"sigmoid", {8.75651076269652e-27, 0.18242552380635635, 0.5, 0.9706877692486436, 1.0}},
      {"tanh", {-1.0, -0.6351489523872873, 0.0, 0.9413755384972874, 1.0}},
      {"sin",
       {0.3048106211022167, -0.9974949866040544, 0.0, -0.35078322768961984, -0.3048106211022167}},
      {"gauss",
       {7.902762784127649e-26, 0.6376281516217733, 1.0, 0.08629358649937054,
        7.902762784127649e-26}},
      {"relu", {0.0, 0.0, 0.0, 0.7, 13.0}},
      {"elu", {-0.9999999979388464, -0.2591817793182821, 0.0, 0.7, 13.0}},
      {"lelu", {-0.1, -0.0015, 0.0, 0.7, 13.0}},
      {"selu",
       {-1.758099337223664, -0.45566731537912203, 0.0, 0.7354906911488363, 13.659112835621245}},
      {"softplus", {0.0, 0.0402826555965505, 0.13862943611198905, 0.7059500836545242, 12.0}},
      {"identity", {-20.0, -0.3, 0.0, 0.7, 13.0}},
      {"clamped", {-1.0, -0.3, 0.0, 0.7, 1.0}},
      {"inv", {-0.05, -3.3333333333333335, 0.0, 1.4285714285714286, 0.07692307692307693}},
      {"log",
       {-16.11809565095832, -16.11809565095832, -16.11809565095832, -0.35667494393873245,
        2.5649493574615367}},
      {"exp",
       {2.061153622438558e-09, 0.7408182206817179, 1.0, 2.0137527074704766, 442413.3920089205}},
      {"abs", {20.0, 0.3, 0.0, 0.7, 13.0}},
      {"hat", {0.0, 0.7, 1.0, 0.30000000000000004, 0.0}},
      {"square", {400.0, 0.09, 0.0, 0.48999999999999994, 169.0}},
      {"cube", {-8000.0, -0.026999999999999996, 0.0, 0.3429999999999999, 2197.0}},
  };
  const double inputs[] = {-20, -0.3, 0, 0.7, 13};
  for (const auto& [name, want] : cases) {
    SCOPED_TRACE(name);
    expect_outputs(from_neat({{-1}, {0}, {{0, name}}, {{-1, 0, 1}}}), {inputs, 5, 1}, want);
  }
}

TEST(Neat, AggregationsHaveKnownValues) {
  const std::pair<const char*, double> cases[] = {
      {"product", -17.75}, {"sum", -2.75},   {"max", 6.25}, {"min", -11.75},
      {"maxabs", -11.75},  {"median", 1.75}, {"mean", -0.5}};
  for (const auto& [name, want] : cases) {
    SCOPED_TRACE(name);
    const Model model = from_neat({{-1, -2, -3, -4},
                                   {0},
                                   {{0, "identity", name, 0.25, 2}},
                                   {{-1, 0, 2}, {-2, 0, 3}, {-3, 0, 1}, {-4, 0, 0.25}}});
    expect_outputs(model, {1.5, -2, 0.5, 4}, {want});
  }
}

TEST(Neat, AnEvolvedClassifierHasKnownValues) {
  const Model iris = load(kSamples / "iris.neat.json");
  expect_outputs(iris, {0.1, -0.2, 0.3, 0.05},
                 {-1.7114421493745247, 0.9830694860308445, -1.4347572521930287});
  expect_outputs(iris, {-0.9, 1, -1.3, -1.3},
                 {5.5871013170662405, 0.9999999984910195, -1.757790269795181});
}

// No link leads to the output 1 or to the hidden node 4.
TEST(Neat, EachReleaseTreatsUnreachedNodesInItsOwnWay) {
  NeatGenome genome{
      {-1}, {0, 1, 2, 3}, {}, {{-1, 0, 1}, {-1, 2, 1}, {4, 2, 1}, {-1, 3, 1}, {1, 3, 1}}};
  for (int key = 0; key < 5; ++key)
    genome.nodes.push_back({key, "identity", "sum", std::exp2(key)});
  expect_outputs(from_neat(genome), {100}, {101, 2, 120, 110});
  genome.release = NeatRelease::v1_0;
  expect_outputs(from_neat(genome), {100}, {101, 0, 104, 0});
  genome.release = NeatRelease::v0_92;
  expect_outputs(from_neat(genome), {100}, {101, 0, 0, 0});
}

TEST(Neat, AnInverseFindsZeroWhereNeatPythonRoundsToIt) {
  for (const auto& [name, x] : {std::pair{"softplus", -20.0}, {"elu", -1e-27}, {"selu", -1e-27}}) {
    SCOPED_TRACE(name);
    expect_outputs(from_neat({{-1}, {0}, {{0, "inv"}, {1, name}}, {{-1, 1, 1}, {1, 0, 1}}}), {x},
                   {0});
  }
}

TEST_F(Evolved, APopulationHasAModelOnEachLine) {
  const std::string other = R"({"dagmill": 1, "inputs": 2, "outputs": ["x[1]", 4]})";
  const std::vector<Model> members =
      load_population(put("p.jsonl", kExport + "\r\n\r\n" + other + "\r\n"));
  ASSERT_EQ(members.size(), 2);
  expect_outputs(members[1], {1, 2}, {2, 4});
  EXPECT_THAT([&] { load_population(put("p.jsonl", kExport + "\n\n{\"dagmill\": ")); },
              fails_with("p.jsonl: member 1: line 3, column 13"));
  EXPECT_THAT([&] { load(path("p.jsonl")); }, fails_with("is a population"));
}

TEST_F(Evolved, ReadsAWannFile) {
  const std::string text = "0,0,0.5,nan,1\n0,0,-2,3,1\n0,0,0,0.25,7\n0,0,0,0,3\n";
  const auto file = put("w.out", text);
  const auto sine = [](double x) { return std::sin(std::numbers::pi * x); };
  expect_outputs(load(file, {.inputs = 1, .outputs = 1}), {0.1}, {sine(0.3 - 0.25 * 0.3)});
  const Model shared = load(file, {.inputs = 1, .outputs = 2, .shared_weight = -2});
  EXPECT_THAT(shared.theta(), ElementsAre(-2));
  expect_outputs(shared, {0.1}, {2.2, sine(-0.2 - 4.4)});

  EXPECT_THAT([&] { load(file); }, fails_with("give both counts"));
  EXPECT_THAT([&] { load(file, {.inputs = 2, .outputs = 1}); }, fails_with("not one of 2 inputs"));
  EXPECT_THAT([&] { load(file, {.inputs = 1, .outputs = 3}); }, fails_with("too few"));
  for (const auto& [from, to, message] :
       std::vector<std::array<std::string, 3>>{{"0.25,7", "0.25,12", "has the activation 12"},
                                               {"0,0,0,0,3", "0,0,1,0,3", "the edge 3 -> 2"},
                                               {"0,0,0,0,3\n", "", "this has 3 rows of 5"}}) {
    put("w.out", edited(text, from, to));
    EXPECT_THAT([&] { load(file, {.inputs = 1, .outputs = 1}); }, fails_with(message));
  }
}

// The constant and one input feed an output of each activation with 2 x - 1.
TEST_F(Evolved, WannActivationsHaveKnownValues) {
  Matrix<double> matrix(13, 14);
  matrix(0, 13) = matrix(1, 13) = 1;
  for (std::size_t node = 2; node < 13; ++node) {
    matrix(0, node) = -1;
    matrix(1, node) = 2;
    matrix(node, 13) = static_cast<double>(node - 1);
  }
  write_rows(path("all.out"), matrix);
  const Model model = load(path("all.out"), {.inputs = 1, .outputs = 11});
  expect_outputs(model, {0.625},
                 {0.25, 1, 0.707106781186547, 0.969233234476344, 0.244918662403709,
                  0.562176500885798, -0.25, 0.25, 0.25, 0.707106781186548, 0.0625});
  expect_outputs(model, {-0.2},
                 {-1.4, 0, 0.951056516295154, 0.3753110988514, -0.885351648202263,
                  0.197816111441418, 1.4, 1.4, 0, -0.309016994374948, 1.96});
}

class EvolvedCases : public testing::Test {
  void SetUp() override { require_shared_cases(); }
};

TEST_F(EvolvedCases, MatchNeatPython) {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(kSharedCases / "neat")) {
    if (entry.path().extension() != ".json") continue;
    SCOPED_TRACE(entry.path());
    const std::string stem = entry.path().parent_path() / entry.path().stem();
    const Model model = load(entry.path());
    const Matrix<double> rows = table(stem + ".inputs.csv");
    const Matrix<double> want = table(stem + ".expected.csv");
    for (std::size_t row = 0; row < rows.rows(); ++row) {
      const auto is_nan = [](double x) { return std::isnan(x); };
      if (std::ranges::any_of(rows.view().row(row), is_nan)) continue;  // Python drops NaN.
      expect_outputs(model, rows.view().slice(row, 1), want.view().row(row));
    }
    ++count;
  }
  EXPECT_GE(count, 28);
  for (const auto& entry : std::filesystem::directory_iterator(kSharedCases / "neat/refuse")) {
    EXPECT_THROW(load(entry.path()), InputError);
  }
}

TEST_F(EvolvedCases, MatchNeatPythonsPopulation) {
  const std::vector<Model> members = load_population(kSharedCases / "neat/population.jsonl.gz");
  const Matrix<double> rows = table(kSharedCases / "neat/population.inputs.csv");
  io::NpyReader expected{io::InputFile(kSharedCases / "neat/population.expected.npy")};
  for (const Model& member : members) {
    std::vector<double> want(rows.rows() * member.output_count());
    expected.read(std::span(want));
    expect_outputs(member, rows, want);
  }
  EXPECT_EQ(expected.remaining(), 0);
}

TEST_F(EvolvedCases, MatchWann) {
  for (const char* name : {"swing", "biped", "racer"}) {
    const std::string stem = kSharedCases / "wann" / name;
    const Matrix<double> rows = table(stem + ".inputs.csv");
    for (const std::string weight : {"file", "-2", "-1", "-0.5", "0.5", "1", "2"}) {
      SCOPED_TRACE(name + weight);
      const Matrix<double> want = table(stem + ".expected.w" + weight + ".csv");
      LoadOptions options{.inputs = rows.columns(), .outputs = want.columns()};
      if (weight != "file") options.shared_weight = std::stod(weight);
      expect_outputs(load(stem + ".out", options), rows, want.values());
    }
  }
}

}  // namespace
}  // namespace dagmill
