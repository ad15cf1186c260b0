#include "tests/conformance/mixed_networks.hpp"

#include <array>
#include <cmath>
#include <numeric>
#include <random>

#include "dagmill/tensor_builder.hpp"

namespace dagmill::conformance {
namespace {

// Each draw is a statement of its own, so that a seed means the same to every compiler.
class Mixer {
 public:
  explicit Mixer(std::uint64_t seed) : random_(seed) {}

  Model mixed() && {
    const std::array<Shape, 4> images = {{{1, 4, 18}, {1, 2, 6, 6}, {2, 2, 3, 6}, {1, 2, 3, 4, 3}}};
    const Tensor input = net_.add_input("x", images[below(images.size())]);
    Tensor x = input;
    for (std::int64_t layers = 1 + below(3); layers > 0; --layers) x = image_layer(x);
    x = x.move_axis(1, -1).reshape({-1, x.extent(1)});
    x = x.slice(0, 0, std::min<std::int64_t>(x.extent(0), 5 + below(16)));
    for (std::int64_t layers = below(4); layers > 0; --layers) x = token_layer(x, input);

    // Every value has a say in some output. The others are of each other kind.
    const Tensor pooled = net_.reduce(Reduce::mean, net_.map(Activation::sin, x), {0});
    const Tensor head = dense(pooled, 4).reshape({-1});
    std::vector<Ref> outputs = head.refs();
    outputs.push_back(any_of(input));
    outputs.push_back(net_.map(Activation::tanh, weights({1}, 1)).at(0));
    outputs.push_back(scalar_of(x));
    while (outputs.size() < kMixedOutputs) outputs.push_back(any_of(x));
    return std::move(*this).model({{kMixedOutputs}, std::move(outputs)});
  }

  Model wide_convolution(std::int64_t channels, std::int64_t outputs, double density) && {
    const Tensor x = net_.add_input("x", {1, channels, 3, 3});
    const Tensor w = weights({outputs, channels, 3, 3}, 9 * channels, density);
    const Tensor y =
        net_.convolve(x, w, weights({outputs}, 1), {.padding = {1}}, 1, Activation::tanh);
    return std::move(*this).model(net_.add(y, x.slice(1, 0, outputs)));
  }

  Model wide_attention(std::int64_t tokens, std::int64_t heads) && {
    const Tensor x = net_.add_input("x", {tokens, 2});
    return std::move(*this).model(attention(x, x, heads));
  }

 private:
  std::int64_t below(std::size_t count) { return static_cast<std::int64_t>(random_() % count); }
  Ref any_of(const Tensor& x) { return x.at(below(x.size())); }
  Activation activation() {
    using enum Activation;
    return std::array{identity, relu, tanh, sigmoid}[below(4)];
  }

  Model model(const Tensor& outputs) && {
    net_.add_output("y", outputs);
    return {std::move(net_).build(), Checkpoint(std::move(theta_))};
  }

  Tensor weights(const Shape& shape, std::int64_t terms, double density = 1) {
    const double scale = 1.5 / std::sqrt(std::max(1.0, density * static_cast<double>(terms)));
    for (std::size_t i = 0; i < element_count(shape); ++i) {
      const double weight = scale * (static_cast<double>(below(2000)) - 999.5) / 1000;
      theta_.push_back(static_cast<double>(below(1000)) < 1000 * density ? float(weight) : 0);
    }
    return net_.add_parameter("p" + std::to_string(theta_.size()), shape);
  }

  // Dense, pruned, sparse, or a function of θ.
  Tensor any_weights(const Shape& shape, std::int64_t terms) {
    const std::int64_t form = below(5);
    if (form == 0) return weights(shape, terms, 0.25);
    if (form == 1) return net_.map(Activation::sin, weights(shape, terms));
    if (form > 2) return weights(shape, terms);
    Shape positions = {0};
    for (std::size_t i = 1; i < element_count(shape); ++i) {
      if (below(3) == 0) positions.push_back(static_cast<std::int64_t>(i));
    }
    return Tensor::sparse(shape, positions, weights({std::ssize(positions)}, terms / 3));
  }

  Tensor dense(const Tensor& x, std::int64_t outputs, Activation function = Activation::identity) {
    const Tensor w = any_weights({x.extent(-1), outputs}, x.extent(-1));
    return net_.matmul(x, w, weights({outputs}, 4), function);
  }

  // `shape` broadcasts to that of `x`.
  Tensor scaled(const Tensor& x, const Shape& shape) {
    const Tensor scale = net_.map(Activation::cos, weights(shape, 1));
    return net_.multiply_add(x, scale, weights(shape, 4));
  }

  Ref scalar_of(const Tensor& x) {
    std::vector<Argument> arguments;
    for (std::int64_t count = 1 + below(4); count > 0; --count) {
      const Ref source = any_of(x);
      arguments.emplace_back(source, weights({1}, 2).at(0));
    }
    using enum Reduce;
    const Reduce reduce = std::array{sum, max, product, median}[below(4)];
    return net_.builder().add_node(arguments, Function(reduce, activation()));
  }

  // Scalar nodes take the place of some elements, and scale them all.
  Tensor with_scalars(const Tensor& x) {
    std::vector<Ref> refs = x.refs();
    for (int i = 0; i < 3; ++i) {
      const Ref scalar = scalar_of(x);
      refs[below(refs.size())] = scalar;
    }
    const Tensor mixed(x.shape(), std::move(refs));
    return net_.multiply_add(mixed, net_.map(Activation::cos, Tensor({}, scalar_of(x))), x);
  }

  // It fits the image, has at most 12 taps, and leaves no window without an element.
  Window window_for(const Tensor& x) {
    Window window{.stride = {}, .padding = {}, .dilation = {}};
    for (std::int64_t axis = 2; axis < x.rank(); ++axis) {
      const std::int64_t kernel =
          std::min(x.extent(axis), 1 + below(axis == 4 || axis + 3 == x.rank() ? 2 : 3));
      window.kernel.push_back(kernel);
      window.dilation.push_back(2 * kernel - 1 <= x.extent(axis) ? 1 + below(2) : 1);
      window.stride.push_back(x.extent(axis) > 3 ? 1 + below(2) : 1);
      window.padding.push_back(below(kernel / 2 + 1));
      window.end_padding.push_back(below(kernel / 2 + 1));
    }
    return window;
  }

  Tensor convolution(const Tensor& x, const Window& window, std::int64_t outputs) {
    const std::int64_t channels = x.extent(1);
    const std::int64_t most_groups = std::gcd(channels, outputs);
    const std::int64_t groups =
        std::array<std::int64_t, 4>{1, 1, std::gcd(most_groups, 2), most_groups}[below(4)];
    Shape shape = window.kernel;
    shape.insert(shape.begin(), {outputs, channels / groups});
    const Tensor w = any_weights(shape, static_cast<std::int64_t>(element_count(shape)) / outputs);
    const Tensor bias = weights({outputs}, 4);
    return net_.convolve(x, w, bias, window, groups, activation());
  }

  Tensor transposed_convolution(const Tensor& x) {
    const Window window = window_for(x);
    const std::int64_t groups = x.extent(1) % 2 == 0 ? 1 + below(2) : 1;
    Shape shape = window.kernel;
    shape.insert(shape.begin(), {x.extent(1), 2});
    const Tensor w = any_weights(shape, 2 * x.extent(1));
    return net_.convolve_transposed(x, w, weights({2 * groups}, 4), window, groups);
  }

  Tensor image_layer(const Tensor& x) {
    Shape by_channel(x.rank() - 1, 1);
    by_channel[0] = x.extent(1);
    Window same{.kernel = Shape(x.rank() - 2, 1), .padding = Shape(x.rank() - 2, 0)};
    same.kernel.back() = 3;
    same.padding.back() = 1;
    switch (below(x.size() > 150 ? 5 : 8)) {
      case 0:
      case 1: {
        const Window window = window_for(x);
        return convolution(x, window, 2 + below(9));
      }
      case 2: {
        const Window window = window_for(x);
        return net_.pool(static_cast<Pooling>(below(3)), x, window);
      }
      case 3:
        return net_.map(Activation::relu,
                        net_.add(scaled(convolution(x, same, x.extent(1)), by_channel), x));
      case 4:
        return with_scalars(x);
      case 5:
        return concatenate(std::array{convolution(x, same, 2), x}, 1);
      default:
        return transposed_convolution(x);
    }
  }

  // With no mask, a causal one, or one that the row's inputs decide.
  Tensor attention(const Tensor& x, const Tensor& input, std::int64_t heads) {
    const std::int64_t tokens = x.extent(0);
    const std::int64_t width = std::array{2, 3, 8}[below(3)];
    const auto project = [&] {
      return dense(x, heads * width).reshape({tokens, heads, width}).move_axis(0, 1);
    };
    const Tensor queries = project();
    Tensor scores = net_.matmul(queries, project().move_axis(1, 2));
    const std::int64_t mask = below(3);
    if (mask == 1) {
      std::vector<double> causal;
      for (std::int64_t i = 0; i < tokens * tokens; ++i) {
        causal.push_back(i % tokens > i / tokens ? -INFINITY : 0);
      }
      scores = net_.add(scores, net_.constant({tokens, tokens}, causal));
    } else if (mask == 2) {
      scores = net_.map(Function::of_arguments("where(less(a[1], 0), -10000, a[0])"),
                        std::array{scores, input.reshape({-1}).slice(0, 0, tokens)});
    }
    const Tensor shares = net_.softmax(scores);
    const Tensor mixed = net_.matmul(shares, project());
    return dense(mixed.move_axis(0, 1).reshape({tokens, -1}), x.extent(1));
  }

  Tensor token_layer(const Tensor& x, const Tensor& input) {
    switch (below(6)) {
      case 0:
        return scaled(net_.standardize(x, 1, 0.1), {x.extent(1)});
      case 1: {
        const std::int64_t hidden = 3 + below(15);
        return net_.add(x, dense(dense(x, hidden, activation()), x.extent(1)));
      }
      case 2:
        return below(2) == 0 ? with_scalars(x) : net_.add(x, weights(x.shape(), 4));
      default:
        return net_.add(x, attention(x, input, 1 + below(2)));
    }
  }

  std::mt19937_64 random_;
  TensorBuilder net_;
  std::vector<double> theta_;
};

}  // namespace

Model mixed_network(std::uint64_t seed) { return Mixer(seed).mixed(); }

Model wide_convolution(std::int64_t channels, std::int64_t outputs, double density) {
  return Mixer(0).wide_convolution(channels, outputs, density);
}

Model wide_attention(std::int64_t tokens, std::int64_t heads) {
  return Mixer(0).wide_attention(tokens, heads);
}

}  // namespace dagmill::conformance
