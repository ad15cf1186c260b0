// The operations that slide a window: convolution and pooling.

#include <limits>
#include <utility>

#include "dagmill/tensor_builder.hpp"
#include "host/layers/formula.hpp"
#include "host/layers/linear_map.hpp"
#include "host/layers/shapes.hpp"

namespace dagmill {

/// Says which element of an image each tap of a window reads, at each position of the result.
class TensorBuilder::Sliding {
 public:
  static constexpr std::int64_t kPadding = -1;
  static constexpr std::int64_t kOverhang = -2;  ///< Beyond the padding, under `ceil_mode`.

  Sliding(Shape image, const Window& window, bool is_transposed)
      : image_(std::move(image)),
        kernel_(for_each_axis(window.kernel, "kernel", 1)),
        stride_(for_each_axis(window.stride, "stride", 1)),
        dilation_(for_each_axis(window.dilation, "dilation", 1)),
        before_(for_each_axis(window.padding, "padding", is_transposed ? -kLargest : 0)),
        after_(window.end_padding.empty()
                   ? before_
                   : for_each_axis(window.end_padding, "padding", is_transposed ? -kLargest : 0)),
        is_transposed_(is_transposed) {
    for_each_axis(image_, "image's extent", 1);
    for (std::size_t axis = 0; axis < image_.size(); ++axis) {
      const std::int64_t stride = stride_[axis];
      const std::int64_t reach = (kernel_[axis] - 1) * dilation_[axis] + 1;
      const std::int64_t padding = before_[axis] + after_[axis];
      std::int64_t extent = (image_[axis] - 1) * stride + reach - padding;
      if (!is_transposed) {
        extent = (image_[axis] + padding - reach + stride + (window.ceil_mode ? stride - 1 : 0)) /
                 stride;
        // An overhanging window must not start in the end's padding.
        if (window.ceil_mode && (extent - 1) * stride >= image_[axis] + before_[axis]) --extent;
      }
      if (extent < 1) {
        refuse("a kernel of ", to_string(kernel_), " does not fit an image of ", to_string(image_));
      }
      positions_.push_back(extent);
    }
  }

  [[nodiscard]] const Shape& positions() const { return positions_; }
  [[nodiscard]] std::int64_t image_size() const { return volume(image_); }
  [[nodiscard]] std::int64_t tap_count() const { return volume(kernel_); }
  /// The share of the taps that meet an element: a transposed stride leaves gaps.
  [[nodiscard]] double density() const {
    return is_transposed_ ? 1 / static_cast<double>(volume(stride_)) : 1;
  }

  /// For each tap in C order, a flat index into the image, `kPadding` or `kOverhang`.
  [[nodiscard]] std::vector<std::int64_t> taps(const Shape& position) const {
    std::vector<std::int64_t> result;
    Shape tap(kernel_.size());
    do {
      std::int64_t flat = 0;
      for (std::size_t axis = 0; axis < image_.size(); ++axis) {
        const std::int64_t index = index_along(axis, position[axis], tap[axis]);
        flat = flat < 0 || index < 0 ? std::min(flat, index) : flat * image_[axis] + index;
      }
      result.push_back(flat);
    } while (advance(tap, kernel_));
    return result;
  }

 private:
  static constexpr std::int64_t kLargest = std::int64_t{1} << 30;

  Shape for_each_axis(Shape numbers, const char* what, std::int64_t least) const {
    if (numbers.size() == 1) numbers.resize(image_.size(), numbers[0]);
    if (numbers.size() != image_.size()) {
      refuse("the ", what, " ", to_string(numbers), " does not fit ", image_.size(), " axes");
    }
    for (const std::int64_t number : numbers) {
      if (number < least || number > kLargest) refuse("the ", what, " cannot be ", number);
    }
    return numbers;
  }

  [[nodiscard]] std::int64_t index_along(std::size_t axis, std::int64_t position,
                                         std::int64_t tap) const {
    std::int64_t index = position * stride_[axis] + tap * dilation_[axis] - before_[axis];
    if (is_transposed_) {
      index = position + before_[axis] - tap * dilation_[axis];
      if (index % stride_[axis] != 0) return kPadding;
      index /= stride_[axis];
    }
    if (index >= 0 && index < image_[axis]) return index;
    return index >= image_[axis] + after_[axis] ? kOverhang : kPadding;
  }

  Shape image_;
  Shape kernel_;
  Shape stride_;
  Shape dilation_;
  Shape before_;
  Shape after_;
  Shape positions_;
  bool is_transposed_;
};

namespace {

void check_convolution(const Tensor& x, const Tensor& weights, std::int64_t groups,
                       bool is_transposed) {
  if (x.rank() < 3 || weights.rank() != x.rank() || weights.size() == 0 || groups < 1 ||
      weights.extent(0) % groups != 0 ||
      x.extent(1) != (is_transposed ? weights.extent(0) : weights.extent(1) * groups)) {
    refuse("weights of shape ", to_string(weights.shape()), " in ", groups,
           " group(s) cannot convolve a tensor of shape ", to_string(x.shape()));
  }
}

}  // namespace

// `weights` is [outputs, channels / groups * taps].
Tensor TensorBuilder::slide(const Tensor& x, const Tensor& weights,
                            const std::optional<Tensor>& bias, const Sliding& sliding,
                            std::int64_t groups, const Function& function) {
  const std::int64_t outputs = weights.extent(0);
  const Tensor biases = bias.value_or(constant(0)).broadcast_to({outputs});
  // The channels of one position are made together, since they share their sources.
  const Shape shape = joined(joined({x.extent(0)}, sliding.positions()), {outputs});
  const double fan_in = LinearMap::fan_in(weights) * sliding.density();
  const double listed = static_cast<double>(volume(shape)) *
                        (weights.is_sparse() ? fan_in
                                             : static_cast<double>(weights.extent(1) * groups) /
                                                   static_cast<double>(outputs));
  const Dependence dependence = computed_from(x, weights, biases);
  if (!admit(shape, fan_in, listed)) return Tensor::placeholder(shape, dependence).move_axis(-1, 1);

  LinearMap map(builder_, weights, function);
  const std::vector<Ref> elements = x.refs();
  const std::vector<Ref> bias_refs = biases.refs();
  const std::int64_t group_channels = x.extent(1) / groups;
  const std::int64_t group_outputs = outputs / groups;
  const std::int64_t image_size = sliding.image_size();
  std::vector<Ref> results;
  std::vector<Ref> sources;
  for (std::int64_t image = 0; image < x.extent(0); ++image) {
    Shape position(sliding.positions().size());
    do {
      const std::vector<std::int64_t> taps = sliding.taps(position);
      const Ref* channel = elements.data() + image * x.extent(1) * image_size;
      for (std::int64_t first = 0; first < outputs; first += group_outputs) {
        sources.clear();
        for (std::int64_t i = 0; i < group_channels; ++i, channel += image_size) {
          for (const std::int64_t tap : taps) {
            sources.push_back(tap < 0 ? Ref::zero() : channel[tap]);
          }
        }
        map.apply(sources, first, std::span(bias_refs).subspan(first, group_outputs), results);
      }
    } while (advance(position, sliding.positions()));
  }
  return Tensor(shape, std::move(results), dependence).move_axis(-1, 1);
}

Tensor TensorBuilder::convolve(const Tensor& x, const Tensor& weights,
                               const std::optional<Tensor>& bias, Window window,
                               std::int64_t groups, const Function& function) {
  check_convolution(x, weights, groups, false);
  window.kernel = extents(weights.shape(), 2, weights.rank());
  const Sliding sliding(extents(x.shape(), 2, x.rank()), window, false);
  return slide(x, weights.reshape({weights.extent(0), -1}), bias, sliding, groups, function);
}

Tensor TensorBuilder::convolve_transposed(const Tensor& x, const Tensor& weights,
                                          const std::optional<Tensor>& bias, Window window,
                                          std::int64_t groups) {
  check_convolution(x, weights, groups, true);
  window.kernel = extents(weights.shape(), 2, weights.rank());
  const Sliding sliding(extents(x.shape(), 2, x.rank()), window, true);
  const Tensor by_output = weights.reshape({groups, -1, weights.extent(1), sliding.tap_count()})
                               .move_axis(2, 1)
                               .reshape({groups * weights.extent(1), -1});
  return slide(x, by_output, bias, sliding, groups, {});
}

Tensor TensorBuilder::pool(Pooling pooling, const Tensor& x, const Window& window) {
  const std::int64_t first_axis = x.rank() - std::ssize(window.kernel);
  if (first_axis < 0 || window.kernel.empty()) {
    refuse("a kernel of ", to_string(window.kernel), " cannot pool ", to_string(x.shape()));
  }
  const Sliding sliding(extents(x.shape(), first_axis, x.rank()), window, false);
  const Shape shape = joined(extents(x.shape(), 0, first_axis), sliding.positions());
  const auto fan_in = static_cast<double>(sliding.tap_count());
  if (!admit(shape, fan_in, fan_in * static_cast<double>(volume(shape)))) {
    return Tensor::placeholder(shape, computed_from(x));
  }

  const std::vector<Ref> elements = x.refs();
  std::vector<Ref> results(stored_volume(shape));
  if (results.empty()) return {shape, std::move(results)};
  const Builder::FunctionId plain =
      builder_.add_function(pooling == Pooling::max ? Reduce::max : Reduce::mean);
  const std::int64_t position_count = volume(sliding.positions());
  const std::int64_t image_size = sliding.image_size();
  std::vector<Ref> terms;
  Shape position(sliding.positions().size());
  for (std::int64_t i = 0; i < position_count; ++i, advance(position, sliding.positions())) {
    std::vector<std::int64_t> taps = sliding.taps(position);
    std::erase(taps, Sliding::kOverhang);
    const auto padded_count = static_cast<double>(taps.size());
    const bool is_padded = std::erase(taps, Sliding::kPadding) > 0;
    const Builder::FunctionId function = is_padded && pooling == Pooling::padded_mean
                                             ? builder_.add_function(formula("x / ", padded_count))
                                             : plain;
    if (taps.empty() && pooling != Pooling::padded_mean) refuse("a window holds only padding");
    for (std::int64_t image = 0; image * image_size < x.size(); ++image) {
      terms.clear();
      for (const std::int64_t tap : taps) terms.push_back(elements[image * image_size + tap]);
      results[image * position_count + i] = add_unweighted(function, terms);
    }
  }
  return {shape, std::move(results), computed_from(x)};
}

}  // namespace dagmill
