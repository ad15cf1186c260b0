#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "dagmill/builder.hpp"
#include "dagmill/tensor.hpp"

namespace dagmill {

/// The size of a network, counted from its shapes. The counts are doubles so that none overflows.
struct NetworkSize {
  double nodes = 0;
  double edges = 0;
  double parameters = 0;
  double listed_refs = 0;  ///< Entries of the lists that it stores.

  /// Throws InputError, giving the edge count, if this is past a limit or the machine's memory.
  void check() const;
};

/// Builds an Architecture from operations on the tensors of one row.
///
///     TensorBuilder net;
///     const Tensor x = net.add_input("x", {4});
///     net.add_output("y", net.matmul(x, net.add_parameter("w", {4, 2})));
///     const Architecture architecture = std::move(net).build();
///
/// Operands broadcast by NumPy's rules. Each operation is kept as a TensorNode. It
/// throws InputError if the network would be too large or a shape does not fit.
class TensorBuilder {
 public:
  enum class Mode : std::uint8_t {
    build,
    count,  ///< Operations only add to `size()` and return placeholders, and none is too large.
  };

  explicit TensorBuilder(Mode mode = Mode::build) : mode_(mode) {}

  Tensor add_input(std::string name, const Shape& shape);
  Tensor add_parameter(std::string name, const Shape& shape, bool trainable = true,
                       std::vector<double> defaults = {});
  Tensor constant(double number);
  Tensor constant(Shape shape, std::span<const double> numbers);
  void add_output(std::string name, const Tensor& tensor);

  /// Names the operations that follow, for `inspect`, pictures and errors.
  void set_layer_name(std::string name) { name_ = std::move(name); }

  /// A node for each element, whose arguments are the operands' elements.
  Tensor map(const Function& function, std::span<const Tensor> operands);
  Tensor map(const Function& function, const Tensor& x) { return map(function, {&x, 1}); }
  Tensor add(const Tensor& x, const Tensor& y);
  Tensor subtract(const Tensor& x, const Tensor& y);
  Tensor multiply(const Tensor& x, const Tensor& y);
  /// `x * scale + shift`, in one node for each element.
  Tensor multiply_add(const Tensor& x, const Tensor& scale, const Tensor& shift);

  /// Applies `function` to the elements along `axes`, which stay with extent 1.
  Tensor reduce(const Function& function, const Tensor& x, const Shape& axes);
  /// A vector of `count` reductions: element `i` of `x`, in C order, is a term of `targets[i]`.
  Tensor reduce_into(Reduce reduce, const Tensor& x, std::span<const std::int64_t> targets,
                     std::int64_t count);
  Tensor softmax(const Tensor& x, std::int64_t axis = -1);
  Tensor log_softmax(const Tensor& x, std::int64_t axis = -1);
  /// `x / sqrt(mean(x²) + epsilon)`, the mean being over the axes from `first_axis` on.
  Tensor normalize_rms(const Tensor& x, std::int64_t first_axis, double epsilon);
  /// Gives those axes mean 0 and variance 1.
  Tensor standardize(const Tensor& x, std::int64_t first_axis, double epsilon);

  /// NumPy's `matmul`, plus `bias`. `function` is a sum with any activation.
  Tensor matmul(const Tensor& a, const Tensor& b, const std::optional<Tensor>& bias = {},
                const Function& function = {});
  /// `x` is [images, channels, ...], `weights` [outputs, channels / groups, ...] and `bias`
  /// [outputs]. The window's kernel is that of the weights. Padding makes no edges.
  Tensor convolve(const Tensor& x, const Tensor& weights, const std::optional<Tensor>& bias,
                  Window window, std::int64_t groups = 1, const Function& function = {});
  /// `weights` is [channels, outputs / groups, ...]. Padding is cut from the result; it may be
  /// negative.
  Tensor convolve_transposed(const Tensor& x, const Tensor& weights,
                             const std::optional<Tensor>& bias, Window window,
                             std::int64_t groups = 1);
  /// Pools as many of the last axes as the kernel has.
  Tensor pool(Pooling pooling, const Tensor& x, const Window& window);

  /// For nodes that no operation makes, and for the description.
  Builder& builder() { return builder_; }
  [[nodiscard]] const Builder& builder() const { return builder_; }
  [[nodiscard]] const NetworkSize& size() const { return size_; }
  Architecture build() && { return std::move(builder_).build(); }

 private:
  /// Counts a node and, unless counting is all, adds it. Returns its result.
  Tensor record(TensorNode node, const Function& function = {});
  Tensor map_vectors(TensorNode::Kind kind, const Tensor& x, std::int64_t axis);

  Builder builder_;
  NetworkSize size_;
  Mode mode_;
  std::string name_;
};

}  // namespace dagmill
