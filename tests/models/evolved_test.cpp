#include <numbers>

#include "dagmill/neat.hpp"
#include "host/io/csv.hpp"
#include "host/io/npy.hpp"
#include "tests/models/outputs.hpp"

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

class EvolvedCases : public testing::Test {
  void SetUp() override {
    if (!exists(kSharedCases)) GTEST_SKIP() << kSharedCases << " is absent";
  }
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
