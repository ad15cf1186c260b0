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
  expect_failure("$TRAIN -o missing/w.json", 1, "cannot create");
  expect_failure("echo 1 >targets.csv; $TRAIN -o w.json", 1,
                 "there are 1 targets, but rows.csv has 4");
  EXPECT_EQ(content_of(path("w.json")), "old");
}

TEST_F(Train, MatchesTargetsByNameAlsoFromAPipe) {
  put("net.json", R"({"dagmill": 1, "inputs": ["a", "b"], "outputs": ["y", "b"],
    "parameters": [{"name": "w"}], "nodes": [{"id": "y", "args": [["a", "w"]]}]})");
  put("targets.csv", "y,b\n1,0\n1,0\n0,1\n0,1\n");
  output_of("$TRAIN --loss cross_entropy -o file.json");
  const std::string piped = " | dagmill train net.json rows.csv - --optimizer sgd";
  output_of("printf 'b,y\\n0,1\\n0,1\\n1,0\\n1,0'" + piped + " --loss cross_entropy -o pipe.json");
  EXPECT_EQ(theta_in("pipe.json"), theta_in("file.json"));
  output_of("printf 'class\\n0\\n0\\n1\\n1'" + piped + " -o index.json");
  EXPECT_THAT(theta_in("index.json"), ElementsAre(DoubleNear(theta_in("file.json")[0], 1e-6)));
}

TEST_F(Train, TakesPandasNumberedHeadersWhenToldTo) {
  output_of("$TRAIN -o named.json");
  put("rows.csv", "0,1\n0,0\n1,0\n0,1\n1,1\n");
  for (const char* targets : {"0\n3\n5\n2\n4\n", "3\n5\n2\n4\n"}) {
    put("targets.csv", targets);
    output_of("$TRAIN --input-header yes -o numbered.json");
    EXPECT_EQ(theta_in("numbered.json"), theta_in("named.json"));
  }
}

TEST_F(Train, FindsABadOutputBeforeTheFirstEpoch) {
  for (const std::string& script :
       {std::string("ln -s missing/w.json link.json; $TRAIN -o link.json"),
        std::string("mkdir folder.json; $TRAIN -o folder.json"),
        std::string("$TRAIN -o /proc/w.json"), "$TRAIN -o " + std::string(300, 'w') + ".json",
        std::string("(ulimit -f 0; $TRAIN -o w.json 2>&1) | cat >&2; false")}) {
    const Outcome outcome = shell(script);
    EXPECT_EQ(outcome.status, 1) << script;
    EXPECT_THAT(outcome.err,
                testing::AllOf(HasSubstr(".json: cannot"), testing::Not(HasSubstr("epoch"))));
  }
}

TEST_F(Train, GoesOnWhenNobodyReadsItsLog) {
  const std::string train = "env --default-signal=PIPE $TRAIN --lr 1e-6 --epochs 5000";
  output_of(train + " -o w.json 2>&1 | true; " + train + " -o same.json");
  EXPECT_EQ(theta_in("w.json"), theta_in("same.json"));
}

// A shell's background job ignores SIGINT, so here the command is the shell's own process.
class InterruptedTrain : public Train {
 protected:
  // Runs `mishap` after the second epoch, and returns the exit status.
  int train_until(const std::string& mishap, const std::string& output) const {
    put("train.sh", "(until grep -qs 'epoch 2/' log; do sleep 0.01; done; " + mishap + ") &\n" +
                        "exec env --default-signal $TRAIN --lr 1e-6 --epochs 100000000 2>log -o " +
                        output);
    return std::stoi(output_of("rm -f log; TMPDIR=. sh train.sh; echo $?"));
  }

  void expect_last_finished_epoch(const char* checkpoint) const {
    output_of(
        "$TRAIN --lr 1e-6 --epochs $(sed -n 's/.*after epoch \\(.*\\)\\./\\1/p' log) -o same.json");
    EXPECT_EQ(theta_in(checkpoint), theta_in("same.json"));
  }
};

TEST_F(InterruptedTrain, KeepsTheLastFinishedEpoch) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGUSR1}) {
    const std::string output = std::to_string(signal) + ".json";
    EXPECT_EQ(train_until("kill -" + std::to_string(signal) + " $$", output), 128 + signal);
    expect_last_finished_epoch(output.c_str());
  }
}

TEST_F(InterruptedTrain, RescuesWeightsWhoseFolderHasGone) {
  output_of("mkdir folder");
  EXPECT_EQ(train_until("rm -r folder; kill $$", "folder/w.json"), 1);
  output_of("mv $(sed -n 's/.*weights are in \\(.*\\) instead.*/\\1/p' log) found.safetensors");
  expect_last_finished_epoch("found.safetensors");
}

}  // namespace
}  // namespace dagmill
