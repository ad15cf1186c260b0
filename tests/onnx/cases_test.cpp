// Real exporters' files, against the results of ONNX Runtime.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "dagmill/evaluator.hpp"
#include "dagmill/io.hpp"
#include "dagmill/reference.hpp"
#include "host/io/npy.hpp"

namespace dagmill {
namespace {

namespace fs = std::filesystem;

std::vector<double> read_numbers(fs::path model, const char* extension) {
  return io::NpyReader(io::InputFile(model.replace_extension(extension))).read_rest<double>();
}

double largest_error(std::span<const double> got, std::span<const double> want) {
  double largest = 0;
  for (std::size_t i = 0; i < want.size(); ++i) {
    const double error = std::abs(got[i] - want[i]) / std::max(1.0, std::abs(want[i]));
    if (std::isnan(error)) return error;
    largest = std::max(largest, error);
  }
  return largest;
}

void check_case(const fs::path& path) {
  SCOPED_TRACE(path.filename());
  const Model model = load(path);
  const std::vector<double> numbers = read_numbers(path, ".inputs.npy");
  const std::vector<double> expected = read_numbers(path, ".expected.npy");
  const std::size_t rows = numbers.size() / model.input_count();
  ASSERT_EQ(rows * model.output_count(), expected.size());
  const MatrixView<const double> inputs{numbers.data(), rows, model.input_count()};
  const double tolerance = path.stem().string().ends_with("_f16") ? 2e-2 : 2e-4;

  Matrix<double> outputs(rows, model.output_count());
  evaluate_reference(model, inputs, outputs);
  EXPECT_LE(largest_error(outputs.values(), expected), tolerance) << "on the reference";
  outputs = Matrix<double>(rows, model.output_count());
  Evaluator(model).evaluate(inputs, outputs);
  EXPECT_LE(largest_error(outputs.values(), expected), tolerance) << "compiled";
}

class OnnxCases : public testing::TestWithParam<const char*> {};

TEST_P(OnnxCases, MatchOnnxRuntime) {
  const fs::path folder = fs::path(DAGMILL_SOURCE_DIR) / "../shared/cases/onnx" / GetParam();
  if (!fs::exists(folder)) GTEST_SKIP() << folder << " is absent";
  int count = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const fs::path& path = entry.path();
    if (path.extension() != ".onnx") continue;
    EXPECT_NO_THROW(check_case(path)) << path;
    ++count;
  }
  EXPECT_GT(count, 0);
}

INSTANTIATE_TEST_SUITE_P(Shared, OnnxCases, testing::Values("exported", "public"));

}  // namespace
}  // namespace dagmill
