// Runs the command on the cases beside the checkout, whose expected values come from other tools.

#include <algorithm>
#include <cmath>
#include <vector>

#include "dagmill/rows.hpp"
#include "dagmill/verify.hpp"
#include "tests/cli/shell.hpp"
#include "tests/support/shared_cases.hpp"

namespace dagmill {
namespace {

namespace fs = std::filesystem;

class Cases : public InShell {
 protected:
  void SetUp() override {
    fs::create_directory_symlink(kSharedCases, path("cases"));
    require_shared_cases();
  }

  // The names in a folder that end in `suffix`, with the folder and without the suffix.
  [[nodiscard]] std::vector<std::string> stems(const std::string& folder,
                                               const std::string& suffix) const {
    std::vector<std::string> found;
    for (const auto& entry : fs::directory_iterator(path(folder))) {
      const std::string name = folder + "/" + entry.path().filename().string();
      if (name.ends_with(suffix)) found.push_back(name.substr(0, name.size() - suffix.size()));
    }
    EXPECT_FALSE(found.empty()) << folder;
    return found;
  }

  // The lines of a tab-separated manifest, below its header.
  [[nodiscard]] std::vector<std::vector<std::string>> manifest(const std::string& folder) const {
    std::vector<std::vector<std::string>> lines;
    std::istringstream text(content_of(path(folder + "/MANIFEST.tsv")));
    for (std::string line; std::getline(text, line);) {
      std::istringstream cells(line);
      lines.emplace_back();
      for (std::string cell; std::getline(cells, cell, '\t');) lines.back().push_back(cell);
    }
    EXPECT_GT(lines.size(), 1U);
    return {lines.begin() + 1, lines.end()};
  }

  // In `nan_rows`, an output may be NaN whatever is expected.
  void expect_run(const std::string& arguments, const std::string& expected, double tolerance,
                  const std::set<std::size_t>& nan_rows = {}) const {
    const Outcome outcome = shell("dagmill run " + arguments + " -o got.npy");
    ASSERT_EQ(outcome.status, 0) << arguments << "\n" << outcome.err;
    const Matrix<double> got = read_rows<double>(path("got.npy"));
    const Matrix<double> want = read_rows<double>(path(expected));
    ASSERT_EQ(got.rows(), want.rows()) << arguments;
    ASSERT_EQ(got.columns(), want.columns()) << arguments;
    double worst = 0;
    for (std::size_t index = 0; index < got.values().size(); ++index) {
      if (nan_rows.contains(index / got.columns()) && std::isnan(got.values()[index])) continue;
      worst = std::max(worst, scaled_error(got.values()[index], want.values()[index]));
    }
    EXPECT_LE(worst, tolerance) << arguments;
  }
};

TEST_F(Cases, Definition) {
  for (const std::string& checkpoint : stems("cases/definition", ".checkpoint.json")) {
    const std::string model = checkpoint.substr(0, checkpoint.rfind('.'));
    const std::string arguments =
        model + ".json " + model + ".inputs.csv --checkpoint " + checkpoint + ".checkpoint.json";
    expect_run(arguments, checkpoint + ".expected.csv", 1e-4);
    expect_run(arguments + " --precision float64", checkpoint + ".expected.csv", 1e-11);
    expect_run(arguments + " --precision float64 --device reference", checkpoint + ".expected.csv",
               1e-11);
  }
}

TEST_F(Cases, GraphChallenge) {
  const std::string folder = "cases/graphchallenge/";
  for (const std::string& arguments :
       {folder + "mtx " + folder + "mtx/sparse-images-1024_subset.mtx.gz",
        folder + "tsv/neuron1024 " + folder + "tsv/sparse-images-1024.tsv.gz"}) {
    EXPECT_EQ(output_of("dagmill run --categories " + arguments),
              content_of(path(folder + "categories.tsv")));
    for (const std::string layers : {"1", "5", "10"}) {
      expect_run(arguments + " --layers " + layers, folder + "expected_layer" + layers + ".npy.gz",
                 1e-4);
    }
  }
}

TEST_F(Cases, Neat) {
  for (const std::vector<std::string>& line : manifest("cases/neat")) {
    const std::string name = "cases/neat/" + line[0];
    const std::string model = name + (line[0] == "population" ? ".jsonl.gz " : ".json ");
    const std::string arguments = model + name + ".inputs.csv";
    const std::string expected =
        name + (line[0] == "population" ? ".expected.npy" : ".expected.csv");
    if (line[0] == "nonfinite") {  // In two of its rows, Python turns NaN into numbers.
      expect_run(arguments, expected, 1e-11, {0, 3});
      continue;
    }
    expect_run(arguments, expected, std::stod(line[11]));
    if (!line[12].empty()) {
      expect_run(arguments + " --precision float32", expected, std::stod(line[12]));
    }
  }
  for (const std::string& name : stems("cases/neat/refuse", ".json")) {
    expect_failure("dagmill verify " + name + ".json", 1, name);
  }
}

TEST_F(Cases, Wann) {
  for (const std::vector<std::string>& line : manifest("cases/wann")) {
    const std::string name = "cases/wann/" + line[0];
    const std::string& weight = line[5];
    expect_run(name + ".out " + name + ".inputs.csv --inputs " + line[1] + " --outputs " + line[2] +
                   (weight == "file" ? "" : " --shared-weight " + weight),
               name + ".expected.w" + weight + ".csv", 1e-12);
  }
}

TEST_F(Cases, Onnx) {
  for (const char* folder : {"cases/onnx/exported", "cases/onnx/public"}) {
    for (const std::string& name : stems(folder, ".expected.npy")) {
      expect_run(name + ".onnx " + name + ".inputs.npy", name + ".expected.npy",
                 name.ends_with("_f16") ? 2e-2 : 2e-4);
    }
  }
}

}  // namespace
}  // namespace dagmill
