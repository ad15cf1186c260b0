#include <cmath>

#include "dagmill/io.hpp"
#include "dagmill/rows.hpp"
#include "dagmill/verify.hpp"
#include "tests/cli/shell.hpp"

namespace dagmill {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

// `$RUN` computes y = relu(2a - b), which is 0 and 2 for the rows.
class Command : public InShell {
 protected:
  Command() {
    put("net.json", R"({"dagmill": 1, "metadata": {"license": "MIT", "note": "\u001b[2J"},
      "inputs": ["a", "b"], "parameters": [{"name": "w", "shape": [2]}], "outputs": ["y"],
      "nodes": [{"id": "y", "activation": "relu", "args": [["a", "w[0]"], ["b", "w[1]"]]},
                {"id": "unused", "args": ["a"]}]})");
    put("w.json", R"({"w": [2, -1]})");
    put("rows.csv", "1,2\n3,4\n");
    setenv("RUN", "dagmill run net.json --checkpoint w.json", 1);
  }

  void put_stacks() const {
    const auto member = [](const char* weight) {
      return std::string(
                 R"({"dagmill": 1, "inputs": 2, "outputs": ["y"], "nodes": [{"id": "y", "args": [["x[1]", )") +
             weight + "]]}]}\n";
    };
    put("population.jsonl", member("1") + member("10"));
    const double thetas[] = {0, 1, 0, 10};
    write_rows(path("thetas.npy"), MatrixView<const double>{thetas, 2, 2});
  }
};

TEST_F(Command, RunsFilesAndPipes) {
  EXPECT_EQ(output_of("$RUN rows.csv"), "0\n2\n");
  EXPECT_EQ(output_of("$RUN rows.csv --header --device reference --precision float64"),
            "y\n0\n2\n");
  EXPECT_EQ(output_of("$RUN rows.csv --categories"), "2\n");
  EXPECT_EQ(output_of("gzip <rows.csv | $RUN - -o /dev/stdout"), "0\n2\n");
  EXPECT_EQ(output_of("printf 'B;A\\n1;0,75\\n' | $RUN -"), "0.5\n");
  EXPECT_EQ(output_of("echo 2 1 4 | $RUN - --input-format triples"), "0\n8\n");
  output_of("$RUN rows.csv -o a.npy && $RUN rows.csv --output-format npy | cmp - a.npy");
  EXPECT_EQ(read_rows<float>(path("a.npy"))(1, 0), 2);
}

TEST_F(Command, StacksGiveEachMembersRowsInTurn) {
  put_stacks();
  for (const std::string model : {"population.jsonl", "net.json --checkpoint thetas.npy"}) {
    EXPECT_EQ(output_of("dagmill run " + model + " rows.csv"), "2\n4\n20\n40\n");
    EXPECT_THAT(output_of("dagmill run " + model + " rows.csv --output-format npy"),
                HasSubstr("(2, 2, 1, )"));
    EXPECT_THAT(
        output_of("yes 1,2 | head -n 400000 | dagmill run " + model + " - --threads 1 | uniq -c"),
        ContainsRegex("^ *400000 2\n *400000 20\n$"));
    EXPECT_THAT(output_of("dagmill verify " + model + " rows.csv"),
                ContainsRegex("cpu +4 +0 +0 .* ok"));
    EXPECT_THAT(output_of("dagmill bench " + model + " --rows 8 --seconds 0"),
                ContainsRegex("members +2"));
    EXPECT_THAT(output_of("dagmill inspect --json " + model), HasSubstr("\"members\": 2"));
    expect_failure("dagmill draw " + model + " -o a.svg", 1, "takes one model");
  }
}

TEST_F(Command, MembersTakeTheirInputsByName) {
  const auto member = [](const std::string& inputs) {
    return R"({"dagmill": 1, "outputs": ["y"], "nodes": [{"id": "y", "args": [["a", 100], "b"]}], "inputs": )" +
           inputs + "}\n";
  };
  put("p.jsonl", member(R"(["a", "b"])") + member(R"(["b", "a"])"));
  put("rows.csv", "b,a\n1,2\n");
  EXPECT_EQ(output_of("dagmill run p.jsonl rows.csv"), "201\n201\n");
  EXPECT_THAT(output_of("dagmill verify p.jsonl rows.csv"), ContainsRegex("cpu +2 +0 +0 .* ok"));

  put("p.jsonl", R"({"dagmill": 1, "inputs": ["a", "b"], "outputs": ["a", "b"]})"
                 "\n"
                 R"({"dagmill": 1, "inputs": ["a", "b"], "outputs": ["b", "a"]})");
  const Outcome outcome = shell("dagmill run p.jsonl rows.csv");
  EXPECT_EQ(outcome.out, "2,1\n1,2\n");
  EXPECT_THAT(outcome.err, HasSubstr("member 1 lists the same output nodes"));
}

TEST_F(Command, ASizeThatAModelOnlyClaimsTakesNoMemory) {
  put("inputs.json", R"({"dagmill": 1, "inputs": 1000000000, "outputs": ["x[0]"]})");
  put("theta.json", R"({"dagmill": 1, "inputs": 2, "outputs": ["x[0]"],
    "parameters": [{"name": "w", "shape": [1000000000]}]})");
  expect_failure("dagmill run inputs.json rows.csv", 1,
                 "inputs.json: the file claims 1000000000 inputs");
  expect_failure("dagmill inspect theta.json", 1, "claims 1000000000 parameters");
  output_of("dagmill convert inputs.json -o inputs.dagmill");
  EXPECT_EQ(load(path("inputs.dagmill"), {.to_compile = false}).input_count(), 1'000'000'000U);
}

TEST_F(Command, BadUsageExitsWithTwo) {
  expect_failure("dagmill", 2, "Usage");
  expect_failure("dagmill evaluate", 2, "evaluate");
  expect_failure("$RUN", 2, "INPUT is required");
  expect_failure("$RUN rows.csv --device tpu", 2, "tpu");
  expect_failure("$RUN rows.csv --threads -1", 2, "--threads");
  expect_failure("$RUN rows.csv --precision half", 2, "float32|float64");
  expect_failure("dagmill generate nothing -o a.json", 2, "radix");
  EXPECT_THAT(output_of("dagmill run --help"), HasSubstr("--checkpoint"));
  EXPECT_THAT(output_of("dagmill --version"), ContainsRegex("^dagmill [0-9]+\\.[0-9]+"));
}

TEST_F(Command, BadInputExitsWithOneAndChangesNoFile) {
  put("old.csv", "kept");
  put("short.json", R"({"w": [2]})");
  const auto before = files();
  expect_failure("dagmill run net.json rows.csv -o old.csv", 1, "--checkpoint");
  expect_failure("dagmill run net.json rows.csv --checkpoint short.json -o old.csv", 1, "[2]");
  expect_failure("$RUN absent.csv -o old.csv", 1, "absent.csv: cannot open");
  expect_failure("$RUN rows.csv --device cuda:99 -o old.csv", 1, "dagmill: ");
  expect_failure("(yes 1,2 | head -n 400000; echo 1,x) | $RUN - -o old.csv", 1,
                 "line 400001, column 2");
  expect_failure("gzip <rows.csv | head -c 20 | $RUN - -o new.csv", 1, "cut off");
  expect_failure("printf '1,\\033[2J' | $RUN -", 1, "\\x1b[2J");
  EXPECT_EQ(content_of(path("old.csv")), "kept");
  EXPECT_EQ(files(), before);
}

TEST_F(Command, NeverWritesOverWhatItReads) {
  std::filesystem::create_symlink("rows.csv", path("alias.csv"));
  expect_failure("$RUN rows.csv -o ./alias.csv", 1, "destroy the input");
  expect_failure("$RUN - -o rows.csv <rows.csv", 1, "destroy the input");
  expect_failure("$RUN rows.csv >>rows.csv", 1, "destroy the input");
  expect_failure("$RUN rows.csv -o net.json", 1, "destroy the model");
  expect_failure("$RUN rows.csv -o w.json", 1, "destroy the checkpoint");
  expect_failure(
      "dagmill convert net.json --checkpoint w.json -o a.json --save-checkpoint net.json", 1,
      "destroy the model");
  expect_failure(
      "dagmill convert net.json --checkpoint w.json -o a.json --save-checkpoint ./a.json", 1,
      "a.json");
  expect_failure(
      "mkdir net && echo 1 1 1 >net/n-l1.tsv && dagmill run net rows.csv -o net/n-l1.tsv", 1,
      "destroy the model");
  EXPECT_EQ(output_of("$RUN rows.csv"), "0\n2\n");
}

TEST_F(Command, AnOldOutputSurvivesEveryFault) {
  put("old.csv", "kept");
  const auto before = files();
  expect_failure("ulimit -f 8; yes 3,4 | $RUN - -o old.csv", 1, "old.csv: cannot write");
  for (const std::string signal : {"INT", "TERM", "KILL"}) {
    EXPECT_NE(shell("yes 3,4 | timeout -s " + signal + " 0.2 $RUN - -o old.csv").status, 0);
  }
  EXPECT_EQ(content_of(path("old.csv")), "kept");
  EXPECT_EQ(files(), before);
}

TEST_F(Command, AFullOrClosedStandardOutputEndsTheRun) {
  expect_failure("$RUN rows.csv >/dev/full", 1, "No space left");
  expect_failure("dagmill inspect net.json >/dev/full", 1, "No space left");
  EXPECT_EQ(output_of("yes 3,4 | $RUN - | head -n 1"), "2\n");
}

TEST_F(Command, AClosedStreamCorruptsNoFile) {
  put("gaps.csv", "c,d\n1,2\n");
  output_of("$RUN gaps.csv -o a.csv 2>&- >&-");
  output_of("(yes 3,4 | head -n 400000; echo ,) | $RUN - -o b.csv 2>&- >&-");
  output_of("echo a,b | $RUN - -o c.csv 2>&- >&-");
  output_of("echo a,b >empty.csv && $RUN empty.csv -o d.csv 2>&- <&-");
  EXPECT_EQ(output_of("cat a.csv c.csv d.csv; uniq b.csv"), "0\n2\n");
  expect_failure("$RUN rows.csv >&-", 1, "standard output");
  expect_failure("$RUN rows.csv -o /dev/stdout >&-", 1, "/dev/stdout");
  EXPECT_EQ(content_of(path("rows.csv")), "1,2\n3,4\n");
}

TEST_F(Command, VerifyAndBenchFailOnADisagreement) {
  put("w.json", R"({"w": [0.1, 0.3]})");
  EXPECT_THAT(output_of("dagmill verify net.json --checkpoint w.json"),
              ContainsRegex("cpu +1,000 +0 +0 .* ok"));
  // The CPU fuses each multiply-add and the reference rounds twice, so some last bits differ.
  const std::string strict =
      " net.json --checkpoint w.json --precision float64 --tolerance 0 --rows 1000";
  const Outcome outcome = shell("dagmill verify" + strict);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("FAILED"), ContainsRegex("row [0-9]+, output 1 is")));
  expect_failure("dagmill bench" + strict + " --seconds 0", 1, "disagrees with the reference");
}

TEST_F(Command, IllConditionedRowsAreCountedAndNotJudged) {
  put("w.json", R"({"w": [0.1, -1]})");
  put("rows.csv", "1,2\n100000008,10000000\n");
  const Model model = load(path("net.json"), {.checkpoint = path("w.json")});
  const Verifier<float> verifier(model, read_rows<float>(path("rows.csv")));
  const float outputs[] = {0.5, 99};
  const Agreement agreement = verifier.check({outputs, 2, 1});
  EXPECT_EQ(agreement.ill_conditioned_rows, 1U);
  EXPECT_EQ(agreement.failed_rows, 1U);
  EXPECT_EQ(agreement.worst.error, 0.5);
  EXPECT_THAT(output_of("dagmill verify net.json rows.csv --checkpoint w.json"),
              ContainsRegex("cpu +2 +1 +0 "));
}

TEST_F(Command, VerifyFailsIfItCanJudgeNoRow) {
  put("w.json", R"({"w": [0.1, -1]})");
  put("rows.csv", "100000008,10000000\n");
  const Outcome outcome = shell("dagmill verify net.json rows.csv --checkpoint w.json");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("not judged"), HasSubstr("--precision float64")));
}

TEST_F(Command, ZerosDoNotPassForSmallOutputs) {
  put("w.json", R"({"w": [1e-5, 1e-5]})");
  const Model model = load(path("net.json"), {.checkpoint = path("w.json")});
  const float inputs[] = {1, 2};
  const Verifier<float> verifier(model, {inputs, 1, 2});
  const float zero = 0;
  const float right = 3e-5F;
  EXPECT_FALSE(verifier.check({&zero, 1, 1}).passed());
  EXPECT_TRUE(verifier.check({&right, 1, 1}).passed());
}

TEST_F(Command, MathIsExactOnTheCpu) {
  EXPECT_EQ(output_of("$RUN rows.csv --math fp16"), output_of("$RUN rows.csv"));
  expect_failure("$RUN rows.csv --math tf32", 2, "bf16x3");
}

TEST(ScaledError, JudgesWhatIsNotFinite) {
  EXPECT_EQ(scaled_error(3, 4), 0.25);
  EXPECT_EQ(scaled_error(0.25, 0.5), 0.25);
  EXPECT_EQ(scaled_error(NAN, NAN), 0);
  EXPECT_EQ(scaled_error(INFINITY, INFINITY), 0);
  EXPECT_EQ(scaled_error(NAN, 1), INFINITY);
  EXPECT_EQ(scaled_error(-INFINITY, INFINITY), INFINITY);
}

TEST_F(Command, BenchPutsTheDevicesSideBySide) {
  EXPECT_THAT(output_of("dagmill bench net.json --checkpoint w.json --rows 1,100 --seconds 0"),
              AllOf(HasSubstr("3 stored, 2 evaluated"), ContainsRegex("\nreference +100 "),
                    ContainsRegex("\ncpu +100 .*x\n")));
}

TEST_F(Command, InspectNeedsNoCheckpoint) {
  EXPECT_THAT(output_of("dagmill inspect net.json"),
              AllOf(ContainsRegex("edges stored +3"), ContainsRegex("edges kept +2"),
                    ContainsRegex("architecture license +MIT"), Not(HasSubstr("\x1b"))));
  put("w.json", R"({"w": [2, 0]})");
  EXPECT_THAT(output_of("dagmill inspect net.json --checkpoint w.json --json"),
              AllOf(HasSubstr("\"edges_kept\": 1,"), HasSubstr(R"("note": "\u001b[2J")")));
}

TEST_F(Command, InspectSaysWhyZerosWereKept) {
  put_stacks();
  EXPECT_THAT(output_of("dagmill inspect net.json --checkpoint thetas.npy"),
              ContainsRegex("\n- +nodes .* 2 +edge by edge +specialization is off\n"));
}

TEST_F(Command, ProfileOfOneProgramSaysSo) {
  EXPECT_THAT(
      output_of("dagmill bench net.json --checkpoint w.json --rows 1 --profile --seconds 0"),
      HasSubstr("On cpu the network is one program"));
  put_stacks();
  expect_failure("dagmill bench population.jsonl --profile", 1, "--profile takes one model");
}

TEST_F(Command, InspectPrintsThePlan) {
  EXPECT_EQ(output_of("dagmill inspect net.json --checkpoint w.json --print plan"),
            "unrolled: 2 inputs, 2 edges, 1 outputs\n");
}

TEST_F(Command, InspectPrintsTheProgram) {
  put("w.json", R"({"w": [2, 0]})");
  EXPECT_THAT(output_of("dagmill inspect net.json --checkpoint w.json --print program"),
              AllOf(HasSubstr("wave 1\n"), HasSubstr("= sum(p0 s0)"), Not(HasSubstr("p1"))));
}

TEST_F(Command, ConvertGenerateAndDrawWriteUsableFiles) {
  EXPECT_EQ(output_of("dagmill convert net.json --checkpoint w.json -o a.dagmill --save-checkpoint "
                      "a.safetensors"
                      " && dagmill run a.dagmill rows.csv --checkpoint a.safetensors"),
            "0\n2\n");
  output_of(
      "dagmill generate tiny -o t.json --save-checkpoint t.npy && dagmill verify t.json "
      "--checkpoint t.npy");
  EXPECT_THAT(output_of("dagmill draw net.json -o a.svg && cat a.svg"), HasSubstr("<svg"));
}

TEST_F(Command, TensorNodesRunInAPopulationAndUnrollOnConversion) {
  const std::string member =
      R"({"dagmill": 2, "inputs": 2, "outputs": ["a[1]"], "nodes": [{"id": "a", "op": "map", )"
      R"("shape": [2], "activation": "square", "operands": [{"source": "x", "shape": [2]}]}]})";
  put("squares.json", member);
  put("squares.jsonl", member + "\n" + member + "\n");
  EXPECT_EQ(output_of("echo 2,3 | dagmill run squares.jsonl -"), "9\n9\n");
  EXPECT_THAT(output_of("dagmill convert squares.json --unroll -o a.json && cat a.json"),
              HasSubstr(R"("dagmill": 1)"));
  EXPECT_EQ(output_of("echo 2,3 | dagmill run a.json -"), "9\n");
}

}  // namespace
}  // namespace dagmill
