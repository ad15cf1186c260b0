// Real exporters' files, against the results of ONNX Runtime.

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

#include "dagmill/evaluator.hpp"
#include "dagmill/io.hpp"
#include "dagmill/reference.hpp"
#include "host/io/npy.hpp"
#include "tests/support/compare.hpp"

namespace dagmill {
namespace {

namespace fs = std::filesystem;

Matrix<double> read_beside(fs::path model, const char* extension, std::size_t columns) {
  const std::vector<double> numbers =
      io::NpyReader(io::InputFile(model.replace_extension(extension))).read_rest<double>();
  return Matrix<double>(
      MatrixView<const double>{numbers.data(), numbers.size() / columns, columns});
}

void check_case(const fs::path& path, bool is_small = true) {
  SCOPED_TRACE(path.filename());
  const Model model = load(path);
  const Matrix<double> inputs = read_beside(path, ".inputs.npy", model.input_count());
  const Matrix<double> expected = read_beside(path, ".expected.npy", model.output_count());
  const double tolerance = path.stem().string().ends_with("_f16") ? 2e-2 : 2e-4;
  // A whole number is a label, and no tolerance lets its neighbour pass.
  const auto matches = [&](double got, double want) {
    return error_of(got, want) <= tolerance &&
           (want != std::trunc(want) || std::abs(got - want) < 0.5);
  };

  if (is_small) {
    EXPECT_TRUE(each_matches(reference_outputs(model, inputs), expected, matches))
        << "on the reference";
  }
  for (const Staging staging : {Staging::automatic, Staging::staged}) {
    Matrix<double> outputs(inputs.rows(), model.output_count());
    Evaluator(model, {.tuning = {.staging = staging}}).evaluate(inputs, outputs);
    EXPECT_TRUE(each_matches(outputs, expected, matches)) << to_string(staging);
  }
}

void check_folder(const fs::path& folder) {
  int count = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const fs::path& path = entry.path();
    if (path.extension() != ".onnx") continue;
    EXPECT_NO_THROW(check_case(path)) << path;
    ++count;
  }
  EXPECT_GT(count, 0);
}

TEST(OnnxSamples, MatchOnnxRuntime) { check_folder(DAGMILL_SOURCE_DIR "/tests/onnx/samples"); }

class OnnxCases : public testing::TestWithParam<const char*> {};

TEST_P(OnnxCases, MatchOnnxRuntime) {
  const fs::path path = fs::path(DAGMILL_SOURCE_DIR) / "../shared/cases/onnx" / GetParam();
  if (fs::is_regular_file(path)) return check_case(path, false);
  if (fs::exists(path)) return check_folder(path);
  const char* const requires_all = std::getenv("DAGMILL_REQUIRE_ALL");
  ASSERT_STRNE(requires_all, "1") << path << " is absent, and DAGMILL_REQUIRE_ALL is set";
  GTEST_SKIP() << path << " is absent";
}

INSTANTIATE_TEST_SUITE_P(Shared, OnnxCases,
                         testing::Values("exported", "public", "wanted-public/basic_pitch.onnx",
                                         "wanted-public/qonnx_attention.onnx"));

}  // namespace
}  // namespace dagmill
