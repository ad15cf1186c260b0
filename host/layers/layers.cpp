#include "dagmill/layers.hpp"

#include <array>
#include <cmath>
#include <utility>

#include "host/graph/shapes.hpp"
#include "host/layers/formula.hpp"

namespace dagmill::layers {
namespace {

std::string member(const std::string& layer, const char* name) {
  return layer.empty() ? name : layer + "." + name;
}

void require_positive(const std::string& layer, const char* what, std::int64_t number) {
  if (number < 1) refuse("layer '", layer, "': ", what, " must be at least 1, not ", number);
}

std::optional<Tensor> add_bias(TensorBuilder& net, const std::string& name, bool is_wanted,
                               std::int64_t outputs) {
  if (!is_wanted) return std::nullopt;
  return net.add_parameter(member(name, "bias"), {outputs});
}

// Names the operations of a layer while it lasts.
class Naming {
 public:
  Naming(TensorBuilder& net, const std::string& name) : net_(net) { net.set_layer_name(name); }
  Naming(const Naming&) = delete;
  Naming& operator=(const Naming&) = delete;
  ~Naming() { net_.set_layer_name({}); }

 private:
  TensorBuilder& net_;
};

Shape weight_shape(const std::string& name, const Tensor& x, const Dense& options) {
  require_positive(name, "outputs", options.outputs);
  return {options.outputs, x.extent(-1)};
}

Tensor apply_dense(TensorBuilder& net, const std::string& name, const Tensor& x,
                   const Tensor& weights, const Dense& options) {
  const Naming naming(net, name);
  return net.matmul(x, weights.move_axis(0, 1), add_bias(net, name, options.bias, options.outputs),
                    options.activation);
}

Tensor pool(TensorBuilder& net, Pooling pooling, const Tensor& x, Window window) {
  if (x.rank() < 2) refuse("pooling needs [channels, ...], not ", to_string(x.shape()));
  if (window.kernel.size() == 1) window.kernel.resize(x.rank() - 1, window.kernel[0]);
  return net.pool(pooling, x, window);
}

// Takes and returns [heads, tokens, head width].
Tensor attend(TensorBuilder& net, const Tensor& queries, const Tensor& keys, const Tensor& values) {
  const Function scale = formula("x * ", 1 / std::sqrt(static_cast<double>(queries.extent(-1))));
  return net.matmul(net.softmax(net.matmul(queries, keys.move_axis(1, 2), {}, scale)), values);
}

}  // namespace

Tensor dense(TensorBuilder& net, const std::string& name, const Tensor& x, const Dense& options) {
  const Tensor weights = net.add_parameter(member(name, "weight"), weight_shape(name, x, options));
  return apply_dense(net, name, x, weights, options);
}

Tensor masked_dense(TensorBuilder& net, const std::string& name, const Tensor& x,
                    std::span<const std::uint8_t> mask, const Dense& options) {
  const Shape shape = weight_shape(name, x, options);
  if (std::ssize(mask) != volume(shape)) {
    refuse("layer '", name, "': a mask of ", mask.size(), " elements does not fit weights of ",
           to_string(shape));
  }
  const Tensor weights = net.add_parameter(member(name, "weight"), shape);
  Shape kept;
  for (std::int64_t i = 0; i < weights.size(); ++i) {
    if (mask[i] != 0) kept.push_back(i);
  }
  const Tensor masked = Tensor::sparse(shape, kept, weights.reshape({-1}).gather(0, kept));
  return apply_dense(net, name, x, masked, options);
}

Tensor sparse_dense(TensorBuilder& net, const std::string& name, const Tensor& x,
                    std::span<const Connection> connections, const Dense& options) {
  const Shape shape = weight_shape(name, x, options);
  volume(shape);
  const Tensor weights = net.add_parameter(member(name, "weight"), {std::ssize(connections)});
  Shape positions;
  for (const auto [output, input] : connections) {
    if (output < 0 || output >= shape[0] || input < 0 || input >= shape[1]) {
      refuse("layer '", name, "': the connection to output ", output, " from input ", input,
             " is outside ", to_string(shape));
    }
    positions.push_back(output * shape[1] + input);
  }
  return apply_dense(net, name, x, Tensor::sparse(shape, positions, weights), options);
}

Tensor conv(TensorBuilder& net, const std::string& name, const Tensor& x, const Conv& options) {
  require_positive(name, "channels", options.channels);
  require_positive(name, "groups", options.groups);
  if (x.rank() < 2) {
    refuse("layer '", name, "': a convolution needs [channels, ...], not ", to_string(x.shape()));
  }
  Shape kernel = options.window.kernel;
  if (kernel.size() == 1) kernel.resize(x.rank() - 1, kernel[0]);
  const Tensor weights = net.add_parameter(
      member(name, "weight"), joined({options.channels, x.extent(0) / options.groups}, kernel));
  const Naming naming(net, name);
  const Tensor result = net.convolve(x.reshape(joined({1}, x.shape())), weights,
                                     add_bias(net, name, options.bias, options.channels),
                                     options.window, options.groups, options.activation);
  return result.reshape(extents(result.shape(), 1, result.rank()));
}

Tensor max_pool(TensorBuilder& net, const Tensor& x, Window window) {
  return pool(net, Pooling::max, x, std::move(window));
}

Tensor average_pool(TensorBuilder& net, const Tensor& x, Window window) {
  return pool(net, Pooling::mean, x, std::move(window));
}

Tensor global_average_pool(TensorBuilder& net, const Tensor& x) {
  return net.reduce(Reduce::mean, x, counting(1, x.rank())).reshape({x.extent(0)});
}

Tensor residual(TensorBuilder& net, const Tensor& x, const Tensor& branch,
                const Function& activation) {
  if (x.shape() != branch.shape()) {
    refuse("a branch of shape ", to_string(branch.shape()), " cannot be added to ",
           to_string(x.shape()));
  }
  return net.map(activation, std::array{x, branch});
}

Tensor layer_norm(TensorBuilder& net, const std::string& name, const Tensor& x, double epsilon) {
  const Tensor scale = net.add_parameter(member(name, "weight"), {x.extent(-1)});
  const Tensor shift = net.add_parameter(member(name, "bias"), {x.extent(-1)});
  const Naming naming(net, name);
  return net.multiply_add(net.standardize(x, -1, epsilon), scale, shift);
}

Tensor softmax(TensorBuilder& net, const Tensor& x, std::int64_t axis) {
  return net.softmax(x, axis);
}

Tensor attention(TensorBuilder& net, const std::string& name, const Tensor& queries,
                 const Tensor& memory, const Attention& options) {
  require_positive(name, "heads", options.heads);
  if (queries.rank() != 2 || memory.rank() != 2 || queries.extent(1) != memory.extent(1) ||
      queries.extent(1) % options.heads != 0) {
    refuse("layer '", name, "': attention needs two [tokens, width] tensors whose width divides ",
           "into ", options.heads, " heads, not ", to_string(queries.shape()), " and ",
           to_string(memory.shape()));
  }
  const std::int64_t width = queries.extent(1);
  const Tensor weights = net.add_parameter(member(name, "in_proj_weight"), {3 * width, width});
  const Tensor biases = net.add_parameter(member(name, "in_proj_bias"), {3 * width});
  const auto project = [&](const Tensor& x, std::int64_t part) {
    return net
        .matmul(x, weights.slice(0, part * width, width).move_axis(0, 1),
                biases.slice(0, part * width, width))
        .reshape({x.extent(0), options.heads, -1})
        .move_axis(0, 1);
  };
  const Naming naming(net, name);
  const Tensor q = project(queries, 0);
  const Tensor k = project(memory, 1);
  const Tensor v = project(memory, 2);

  std::vector<Tensor> attended;
  if (!options.causal) attended.push_back(attend(net, q, k, v));
  for (std::int64_t token = 0; options.causal && token < queries.extent(0); ++token) {
    const std::int64_t seen = std::min(token + 1, memory.extent(0));
    attended.push_back(attend(net, q.slice(1, token, 1), k.slice(1, 0, seen), v.slice(1, 0, seen)));
  }
  const Tensor heads = concatenate(attended, 1).move_axis(1, 0).reshape(queries.shape());
  return dense(net, member(name, "out_proj"), heads, {.outputs = width});
}

Tensor encoder(TensorBuilder& net, const std::string& name, const Tensor& x,
               const Encoder& options) {
  const auto block = [&](const Tensor& input, const char* norm, const auto& branch) {
    if (options.norm_first) {
      return residual(net, input, branch(layer_norm(net, member(name, norm), input)));
    }
    return layer_norm(net, member(name, norm), residual(net, input, branch(input)));
  };
  const Tensor attended = block(x, "norm1", [&](const Tensor& input) {
    return attention(net, member(name, "self_attn"), input, input, options.attention);
  });
  return block(attended, "norm2", [&](const Tensor& input) {
    const Tensor hidden =
        dense(net, member(name, "linear1"), input, {options.hidden, options.activation});
    return dense(net, member(name, "linear2"), hidden, {.outputs = x.extent(-1)});
  });
}

Architecture mlp(const Shape& widths, const Function& hidden, const Function& output) {
  if (widths.size() < 2) refuse("a perceptron needs at least two widths: its inputs and outputs");
  TensorBuilder net;
  Tensor x = net.add_input("x", {widths[0]});
  for (std::size_t i = 1; i < widths.size(); ++i) {
    x = dense(net, std::to_string(i - 1), x, {widths[i], i + 1 < widths.size() ? hidden : output});
  }
  net.add_output("y", x);
  return std::move(net).build();
}

}  // namespace dagmill::layers
