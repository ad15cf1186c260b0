#include <filesystem>
#include <fstream>
#include <sstream>

#include "dagmill/io.hpp"
#include "tests/conformance/backend.hpp"

namespace dagmill::conformance {
namespace {

namespace fs = std::filesystem;

// Beside the binary, where it has been carried to another machine, or else in the source tree.
fs::path examples() {
  const fs::path carried = fs::read_symlink("/proc/self/exe").parent_path() / "examples/definition";
  return fs::exists(carried) ? carried : DAGMILL_SOURCE_DIR "/examples/definition";
}

Rows read_numbers(const fs::path& path, std::size_t columns) {
  std::ifstream file(path);
  std::vector<double> values;
  for (std::string line; std::getline(file, line);) {
    std::istringstream cells(line);
    for (std::string cell; std::getline(cells, cell, ',');) {
      values.push_back(std::strtod(cell.c_str(), nullptr));
    }
  }
  EXPECT_FALSE(values.empty()) << path;
  return Rows(MatrixView<double>{values.data(), values.size() / columns, columns});
}

void expect_definition_cases(const Backend& backend) {
  const std::pair<std::string, std::string_view> cases[] = {
      {"conv1d", "ab"}, {"conv2d", "a"},    {"every_function", "a"}, {"irregular", "ab"},
      {"linear", "ab"}, {"logistic", "ab"}, {"mlp", "ab"},           {"staircase", "a"}};
  for (const auto& [name, checkpoints] : cases) {
    const std::string stem = examples() / (name + ".");
    Evaluator evaluator(load(stem + "json", {.checkpoint = stem + "a.checkpoint.json"}),
                        backend.options);
    const Model model = evaluator.model();
    const Rows inputs = read_numbers(stem + "inputs.csv", model.input_count());
    for (const char checkpoint : checkpoints) {
      evaluator.set_checkpoint(load_checkpoint(stem + checkpoint + ".checkpoint.json"));
      const Rows expected = read_numbers(stem + checkpoint + ".expected.csv", model.output_count());
      EXPECT_TRUE(is_close(backend.evaluate(evaluator, inputs), expected, backend.tolerance()))
          << name << "." << checkpoint;
    }
  }
}

TEST_P(EveryKernel, MatchesTheDefinitionCases) { expect_definition_cases(backend_); }
TEST_P(EveryDevice, MatchesTheDefinitionCases) { expect_definition_cases(backend_); }

}  // namespace
}  // namespace dagmill::conformance
