// Sizes far above the usual, on the CPU and on a GPU if there is one. A pass that recursed or took
// quadratic time would not finish.

#include <gtest/gtest.h>
#include <malloc.h>
#include <sys/mman.h>

#include "dagmill/builder.hpp"
#include "dagmill/generate.hpp"
#include "dagmill/population.hpp"
#include "tests/support/compare.hpp"

namespace dagmill {
namespace {

constexpr std::uint32_t kMillion = 1'000'000;

std::vector<Device> devices() {
  if (cuda_devices().empty()) return {Device::cpu()};
  return {Device::cpu(), Device::cuda()};
}

void expect_reference(Builder builder) {
  const Model model(std::move(builder).build());
  const Matrix inputs = random_rows<double>(2, model.input_count());
  const Matrix want = reference_outputs(model, inputs);
  for (const Device& device : devices()) {
    Matrix<double> got(want.rows(), want.columns());
    Evaluator(model, {device, Precision::float64}).evaluate(inputs, got);
    EXPECT_TRUE(is_close(got, want, 1e-11)) << to_string(device);
  }
}

TEST(Scale, AChainAMillionNodesDeep) {
  Builder builder;
  const auto sine = builder.add_function(Activation::sin);
  Ref link = builder.add_inputs(1);
  for (std::uint32_t i = 0; i < kMillion; ++i) {
    link = builder.add_node(sine, RefList::run(link, 1), RefList::run(Ref::one(), 1));
  }
  builder.add_output(link);
  expect_reference(std::move(builder));
}

TEST(Scale, ASumOfAMillionArguments) {
  Builder builder;
  builder.add_output(builder.add_node(builder.add_function({}),
                                      RefList::run(builder.add_inputs(kMillion), kMillion),
                                      RefList::run(builder.constant(0.001), kMillion, 0)));
  expect_reference(std::move(builder));
}

TEST(Scale, AMillionOutputs) {
  Builder builder;
  const RefList sources = RefList::run(builder.add_inputs(2), 2);
  const auto relu = builder.add_function(Activation::relu);
  for (std::uint32_t i = 0; i < kMillion; ++i) {
    builder.add_output(builder.add_node(relu, sources, RefList::run(Ref::one(), 2, 0),
                                        builder.constant(i * 1e-6)));
  }
  expect_reference(std::move(builder));
}

// Rows that lie far apart reach such offsets while touching only a few pages.
TEST(Scale, OffsetsPastFourBillionValues) {
  constexpr std::size_t kRows = 200;
  constexpr std::size_t kStride = (std::size_t{1} << 25) + 3;
  constexpr std::size_t kBytes = kRows * kStride * sizeof(float);
  void* const mapping =
      mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) GTEST_SKIP() << "this system does not overcommit address space";
  madvise(mapping, kBytes, MADV_NOHUGEPAGE);

  const Model model = generate("tiny");
  const MatrixView<float> inputs{static_cast<float*>(mapping), kRows, 8, kStride};
  const MatrixView<float> outputs{inputs.data + 8, kRows, 4, kStride};
  const Matrix rows = random_rows<double>(kRows, 8);
  for (const Device& device : devices()) {
    for (std::size_t row = 0; row < kRows; ++row) {
      std::ranges::copy(rows.view().row(row), inputs.row(row).begin());
      std::ranges::fill(outputs.row(row), -777);
    }
    Evaluator(model, {device}).evaluate(inputs, outputs);
    EXPECT_TRUE(is_close(Matrix<double>(outputs), reference_outputs(model, rows), 1e-4));
  }
  munmap(mapping, kBytes);
}

#ifdef __GLIBC__
// Losing the allocator's smallest block, 32 bytes, in each step would be twice the allowance.
template <typename Step>
void expect_flat_memory(std::size_t steps, Step step) {
  const auto heap_after = [&](std::size_t count) {
    while (count-- > 0) step(count % 50);
    return mallinfo2().uordblks + mallinfo2().hblkhd;
  };
  const std::size_t warm = heap_after(steps / 4);
  EXPECT_LT(heap_after(steps), warm + 16 * steps);
}

TEST(Scale, MemoryIsFlatOverManyCalls) {
  const Evaluator evaluator(generate("tiny"), {Device::cpu()});
  const Matrix inputs = random_rows<float>(50, 8);
  Matrix<float> outputs(50, 4);
  expect_flat_memory(100'000, [&](std::size_t rows) {
    evaluator.evaluate(inputs.view().slice(0, rows), outputs.view().slice(0, rows));
  });
}

// On one thread, since the allocator's caches for other threads fill at their own pace.
TEST(Scale, MemoryIsFlatOverManyGenerations) {
  const Matrix inputs = random_rows<float>(5, 8);
  Matrix<float> outputs(2 * 5, 4);
  expect_flat_memory(1000, [&](std::size_t seed) {
    const Population population({generate("tiny", seed), generate("tiny", seed + 1)},
                                {.device = Device::cpu(), .threads = 1});
    population.evaluate(StackView<const float>::shared(inputs, 2), {outputs.view().slice(0, 5), 2});
  });
}
#endif

}  // namespace
}  // namespace dagmill
