#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "dagmill/errors.hpp"
#include "dagmill/tensor_builder.hpp"

namespace dagmill {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

// Element i is input i.
Tensor numbered(const Shape& shape) { return {shape, Ref::input(0)}; }

std::vector<int> indices(const Tensor& tensor) {
  std::vector<int> result;
  for (const Ref ref : tensor.refs()) {
    result.push_back(ref == Ref::zero() ? -1 : static_cast<int>(ref.index()));
  }
  return result;
}

TEST(Tensor, ViewsMoveReferences) {
  const Tensor x = numbered({2, 3});
  EXPECT_THAT(indices(x.transpose({1, 0})), ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_THAT(indices(x.move_axis(0, -1).reshape({2, -1}).slice(0, 1, 1)), ElementsAre(4, 2, 5));
  EXPECT_THAT(indices(x.slice(-1, 2, 2, -2)), ElementsAre(2, 0, 5, 3));
  EXPECT_THAT(indices(x.gather(1, Shape{1, 1, 0})), ElementsAre(1, 1, 0, 4, 4, 3));
  EXPECT_THAT(indices(x.slice(1, 0, 1).broadcast_to({1, 2, 2})), ElementsAre(0, 0, 3, 3));
  EXPECT_THAT(indices(concatenate(std::array{x.slice(1, 2, 1), x}, 1)),
              ElementsAre(2, 0, 1, 2, 5, 3, 4, 5));
}

TEST(Tensor, JoiningLeavesEarlierResultsAsTheyWere) {
  const Tensor x = numbered({2, 40});
  const auto column = [&](std::int64_t index) { return x.slice(1, index, 1); };
  std::vector<Tensor> chain = {column(20)};
  std::vector<Tensor> forks;
  for (std::int64_t i = 1; i < 20; ++i) {
    const Tensor last = chain.back();
    chain.push_back(concatenate(std::array{column(20 - i), last, column(20 + i)}, 1));
    forks.push_back(concatenate(std::array{last, column(0)}, 1));
  }
  for (std::int64_t i = 0; i < 19; ++i) {
    EXPECT_EQ(indices(chain[i]), indices(x.slice(1, 20 - i, 2 * i + 1)));
    EXPECT_EQ(indices(forks[i].slice(1, 0, 2 * i + 1)), indices(chain[i]));
    EXPECT_EQ(indices(forks[i].slice(1, 2 * i + 1, 1)), indices(column(0)));
  }
  const std::vector<int> stacked = indices(concatenate(std::array{chain[9], chain[9]}, 0));
  EXPECT_EQ(stacked, indices(chain[9].gather(0, Shape{0, 1, 0, 1})));
}

TEST(Tensor, ColumnOfAHugeParameterIsARun) {
  const Tensor weights({30000, 30000}, Ref::parameter(0));
  EXPECT_EQ(weights.transpose({1, 0}).slice(0, 7, 1).as_run(),
            RefList::run(Ref::parameter(7), 30000, 30000));
  EXPECT_FALSE(weights.transpose({1, 0}).as_run());
}

TEST(Tensor, SparseStaysSparseWhenTransposedOrReshaped) {
  const Tensor sparse = Tensor::sparse({2, 3}, Shape{5, 1}, numbered({2}));
  EXPECT_THAT(indices(sparse), ElementsAre(-1, 1, -1, -1, -1, 0));
  const Tensor moved = sparse.transpose({1, 0}).reshape({6});
  EXPECT_THAT(indices(moved), ElementsAre(-1, -1, 1, -1, -1, 0));
  ASSERT_EQ(moved.entries().size(), 2);
  EXPECT_EQ(moved.entries()[0].position, 2);
  EXPECT_THAT(indices(sparse.slice(1, 1, 2)), ElementsAre(1, -1, -1, 0));
}

TEST(Tensor, RefusesWhatDoesNotFit) {
  const Tensor x = numbered({2, 3});
  EXPECT_THROW((void)x.reshape({4, -1}), InputError);
  EXPECT_THROW((void)x.transpose({0, 0}), InputError);
  EXPECT_THROW((void)x.slice(1, 1, 2, 2), InputError);
  EXPECT_THROW((void)x.gather(0, Shape{2}), InputError);
  EXPECT_THROW((void)x.broadcast_to({3}), InputError);
  EXPECT_THROW((void)x.extent(2), InputError);
  EXPECT_THROW(concatenate(std::array{x, numbered({3, 2})}, 0), InputError);
  EXPECT_THROW(Tensor::sparse({4}, Shape{1, 1}, numbered({2})), InputError);
}

TEST(Tensor, ReshapeStaysStridedWhereStridesCanSayIt) {
  const Tensor x = numbered({2, 3, 4});
  EXPECT_THAT(x.reshape({6, 4}).strides(), ElementsAre(4, 1));
  EXPECT_THAT(x.move_axis(2, 0).reshape({2, 2, 6}).strides(), ElementsAre(2, 1, 4));
  EXPECT_THAT(x.slice(2, 3, 2, -2).reshape({6, 2}).strides(), ElementsAre(4, -2));
  EXPECT_THAT(numbered({4}).broadcast_to({2, 3, 4}).reshape({6, 2, 2}).strides(),
              ElementsAre(0, 2, 1));
  EXPECT_TRUE(x.move_axis(2, 0).reshape({4, 6}).is_strided());
  EXPECT_FALSE(x.move_axis(2, 0).reshape({8, 3}).is_strided());
}

TEST(Tensor, ReshapeKeepsTheOrderOfAnyView) {
  const std::vector<Shape> shapes = {{24}, {2, 12}, {6, 4}, {4, 6}, {3, 1, 8}, {1, 2, 2, 3, 2, 1}};
  for (const Tensor& x :
       {numbered({2, 3, 1, 4}), numbered({2, 3, 1, 8}).slice(3, 7, 4, -2),
        numbered({2, 6, 1, 4}).slice(1, 1, 3), numbered({3, 1, 1}).broadcast_to({2, 3, 1, 4})}) {
    Shape order = {0, 1, 2, 3};
    do {
      const Tensor view = x.transpose(order);
      for (const Shape& shape : shapes) EXPECT_EQ(indices(view.reshape(shape)), indices(view));
    } while (std::ranges::next_permutation(order).found);
  }
}

void add_network(TensorBuilder& net, std::int64_t side) {
  const Tensor x = net.add_input("x", {1, 64, side, side});
  const Tensor y = net.convolve(x, net.add_parameter("w", {64, 64, 3, 3}), {}, {});
  net.add_output("y", net.softmax(net.pool(Pooling::max, y, {.kernel = {2, 2}}), 1));
}

TEST(TensorBuilder, CountingGivesTheEdgesThatBuildingMakes) {
  TensorBuilder counter(TensorBuilder::Mode::count);
  TensorBuilder net;
  add_network(counter, 6);
  add_network(net, 6);
  EXPECT_TRUE(counter.builder().data().tensor_nodes.empty());
  EXPECT_EQ(counter.size().edges, std::move(net).build().edge_count());
}

TEST(TensorBuilder, RefusesALayerThatIsTooLargeBeforeMakingIt) {
  TensorBuilder net;
  const Tensor x = net.add_input("x", {1, 512, 1002, 1002});
  const Tensor weights = net.add_parameter("w", {512, 512, 3, 3});
  EXPECT_THAT([&] { net.convolve(x, weights, {}, {}); },
              ThrowsMessage<InputError>(HasSubstr("has 2359296000000 edges")));
  EXPECT_TRUE(net.builder().data().tensor_nodes.empty());
}

}  // namespace
}  // namespace dagmill
