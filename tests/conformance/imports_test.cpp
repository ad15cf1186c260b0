// Other tools' files on the CUDA kernels. They lie beside the checkout, so only the harness runs
// this.

#include <filesystem>

#include "dagmill/io.hpp"
#include "dagmill/rows.hpp"
#include "tests/conformance/backend.hpp"
#include "tests/support/shared_cases.hpp"

namespace dagmill::conformance {
namespace {

namespace fs = std::filesystem;

class SimulatedImports : public testing::Test {
 protected:
  void SetUp() override { require_shared_cases(); }

  [[nodiscard]] Rows rows(const std::string& name) const {
    return read_rows<double>(cases_ / name);
  }

  static Backend gpu(const Model& model) {
    return {"cuda", {Device::cuda(), model.architecture().description().precision}};
  }

  void expect_case(const std::string& model_name, const std::string& inputs,
                   const std::string& expected, double tolerance,
                   const LoadOptions& options = {}) const {
    const Model model = load(cases_ / model_name, options);
    EXPECT_TRUE(is_close(gpu(model).evaluate(model, rows(inputs)), rows(expected), tolerance))
        << model_name;
  }

  fs::path cases_ = kSharedCases;
};

TEST_F(SimulatedImports, OnnxOfEachKind) {
  for (const std::string name :
       {"exported/attention_dynamo_dyn_op23", "exported/conv2d_legacy_dyn",
        "exported/edgelist_dynamo_dyn", "exported/encoder_dynamo_dyn", "exported/mlp_bn_legacy_dyn",
        "exported/prune90_masked_dynamo_dyn", "exported/siren_dynamo_dyn_f64",
        "exported/skl_mlp_zipmap", "public/mnist8_cntk"}) {
    const std::string stem = "onnx/" + name;
    expect_case(stem + ".onnx", stem + ".inputs.npy", stem + ".expected.npy", 2e-4);
  }
}

TEST_F(SimulatedImports, NeatAndWann) {
  for (const std::string stem : {"neat/act_all", "neat/agg_wide", "neat/large_allfuncs"}) {
    expect_case(stem + ".json", stem + ".inputs.csv", stem + ".expected.csv", 1e-12);
  }
  expect_case("wann/biped.out", "wann/biped.inputs.csv", "wann/biped.expected.wfile.csv", 1e-12,
              {.inputs = 24, .outputs = 4});
}

TEST_F(SimulatedImports, APopulationWhoseMembersHaveTheBitsThatTheyHaveAlone) {
  const std::vector<Model> members = load_population(cases_ / "neat/population.jsonl.gz");
  const Backend backend = gpu(members[0]);
  const Population population(members, backend.options);
  const Rows inputs = rows("neat/population.inputs.csv");
  const Stack got = backend.evaluate({&population}, {inputs, members.size(), true});
  const Rows want = rows("neat/population.expected.npy");  // A row for each member.
  EXPECT_TRUE(is_close(
      got.rows,
      Rows(MatrixView<const double>{want.values().data(), want.values().size() / got.rows.columns(),
                                    got.rows.columns()}),
      1e-12));
  for (std::size_t member = 0; member < members.size(); ++member) {
    EXPECT_TRUE(has_same_bits(got[member], backend.evaluate(members[member], inputs))) << member;
  }
}

TEST_F(SimulatedImports, TheGraphChallengeAfterTenLayers) {
  const Model model = load(cases_ / "graphchallenge/mtx", {.layers = 10});
  const Rows images = rows("graphchallenge/mtx/sparse-images-1024_subset.mtx.gz");
  EXPECT_TRUE(is_close(gpu(model).evaluate(model, images),
                       rows("graphchallenge/expected_layer10.npy.gz"), 1e-4));
}

}  // namespace
}  // namespace dagmill::conformance
