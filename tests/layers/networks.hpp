#pragma once

#include <array>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "dagmill/model.hpp"
#include "dagmill/tensor_builder.hpp"

// Small networks that hold each kind of tensor node, with each form of operand.

namespace dagmill {

struct TensorNetwork {
  std::string name;
  Model model;
};

/// Every third element of a new parameter.
inline Tensor sparse_parameter(TensorBuilder& net, const std::string& name, const Shape& shape) {
  Shape positions;
  for (std::size_t i = 1; i < element_count(shape); i += 3) {
    positions.push_back(static_cast<std::int64_t>(i));
  }
  return Tensor::sparse(shape, positions, net.add_parameter(name, {std::ssize(positions)}));
}

/// `make(net, x)` of an input, with seeded weights.
template <typename Make>
Model tensor_model(const Shape& input, Make make) {
  TensorBuilder net;
  const Tensor x = net.add_input("x", input);
  net.add_output("y", make(net, x));
  const Architecture architecture = std::move(net).build();
  std::mt19937 random(7);  // NOLINT(*-msc*, *-random-generator-seed)
  std::vector<double> theta(architecture.parameter_count());
  for (double& weight : theta) weight = static_cast<double>(random() % 2001) / 1024 - 1;
  return {architecture, Checkpoint(std::move(theta))};
}

inline void add_sliding_networks(std::vector<TensorNetwork>& networks) {
  const std::vector<std::pair<Shape, Window>> slides = {
      {{9}, {.kernel = {3}}},
      {{11}, {.kernel = {3}, .stride = {2}, .padding = {2}, .dilation = {2}}},
      {{6, 7}, {.kernel = {3, 2}, .stride = {2, 1}, .padding = {1, 0}, .end_padding = {0, 1}}},
      {{6, 8}, {.kernel = {3, 3}, .stride = {2, 3}, .padding = {1}, .ceil_mode = true}},
      {{4, 3, 5}, {.kernel = {2, 1, 2}, .stride = {1, 2, 2}, .dilation = {2, 1, 1}}}};
  for (std::size_t i = 0; i < slides.size(); ++i) {
    const Window& window = slides[i].second;
    const auto joined = [](Shape front, const Shape& back) {
      for (const std::int64_t extent : back) front.push_back(extent);
      return front;
    };
    const auto add = [&](const std::string& name, auto make) {
      networks.push_back({name + " in window " + std::to_string(i),
                          tensor_model(joined({2, 4}, slides[i].first), make)});
    };
    for (const Pooling pooling : {Pooling::max, Pooling::mean, Pooling::padded_mean}) {
      add("pool",
          [&](TensorBuilder& net, const Tensor& x) { return net.pool(pooling, x, window); });
    }
    for (const std::int64_t groups : {1, 2, 4}) {
      for (const bool is_sparse : {false, true}) {
        const auto weights = [&](TensorBuilder& net, const Shape& channels) {
          const Shape shape = joined(channels, window.kernel);
          return is_sparse ? sparse_parameter(net, "w", shape) : net.add_parameter("w", shape);
        };
        add("convolution", [&](TensorBuilder& net, const Tensor& x) {
          const Tensor w = weights(net, {8, 4 / groups});
          return net.convolve(x, w, net.add_parameter("b", {8}), window, groups, Activation::tanh);
        });
        add("transposed convolution", [&](TensorBuilder& net, const Tensor& x) {
          return net.convolve_transposed(x, weights(net, {4, 3}), {}, window, groups);
        });
      }
    }
  }
}

inline std::vector<TensorNetwork> tensor_networks() {
  std::vector<TensorNetwork> networks;
  const auto add = [&](const std::string& name, auto make) {
    networks.push_back({name, tensor_model({2, 3, 4}, make)});
  };
  using Net = TensorBuilder&;
  add("map", [](Net net, const Tensor& x) {
    return net.map(Function::of_arguments("a[0] * sin(a[1]) - a[2]"),
                   std::array{x.slice(2, 3, 4, -1), net.add_parameter("w", {3, 1}),
                              net.constant({4}, std::array{0.0, 1.0, 2.5, -3.0})});
  });
  add("scale", [](Net net, const Tensor& x) {
    return net.multiply_add(x, net.add_parameter("w", {2, 1, 4}), net.constant(0.5));
  });
  for (const Reduce reduce : {Reduce::sum, Reduce::product, Reduce::max, Reduce::mean,
                              Reduce::median, Reduce::logsumexp}) {
    add("reduce", [&](Net net, const Tensor& x) { return net.reduce(reduce, x, {0, 2}); });
  }
  add("sum of nothing",
      [](Net net, const Tensor& x) { return net.reduce(Reduce::sum, x.slice(1, 0, 0), {1}); });
  add("softmax", [](Net net, const Tensor& x) { return net.softmax(x, 1); });
  add("log_softmax", [](Net net, const Tensor& x) { return net.log_softmax(x); });
  add("norm", [](Net net, const Tensor& x) { return net.standardize(x, 1, 1e-3); });
  add("product", [](Net net, const Tensor& x) {
    const Tensor w = net.add_parameter("w", {4, 5});
    return net.matmul(x, w, net.add_parameter("b", {5}), Activation::relu);
  });
  add("weights on the left",
      [](Net net, const Tensor& x) { return net.matmul(net.add_parameter("w", {5, 3}), x); });
  add("product of values",
      [](Net net, const Tensor& x) { return net.matmul(x, x.move_axis(1, 2)); });
  add("sparse product",
      [](Net net, const Tensor& x) { return net.matmul(x, sparse_parameter(net, "w", {4, 5})); });
  add("broadcast list", [](Net net, const Tensor& x) {
    const Tensor mixed =
        concatenate(std::array{x.slice(1, 0, 1), net.add_parameter("w", {2, 1, 4})}, 1);
    return net.softmax(mixed.broadcast_to({3, 2, 2, 4}), 2);
  });
  add("both kinds of node", [](Net net, const Tensor& x) {
    const Tensor first = net.map(Activation::sigmoid, x);
    const Ref middle = net.builder().add_node({first.at(0), first.at(5), x.at(1)}, Reduce::median);
    const Tensor last = net.multiply(x.slice(0, 0, 1), Tensor({}, middle));
    const Ref end = net.builder().add_node({last.at(2), middle});
    // It views values of all four.
    return net.softmax(Tensor::strided({15}, {-1}, end));
  });
  add_sliding_networks(networks);
  return networks;
}

}  // namespace dagmill
