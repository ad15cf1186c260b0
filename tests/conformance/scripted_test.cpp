// Races and generated code, with the harness's clock and compiler under a test's control.

#include <gmock/gmock.h>

#include <chrono>
#include <future>
#include <regex>
#include <thread>

#include "tests/conformance/simulated.hpp"

namespace dagmill::conformance {
namespace {

using cuda_on_cpu::KernelRun;
using testing::HasSubstr;
using testing::Not;

constexpr double kUsual = 2e-3;

double generated_is_fastest(const KernelRun& run) { return run.is_generated ? kUsual / 2 : kUsual; }

class SimulatedRace : public OnTheHarness {
 protected:
  SimulatedRace() {
    backend_.rows_on_device = true;
    backend_.choice = &choice_;
  }

  void call(const Evaluator& evaluator) {
    EXPECT_TRUE(has_same_bits(backend_.evaluate(evaluator, inputs_), want_)) << choice_.kernel;
    ++calls_;
  }
  // Returns what has won.
  std::string settle(const Evaluator& evaluator) {
    do {
      call(evaluator);
      if (calls_ > 3000) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    } while (!choice_.settled && calls_ < 9000);
    EXPECT_TRUE(choice_.settled);
    EXPECT_EQ(evaluator.describe_kernel(inputs_.rows()), choice_.kernel);
    return choice_.kernel;
  }
  [[nodiscard]] Evaluator make(Racing racing, bool generate_code = true) const {
    Options options = backend_.options;
    options.tuning.racing = racing;
    options.tuning.generate_code = generate_code;
    return Evaluator(model_, options);
  }

  Backend backend_ = gpu();
  Model model_ = irregular_net({.inputs = 2, .nodes = 4, .edges = 10, .outputs = 2});
  Rows inputs_ = backend_.rows(3, 2);
  Rows want_ = backend_.evaluate(model_, inputs_);
  Choice choice_;
  int calls_ = 0;
};

TEST_F(SimulatedRace, FindsTheFastestBlockWithinItsBudget) {
  backend_.options.tuning.cuda_kernel = CudaKernel::shared_tile;
  const Evaluator evaluator = make(Racing::gradual);
  ASSERT_THAT(evaluator.describe_kernel(3), HasSubstr("64 threads"));
  cuda_on_cpu::follow({[](const KernelRun& run) {
    return kUsual * (run.block_threads == 128 ? 0.8 : run.block_threads == 64 ? 1 : 3);
  }});
  const double before = cuda_on_cpu::activity().kernel_seconds;
  EXPECT_THAT(settle(evaluator), HasSubstr("128 threads"));
  EXPECT_LT(cuda_on_cpu::activity().kernel_seconds - before, 1.05 * calls_ * kUsual);
}

TEST_F(SimulatedRace, KeepsTheGuessWhenItIsOff) {
  const std::size_t before = cuda_on_cpu::activity().libraries;
  settle(make(Racing::off));
  EXPECT_EQ(calls_, 1);
  EXPECT_EQ(cuda_on_cpu::activity().libraries, before);
}

TEST_F(SimulatedRace, GeneratesCodeOnceItHasBeenEarnedAndMakesNoCallWaitForIt) {
  std::promise<void> has_begun;
  std::promise<void> may_end;
  const std::shared_future<void> end = may_end.get_future();
  std::once_flag first;
  cuda_on_cpu::follow({generated_is_fastest, [&, end](std::string& /*ptx*/) {
                         std::call_once(first, [&] { has_begun.set_value(); });
                         end.wait();
                       }});
  const Evaluator evaluator = make(Racing::gradual);
  const std::future<void> begin = has_begun.get_future();
  while (calls_ < 10) call(evaluator);
  EXPECT_EQ(begin.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
  while (calls_ < 60) call(evaluator);
  begin.wait();
  call(evaluator);
  EXPECT_THAT(choice_.kernel, Not(HasSubstr("generated")));
  may_end.set_value();
  EXPECT_THAT(settle(evaluator), testing::ContainsRegex("generated|baked"));
}

TEST_F(SimulatedRace, GeneratesNoCodeIfToldNotTo) {
  cuda_on_cpu::follow({.seconds = generated_is_fastest});
  EXPECT_THAT(settle(make(Racing::eager, false)), Not(testing::ContainsRegex("generated|baked")));
}

TEST_F(SimulatedRace, ANewCheckpointNeedsNoNewCode) {
  cuda_on_cpu::follow({generated_is_fastest});
  Evaluator evaluator = make(Racing::eager);
  EXPECT_THAT(settle(evaluator), HasSubstr("generated"));
  const Model other(model_.architecture(), perturbed(model_, 1));
  want_ = gpu().evaluate(other, inputs_);
  const std::size_t before = cuda_on_cpu::activity().libraries;
  evaluator.set_checkpoint(other.checkpoint());
  call(evaluator);
  EXPECT_THAT(choice_.kernel, HasSubstr("generated"));
  EXPECT_TRUE(choice_.settled);
  EXPECT_EQ(cuda_on_cpu::activity().libraries, before);
}

TEST_F(SimulatedRace, BakedCodeIsNeverUsedForAnotherCheckpoint) {
  cuda_on_cpu::follow({generated_is_fastest, [](std::string& ptx) {
                         if (ptx.find("ld.param.f32") != std::string::npos) ptx = "no PTX";
                       }});
  Evaluator evaluator = make(Racing::eager);
  EXPECT_THAT(settle(evaluator), HasSubstr("baked"));
  const Model other(model_.architecture(), perturbed(model_, 1));
  want_ = gpu().evaluate(other, inputs_);
  evaluator.set_checkpoint(other.checkpoint());
  EXPECT_THAT(settle(evaluator), HasSubstr("baked"));
}

TEST_F(SimulatedRace, SlowCodeIsNotAdopted) {
  cuda_on_cpu::follow(
      {[](const KernelRun& run) { return run.is_generated ? 9 * kUsual : kUsual; }});
  const std::size_t before = cuda_on_cpu::activity().libraries;
  EXPECT_THAT(settle(make(Racing::eager)), Not(testing::ContainsRegex("generated|baked")));
  EXPECT_EQ(cuda_on_cpu::activity().libraries - before, 2);
}

// Wrong only beside a NaN, only where rows are not aligned, only in the last block, and unreadable.
TEST_F(SimulatedRace, CodeThatIsWrongOrFailsToLoadLeavesTheOtherKernelsRunning) {
  model_ = irregular_net({.inputs = 4, .nodes = 5, .edges = 14, .outputs = 2});
  inputs_ = backend_.rows(3, 4);
  want_ = backend_.evaluate(model_, inputs_);
  for (const auto& [right, wrong] :
       {std::pair(R"(max\.NaN\.f32 (\S+) (\S+), (\S+);)",
                  "setp.lt.f32 %p0, $3, $2; selp.f32 $1 $2, $3, %p0;"),
        {R"(f32 %v1, \[%row\+4\])", "f32 %v1, [%row+0]"},
        {R"(setp\.ge\.u32 %test, %index, %a;)", "setp.eq.u32 %test, %index, 132; @%test ret; $&"},
        {"fma", "mystery"}}) {
    const std::regex pattern(right);
    cuda_on_cpu::follow({generated_is_fastest, [pattern, with = wrong](std::string& ptx) {
                           ptx = std::regex_replace(ptx, pattern, with);
                         }});
    calls_ = 0;
    EXPECT_THAT(settle(make(Racing::eager)), Not(testing::ContainsRegex("generated|baked")))
        << wrong;
    EXPECT_TRUE(refuses<DeviceError>([&] { Evaluator(model_, gpu(CudaKernel::baked).options); }));
  }
}

TEST_F(SimulatedRace, TheLeaderStepsInForARivalThatFails) {
  backend_.options.tuning.cuda_kernel = CudaKernel::shared_tile;
  const Evaluator evaluator = make(Racing::eager);
  while (calls_ < 3) call(evaluator);
  cuda_on_cpu::inject(cuda_on_cpu::Fault::launch);
  call(evaluator);
  EXPECT_TRUE(cuda_on_cpu::fault_happened());
  settle(evaluator);
}

}  // namespace
}  // namespace dagmill::conformance
