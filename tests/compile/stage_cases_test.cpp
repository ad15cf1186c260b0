// Networks at the edges of what stages can do: absent edges, and sizes that a few numbers describe.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <limits>

#include "dagmill/errors.hpp"
#include "dagmill/evaluator.hpp"
#include "dagmill/reference.hpp"
#include "dagmill/tensor_builder.hpp"
#include "host/compile/plan.hpp"

namespace dagmill {
namespace {

Architecture with_output(TensorBuilder& net, const Tensor& y) {
  net.add_output("y", y);
  return std::move(net).build();
}

// Makes each input infinite in turn. Small whole numbers keep all else exact.
void expect_infinities_to_follow_edges(const Architecture& architecture) {
  const Model model(architecture, Checkpoint());
  Matrix<double> x(model.input_count(), model.input_count());
  for (std::size_t row = 0; row < x.rows(); ++row) {
    for (std::size_t i = 0; i < x.columns(); ++i)
      x(row, i) = static_cast<double>(1 + (row + i) % 5);
    x(row, row) = std::numeric_limits<double>::infinity();
  }
  Matrix<double> expected(x.rows(), model.output_count());
  Matrix<double> y = expected;
  evaluate_reference(model, x, expected);
  Evaluator(model, {.device = Device::cpu(),
                    .precision = Precision::float64,
                    .tuning = {.staging = Staging::staged}})
      .evaluate(x, y);
  for (std::size_t i = 0; i < y.values().size(); ++i) {
    ASSERT_EQ(y.values()[i], expected.values()[i]) << i;
  }
}

TEST(WeightsThatVary, PassNoInfinityThroughPadding) {
  for (const bool is_transposed : {false, true}) {
    TensorBuilder net;
    const Tensor x = net.add_input("x", {1, 2, 5, 4}).move_axis(2, 3);
    const Tensor w = net.add_input("w", {2, 2, 3, 3});
    const Window window{.kernel = {3, 3}, .padding = {1}};
    expect_infinities_to_follow_edges(
        with_output(net, is_transposed ? net.convolve_transposed(x, w, {}, window)
                                       : net.convolve(x, w, {}, window)));
  }
}

TEST(WeightsThatVary, PassNoInfinityThroughPaddingIfTheyAreSparse) {
  TensorBuilder net;
  const Tensor x = net.add_input("x", {1, 2, 6});
  const Tensor w = Tensor::sparse({2, 2, 3}, Shape{0, 4, 5, 6, 11}, net.add_input("w", {5}));
  expect_infinities_to_follow_edges(
      with_output(net, net.convolve(x, w, {}, {.kernel = {3}, .padding = {1}})));
}

TEST(WeightsThatVary, PassNoInfinityFromTheConstantZero) {
  for (const bool is_sparse : {false, true}) {
    TensorBuilder net;
    const Tensor x = net.add_input("x", {4, 3});
    const Tensor sources =
        is_sparse ? Tensor::sparse({5, 3}, Shape{0, 1, 2, 3, 5, 6, 7, 9, 10, 11, 12, 14}, x)
                  : concatenate(std::array{x, net.constant(0).broadcast_to({1, 3})}, 0);
    expect_infinities_to_follow_edges(
        with_output(net, net.matmul(sources, net.add_input("w", {3, 2}))));
  }
}

TEST(WeightsThatVary, RunInSlicesOfOneRowThatDoNotDivideAmongTheThreads) {
  TensorBuilder net;
  const Tensor x = net.add_input("x", {16, 2});
  const Architecture architecture = with_output(net, net.matmul(x, x.move_axis(0, 1)));
  ASSERT_EQ(partition(architecture, Staging::staged).value_or(Plan{.slice_rows = 0}).slice_rows, 1);
  Matrix<float> inputs(17, architecture.input_count());
  std::ranges::fill(inputs.values(), 3);
  Matrix<float> y(inputs.rows(), architecture.output_count());
  Evaluator(Model(architecture, Checkpoint()),
            {.device = Device::cpu(), .threads = 2, .tuning = {.staging = Staging::staged}})
      .evaluate(inputs, y);
  EXPECT_EQ(std::ranges::count(y.values(), 18), std::ssize(y.values()));
}

// Of the network that `make(net, x)` builds on one input. Only one element is an output.
template <typename Make>
Plan plan_of(Make make) {
  TensorBuilder net;
  const Tensor y = make(net, net.add_input("x", {1}));
  return partition(with_output(net, Tensor({}, y.at(0))), Staging::staged).value_or(Plan());
}

TEST(HugeNetworks, AreRefusedByTheirCounts) {
  constexpr std::int64_t kMany = 100'000;
  const auto refuses_pool = [](Pooling pooling, const Shape& image, const Window& window) {
    EXPECT_THROW(plan_of([&](TensorBuilder& net, const Tensor& x) {
                   return net.pool(pooling, x.broadcast_to(image), window);
                 }),
                 InputError);
  };
  refuses_pool(Pooling::padded_mean, {1, 1}, {.kernel = {1, 1}, .padding = {15'000}});
  refuses_pool(Pooling::max, {1}, {.kernel = {kMany}, .padding = {kMany - 1}});
  refuses_pool(Pooling::max, {2 * kMany}, {.kernel = {kMany}});
  refuses_pool(Pooling::max, {kMany, 1},
               {.kernel = {kMany}, .stride = {kMany}, .padding = {kMany / 2}});
}

TEST(HugeNetworks, AMeanOfManyTapsIsPlannedWithoutVisitingItsEdges) {
  const Plan plan = plan_of([](TensorBuilder& net, const Tensor& /*x*/) {
    return net.pool(Pooling::mean, net.add_input("z", {1'000'000}), {.kernel = {500'000}});
  });
  EXPECT_EQ(plan.paths.size(), 1);
}

TEST(HugeNetworks, TapsFarApartGetNoBorder) {
  const Plan plan = plan_of([](TensorBuilder& net, const Tensor& /*x*/) {
    return net.convolve(net.add_input("z", {1, 1, 32, 32}), net.add_parameter("w", {1, 1, 9, 9}),
                        {}, {.kernel = {9, 9}, .padding = {12'000}, .dilation = {3'000}});
  });
  EXPECT_EQ(plan.stages.size(), 1);
  EXPECT_LT(plan.frame_size, 100'000);
}

TEST(HugeNetworks, AParameterMayBeBroadcastPastTheLongestStride) {
  const Plan plan = plan_of([](TensorBuilder& net, const Tensor& x) {
    return net.matmul(x.broadcast_to({1, 1, 2, 40'000}),
                      net.add_parameter("w", {}).broadcast_to({40'000, 40'000}));
  });
  EXPECT_EQ(plan.stages.size(), 1);
}

TEST(HugeNetworks, WeightsFromScalarNodesAreNotListedForEachPosition) {
  const Plan plan = plan_of([](TensorBuilder& net, const Tensor& x) {
    const Tensor w = net.reduce_into(Reduce::max, x, Shape{0}, 4096).reshape({64, 64});
    return net.matmul(net.add_input("z", {50'000, 64}), w);
  });
  EXPECT_EQ(plan.stages.size(), 2);
}

TEST(Frame, HoldsThePortsOfTapsThatMeetOnlyPadding) {
  const Plan plan = plan_of([](TensorBuilder& net, const Tensor& /*x*/) {
    return net.pool(Pooling::max, net.add_input("z", {40, 1, 9}),
                    {.kernel = {3, 3}, .padding = {1}});
  });
  EXPECT_NO_THROW(validate(plan));
}

TEST(Frame, ReusesRoomAmongManyBuffersThatStay) {
  constexpr int kStages = 2000;
  TensorBuilder net;
  Tensor x = net.add_input("x", {1, 16});
  std::vector<Tensor> kept;
  for (int i = 0; i < kStages; ++i) {
    x = net.pool(Pooling::max, x, {.kernel = {3}, .padding = {1}});
    if (i % 4 == 0) kept.push_back(x);
  }
  const Plan plan =
      partition(with_output(net, concatenate(kept, 0)), Staging::staged).value_or(Plan());
  validate(plan);
  ASSERT_FALSE(plan.stages.empty());
  EXPECT_LT(plan.frame_size,
            (kept.size() + 5) * (plan.stages[0].output_stride + 2 * kFrameAlignment));
}

}  // namespace
}  // namespace dagmill
