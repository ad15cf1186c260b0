#include <csignal>

#include "dagmill/io.hpp"
#include "tests/cli/shell.hpp"

namespace dagmill {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;

// The targets are 2a - b + 3.
class Train : public InShell {
 protected:
  Train() {
    put("net.json", R"({"dagmill": 1, "inputs": ["a", "b"], "outputs": ["y"],
      "parameters": [{"name": "w", "shape": [2]}, {"name": "bias"}],
      "nodes": [{"id": "y", "args": [["a", "w[0]"], ["b", "w[1]"], [1, "bias"]]}]})");
    put("rows.csv", "a,b\n0,0\n1,0\n0,1\n1,1\n");
    put("targets.csv", "y\n3\n5\n2\n4\n");
    setenv("TRAIN", "dagmill train net.json rows.csv targets.csv --optimizer sgd", 1);
  }

  [[nodiscard]] std::vector<double> theta_in(const char* checkpoint) const {
    const Model model = load(path("net.json"), {.checkpoint = path(checkpoint)});
    return {model.theta().begin(), model.theta().end()};
  }
};

TEST_F(Train, FitsAnArchitectureWithoutWeights) {
  const std::string architecture = content_of(path("net.json"));
  EXPECT_THAT(shell("$TRAIN --lr 0.1 --epochs 300 -o w.safetensors").err,
              HasSubstr("epoch 300/300: mse"));
  EXPECT_THAT(theta_in("w.safetensors"),
              ElementsAre(DoubleNear(2, 1e-4), DoubleNear(-1, 1e-4), DoubleNear(3, 1e-4)));
  EXPECT_EQ(content_of(path("net.json")), architecture);
}

TEST_F(Train, FreezesByNameAndKeepsZeros) {
  put("start.json", R"({"w": [0, 1], "bias": 7})");
  output_of("$TRAIN --checkpoint start.json --freeze 'b*' --keep-zeros yes -o w.json");
  EXPECT_THAT(theta_in("w.json"), ElementsAre(0, testing::Lt(1), 7));
  expect_failure("$TRAIN --freeze nothing -o w.json", 1, "no parameter has that name");
}

TEST_F(Train, TakesOneColumnAsClassIndices) {
  put("net.json", R"({"dagmill": 1, "inputs": ["a", "b"], "outputs": ["y", "b"],
    "parameters": [{"name": "w"}], "nodes": [{"id": "y", "args": [["a", "w"]]}]})");
  put("targets.csv", "label\n0\n0\n1\n1\n");
  EXPECT_THAT(shell("$TRAIN -o w.json").err, HasSubstr("epoch 10/10: cross_entropy"));
}

TEST_F(Train, OverwritesNothingWhenItFails) {
  put("w.json", "old");
  expect_failure("$TRAIN --lr 1e9 -o w.json", 1, "infinite or NaN");
  expect_failure("$TRAIN -o net.json", 1, "would destroy the model");
  expect_failure("$TRAIN -o w.txt", 1, ".safetensors");
  expect_failure("$TRAIN -o missing/w.json", 1, "cannot write");
  expect_failure("echo 1 >targets.csv; $TRAIN -o w.json", 1,
                 "there are 1 targets, but rows.csv has 4");
  EXPECT_EQ(content_of(path("w.json")), "old");
}

// A shell's background job ignores SIGINT, so here the command is the shell's own process.
TEST_F(Train, KeepsTheLastFinishedEpochOnCtrlC) {
  put("interrupt.sh",
      "(until grep -qs 'epoch 2/' log; do sleep 0.01; done; kill -INT $$) &\n"
      "exec env --default-signal=INT $TRAIN --lr 1e-6 --epochs 100000000 -o w.json 2>log");
  EXPECT_EQ(output_of("sh interrupt.sh; echo $?"), std::to_string(128 + SIGINT) + "\n");
  output_of(
      "$TRAIN --lr 1e-6 --epochs $(sed -n 's/.*after epoch \\(.*\\)\\./\\1/p' log) -o same.json");
  EXPECT_EQ(theta_in("w.json"), theta_in("same.json"));
}

}  // namespace
}  // namespace dagmill
