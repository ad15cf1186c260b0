// Each layer against its definition, written out as plain loops.

#include "dagmill/layers.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <map>
#include <numeric>

#include "dagmill/errors.hpp"
#include "dagmill/generate.hpp"
#include "dagmill/reference.hpp"

namespace dagmill {
namespace {

using Numbers = std::vector<double>;

Numbers random_numbers(std::size_t count, std::uint64_t seed) {
  const Matrix<double> row = random_rows<double>(1, count, seed);
  return {row.values().begin(), row.values().end()};
}

// A network with random weights, evaluated on one random row.
struct Trial {
  explicit Trial(const Architecture& built)
      : architecture(built), x(random_numbers(built.input_count(), 1)), y(built.output_count()) {
    const Numbers theta = random_numbers(built.parameter_count(), 2);
    auto next = theta.begin();
    for (const Parameter& parameter : built.parameters()) {
      const auto first = next;
      std::advance(next, element_count(parameter.shape));
      weights[parameter.name] = {first, next};
    }
    evaluate_reference(Model(built, Checkpoint(theta)),
                       MatrixView<const double>{x.data(), 1, x.size()},
                       MatrixView<double>{y.data(), 1, y.size()});
  }

  // `x W' + b` for each vector of `input`.
  Numbers linear(const Numbers& input, const std::string& prefix) {
    const Numbers& w = weights.at(prefix + "weight");
    const Numbers& b = weights.at(prefix + "bias");
    const std::size_t width = w.size() / b.size();
    Numbers result;
    for (std::size_t start = 0; start < input.size(); start += width) {
      for (std::size_t i = 0; i < b.size(); ++i) {
        result.push_back(
            std::inner_product(&input[start], &input[start] + width, &w[i * width], b[i]));
      }
    }
    return result;
  }

  Numbers layer_norm(Numbers input, const std::string& prefix) {
    const Numbers& scale = weights.at(prefix + "weight");
    const auto width = static_cast<double>(scale.size());
    for (std::span rest(input); !rest.empty(); rest = rest.subspan(scale.size())) {
      const std::span v = rest.first(scale.size());
      const double mean = std::accumulate(v.begin(), v.end(), 0.0) / width;
      const double variance =
          std::inner_product(v.begin(), v.end(), v.begin(), 0.0) / width - mean * mean;
      for (std::size_t i = 0; i < v.size(); ++i) {
        v[i] =
            (v[i] - mean) / std::sqrt(variance + 1e-5) * scale[i] + weights.at(prefix + "bias")[i];
      }
    }
    return input;
  }

  // For 3 tokens of width 4, in two heads.
  Numbers self_attention(const Numbers& input, const std::string& prefix, bool is_causal) {
    const Numbers qkv = linear(input, prefix + "in_proj_");
    Numbers heads(input.size());
    for (int i = 0; i < 12; ++i) {
      const int token = i / 4;
      const int head = i % 4 / 2 * 2;
      double total = 0;
      for (int other = 0; other < (is_causal ? token + 1 : 3); ++other) {
        const double* q = &qkv[token * 12 + head];
        const double* k = &qkv[other * 12 + 4 + head];
        const double share = std::exp((q[0] * k[0] + q[1] * k[1]) / std::sqrt(2));
        heads[i] += share * qkv[other * 12 + 8 + i % 4];
        total += share;
      }
      heads[i] /= total;
    }
    return linear(heads, prefix + "out_proj.");
  }

  Architecture architecture;
  std::map<std::string, Numbers> weights;
  Numbers x;
  Numbers y;
};

Trial try_layer(const Shape& shape,
                const std::function<Tensor(TensorBuilder&, const Tensor&)>& layer) {
  TensorBuilder net;
  net.add_output("y", layer(net, net.add_input("x", shape)));
  return Trial(std::move(net).build());
}

auto is_close_to(const Numbers& want) {
  return testing::Pointwise(testing::DoubleNear(1e-12), want);
}

Numbers relu(Numbers x) {
  for (double& number : x) number = std::max(number, 0.0);
  return x;
}

Numbers plus(Numbers x, const Numbers& y) {
  std::ranges::transform(x, y, x.begin(), std::plus());
  return x;
}

TEST(Layers, MlpIsDenseLayersThatStoreNoEdge) {
  Trial trial(layers::mlp({5, 7, 3}));
  EXPECT_THAT(trial.y, is_close_to(trial.linear(relu(trial.linear(trial.x, "0.")), "1.")));
  EXPECT_EQ(trial.architecture.node_count(), 10);
  EXPECT_TRUE(trial.architecture.data().pool.empty());
}

TEST(Layers, MaskedDenseHasOnlyTheKeptEdges) {
  const std::vector<std::uint8_t> mask = {1, 0, 1, 0, 0, 0, 1, 1, 0};
  Trial trial = try_layer({2, 3}, [&](TensorBuilder& net, const Tensor& x) {
    return layers::masked_dense(net, "m", x, mask, {.outputs = 3});
  });
  for (std::size_t i = 0; i < mask.size(); ++i) trial.weights["m.weight"][i] *= mask[i];
  EXPECT_THAT(trial.y, is_close_to(trial.linear(trial.x, "m.")));
  EXPECT_EQ(trial.architecture.edge_count(), 2 * 4);
}

TEST(Layers, SparseDenseHasAWeightForEachConnection) {
  const std::vector<layers::Connection> connections = {{1, 2}, {0, 1}, {1, 0}};
  Trial trial = try_layer({3}, [&](TensorBuilder& net, const Tensor& x) {
    return layers::sparse_dense(net, "s", x, connections, {.outputs = 2, .bias = false});
  });
  const Numbers& w = trial.weights["s.weight"];
  const Numbers& x = trial.x;
  EXPECT_THAT(trial.y, is_close_to({w[1] * x[1], w[0] * x[2] + w[2] * x[0]}));
}

TEST(Layers, ConvolutionWithEveryOption) {
  Trial trial = try_layer({4, 5, 6}, [](TensorBuilder& net, const Tensor& x) {
    const Window window{.kernel = {3, 2}, .stride = {2, 1}, .padding = {1}, .dilation = {1, 3}};
    return layers::conv(net, "c", x, {.channels = 6, .window = window, .groups = 2});
  });
  Numbers want;
  for (int i = 0; i < 6 * 3 * 5; ++i) {
    const int channel = i / 15;
    double sum = trial.weights["c.bias"][channel];
    for (int tap = 0; tap < 12; ++tap) {
      const int row = i / 5 % 3 * 2 + tap / 2 % 3 - 1;
      const int column = i % 5 + tap % 2 * 3 - 1;
      if (row < 0 || row >= 5 || column < 0 || column >= 6) continue;
      sum += trial.weights["c.weight"][channel * 12 + tap] *
             trial.x[(channel / 3 * 2 + tap / 6) * 30 + row * 6 + column];
    }
    want.push_back(sum);
  }
  EXPECT_THAT(trial.y, is_close_to(want));
}

TEST(Layers, ConvolutionSharesSourcesAcrossChannelsAndWeightsAcrossPositions) {
  const Trial trial = try_layer({2, 9}, [](TensorBuilder& net, const Tensor& x) {
    return layers::conv(net, "c", x, {.channels = 4, .window = {.kernel = {3}, .padding = {1}}});
  });
  const Architecture unrolled = unroll(trial.architecture);
  const std::span<const Node> nodes = unrolled.nodes();
  EXPECT_EQ(nodes[4].sources, nodes[7].sources);
  EXPECT_EQ(nodes[5].weights, nodes[9].weights);
  EXPECT_EQ(trial.architecture.edge_count(), 4 * 2 * (9 * 3 - 2));
}

TEST(Layers, PoolingIgnoresPadding) {
  const Trial trial = try_layer({1, 3}, [](TensorBuilder& net, const Tensor& x) {
    const Window window{.kernel = {2}, .stride = {2}, .padding = {1}};
    const std::vector parts = {layers::max_pool(net, x, window),
                               layers::average_pool(net, x, window),
                               layers::global_average_pool(net, x).reshape({1, 1})};
    return concatenate(parts, 1);
  });
  const Numbers& x = trial.x;
  EXPECT_THAT(trial.y, is_close_to({x[0], std::max(x[1], x[2]), x[0], (x[1] + x[2]) / 2,
                                    (x[0] + x[1] + x[2]) / 3}));
}

TEST(Layers, SoftmaxAlongTheFirstAxis) {
  const Trial trial = try_layer(
      {2, 2}, [](TensorBuilder& net, const Tensor& x) { return layers::softmax(net, x, 0); });
  Numbers want;
  for (int i = 0; i < 4; ++i) want.push_back(1 / (1 + std::exp(trial.x[i ^ 2] - trial.x[i])));
  EXPECT_THAT(trial.y, is_close_to(want));
}

TEST(Layers, Encoder) {
  Trial trial = try_layer({3, 4}, [](TensorBuilder& net, const Tensor& x) {
    return layers::encoder(net, "", x, {.attention = {.heads = 2}, .hidden = 5});
  });
  const Numbers attended = trial.self_attention(trial.x, "self_attn.", false);
  const Numbers h = trial.layer_norm(plus(trial.x, attended), "norm1.");
  const Numbers fed = trial.linear(relu(trial.linear(h, "linear1.")), "linear2.");
  EXPECT_THAT(trial.y, is_close_to(trial.layer_norm(plus(h, fed), "norm2.")));
}

TEST(Layers, CausalEncoderWithTheNormFirst) {
  Trial trial = try_layer({3, 4}, [](TensorBuilder& net, const Tensor& x) {
    return layers::encoder(
        net, "e", x, {.attention = {.heads = 2, .causal = true}, .hidden = 5, .norm_first = true});
  });
  const Numbers normal = trial.layer_norm(trial.x, "e.norm1.");
  const Numbers h = plus(trial.x, trial.self_attention(normal, "e.self_attn.", true));
  const Numbers hidden = relu(trial.linear(trial.layer_norm(h, "e.norm2."), "e.linear1."));
  EXPECT_THAT(trial.y, is_close_to(plus(h, trial.linear(hidden, "e.linear2."))));
}

TEST(Layers, RefuseOptionsThatDoNotFit) {
  TensorBuilder net;
  const Tensor x = net.add_input("x", {3, 4});
  EXPECT_THROW(layers::dense(net, "a", x, {}), InputError);
  EXPECT_THROW(layers::dense(net, "b", x, {2, Reduce::max}), InputError);
  EXPECT_THROW(layers::masked_dense(net, "c", x, {}, {2}), InputError);
  EXPECT_THROW(layers::conv(net, "d", x, {.channels = 2, .window = {{5}}}), InputError);
  EXPECT_THROW(layers::conv(net, "e", x, {.channels = 2, .window = {{1}}, .groups = 2}),
               InputError);
  EXPECT_THROW(layers::attention(net, "f", x, x, {.heads = 3}), InputError);
  EXPECT_THROW(layers::residual(net, x, x.reshape({4, 3})), InputError);
  EXPECT_THROW(layers::mlp({4}), InputError);
}

}  // namespace
}  // namespace dagmill
