#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "dagmill/tensor_builder.hpp"

/// The usual layers, on the tensors of one row: there is no batch axis. A layer called `name` adds
/// parameters with PyTorch's names and shapes, such as `name.weight`, so a saved `state_dict` is a
/// checkpoint for it. Each throws InputError if a shape or an option does not fit.
///
///     TensorBuilder net;
///     Tensor x = net.add_input("image", {1, 28, 28});
///     x = layers::conv(net, "c1", x, {.channels = 6, .window = {{5}}, .activation = relu});
///     x = layers::max_pool(net, x, {.kernel = {2, 2}, .stride = {2}});
///     net.add_output("y", layers::dense(net, "f1", x.reshape({-1}), {.outputs = 10}));
namespace dagmill::layers {

struct Dense {
  std::int64_t outputs = 0;
  Function activation = {};  ///< An Activation, or `{Reduce::sum, "an expression in x"}`.
  bool bias = true;
};

/// Maps the last axis. Adds `name.weight` [outputs, inputs] and `name.bias` [outputs].
Tensor dense(TensorBuilder& net, const std::string& name, const Tensor& x, const Dense& options);

/// Like `dense`, but with an edge only where `mask` [outputs, inputs] is not 0.
Tensor masked_dense(TensorBuilder& net, const std::string& name, const Tensor& x,
                    std::span<const std::uint8_t> mask, const Dense& options);

struct Connection {
  std::int64_t output;
  std::int64_t input;
};

/// Like `dense`, but with only these edges, each given once. `name.weight` is a vector of their
/// weights, in the same order.
Tensor sparse_dense(TensorBuilder& net, const std::string& name, const Tensor& x,
                    std::span<const Connection> connections, const Dense& options);

struct Conv {
  std::int64_t channels = 0;  ///< Of the result.
  Window window;
  std::int64_t groups = 1;
  Function activation = {};
  bool bias = true;
};

/// Convolves [channels, length], [channels, height, width], or more axes. Adds `name.weight`
/// [channels, input channels / groups, kernel...], which all positions share, and `name.bias`.
Tensor conv(TensorBuilder& net, const std::string& name, const Tensor& x, const Conv& options);

/// These pool every axis after the first, which is the channels. Padding is not counted.
Tensor max_pool(TensorBuilder& net, const Tensor& x, Window window);
Tensor average_pool(TensorBuilder& net, const Tensor& x, Window window);
/// Returns [channels].
Tensor global_average_pool(TensorBuilder& net, const Tensor& x);

/// `activation(x + branch)`, for tensors of one shape.
Tensor residual(TensorBuilder& net, const Tensor& x, const Tensor& branch,
                const Function& activation = {});

/// Normalizes the last axis. Adds `name.weight` and `name.bias`.
Tensor layer_norm(TensorBuilder& net, const std::string& name, const Tensor& x,
                  double epsilon = 1e-5);

Tensor softmax(TensorBuilder& net, const Tensor& x, std::int64_t axis = -1);

struct Attention {
  std::int64_t heads = 1;
  bool causal = false;  ///< Whether a token has no edge from later ones.
};

/// Multi-head attention from `queries` [tokens, width] to `memory` [other tokens, width]; pass one
/// tensor twice for self-attention. Adds `name.in_proj_weight` [3 width, width],
/// `name.in_proj_bias`, `name.out_proj.weight` and `name.out_proj.bias`.
Tensor attention(TensorBuilder& net, const std::string& name, const Tensor& queries,
                 const Tensor& memory, const Attention& options);

struct Encoder {
  Attention attention;
  std::int64_t hidden = 0;  ///< The width of the feed-forward block.
  Function activation = Activation::relu;
  bool norm_first = false;
};

/// A transformer encoder layer on [tokens, width]. Adds `name.self_attn`, `name.linear1`,
/// `name.linear2`, `name.norm1` and `name.norm2`.
Tensor encoder(TensorBuilder& net, const std::string& name, const Tensor& x,
               const Encoder& options);

/// A whole perceptron. `widths` runs from the inputs to the outputs; its dense layers are called
/// `0`, `1`, ...
Architecture mlp(const Shape& widths, const Function& hidden = Activation::relu,
                 const Function& output = {});

}  // namespace dagmill::layers
