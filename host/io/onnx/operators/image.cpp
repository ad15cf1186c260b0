// Operators on [images, channels, ...]: convolution, pooling and resizing.

#include <cmath>
#include <map>
#include <utility>

#include "host/io/onnx/call.hpp"
#include "host/io/onnx/operators.hpp"
#include "host/layers/shapes.hpp"

namespace dagmill::onnx {
namespace {

// An attribute with one number for each of `axes`, small enough to multiply by another.
Shape for_axes(const Call& call, std::string_view name, const Shape& fallback) {
  constexpr std::int64_t kLargest = std::int64_t{1} << 15;
  const Shape numbers = call.integers(name, fallback);
  if (numbers.size() != fallback.size() ||
      std::ranges::any_of(numbers, [](std::int64_t n) { return n < 0 || n > kLargest; })) {
    refuse("'", name, "' must be ", fallback.size(), " numbers from 0 to ", kLargest, ", not ",
           to_string(numbers));
  }
  return numbers;
}

Shape image_extents(const Tensor& x) {
  if (x.rank() < 3) refuse("it needs [images, channels, ...], not ", to_string(x.shape()));
  return extents(x.shape(), 2, x.rank());
}

Window read_window(const Call& call, const Shape& image, const Shape& kernel) {
  const std::int64_t rank = std::ssize(image);
  if (kernel.size() != image.size()) refuse("its kernel does not have ", rank, " axes");
  const Shape pads = for_axes(call, "pads", Shape(2 * rank, 0));
  return {.kernel = kernel,
          .stride = for_axes(call, "strides", Shape(rank, 1)),
          .padding = extents(pads, 0, rank),
          .dilation = for_axes(call, "dilations", Shape(rank, 1)),
          .end_padding = extents(pads, rank, 2 * rank),
          .ceil_mode = call.flag("ceil_mode")};
}

std::int64_t reach(const Window& window, std::size_t axis) {
  return (window.kernel[axis] - 1) * window.dilation[axis] + 1;
}

// An odd element of padding goes to the end under SAME_UPPER, and otherwise to the start.
void share_padding(const Call& call, Window& window, std::size_t axis, std::int64_t total) {
  const std::int64_t half = total >> 1;
  window.padding[axis] = call.text("auto_pad", "") == "SAME_UPPER" ? half : total - half;
  window.end_padding[axis] = total - window.padding[axis];
}

bool is_same(const Call& call) { return call.text("auto_pad", "").starts_with("SAME"); }

Window forward_window(const Call& call, const Tensor& x, const Shape& kernel) {
  const Shape image = image_extents(x);
  Window window = read_window(call, image, kernel);
  for (std::size_t axis = 0; is_same(call) && axis < image.size(); ++axis) {
    const std::int64_t stride = std::max<std::int64_t>(window.stride[axis], 1);
    const std::int64_t covered = (image[axis] - 1) / stride * stride + reach(window, axis);
    share_padding(call, window, axis, std::max<std::int64_t>(covered - image[axis], 0));
  }
  return window;
}

void convolve(Call& call) {
  const Tensor x = call.input(0);
  const Tensor weights = call.input(1);
  call.set(call.net().convolve(x, weights, call.optional_input(2),
                               forward_window(call, x, image_extents(weights)),
                               call.integer("group", 1)));
}

void convolve_transposed(Call& call) {
  const Tensor x = call.input(0);
  const Tensor weights = call.input(1);
  const Shape image = image_extents(x);
  Window window = read_window(call, image, image_extents(weights));
  const Shape extra = for_axes(call, "output_padding", Shape(image.size(), 0));
  const Shape wanted = call.integers("output_shape", {});
  if (!wanted.empty() && wanted.size() < image.size()) refuse("'output_shape' has too few axes");
  for (std::size_t axis = 0; axis < image.size(); ++axis) {
    const std::int64_t stride = window.stride[axis];
    const std::int64_t full = (image[axis] - 1) * stride + reach(window, axis) + extra[axis];
    if (!wanted.empty() || is_same(call)) {
      const std::int64_t surplus =
          full -
          (wanted.empty() ? image[axis] * stride : wanted[wanted.size() - image.size() + axis]);
      // A result that is to be longer than the kernel reaches grows at its end.
      share_padding(call, window, axis, std::max<std::int64_t>(surplus, 0));
      window.end_padding[axis] += std::min<std::int64_t>(surplus, 0);
    }
    window.end_padding[axis] -= extra[axis];
  }
  call.set(call.net().convolve_transposed(x, weights, call.optional_input(2), window,
                                          call.integer("group", 1)));
}

void pool(Call& call, Pooling pooling) {
  const Tensor x = call.input(0);
  const Shape kernel = for_axes(call, "kernel_shape", Shape(image_extents(x).size(), 0));
  call.set(call.net().pool(pooling, x, forward_window(call, x, kernel)));
}

template <Reduce kReduce>
void pool_globally(Call& call) {
  const Tensor x = call.input(0);
  call.set(call.net().reduce(kReduce, x, counting(2, x.rank())));
}

// Where element `index` of a resized axis lies along the old one.
double source_coordinate(std::string_view mode, double index, double scale, double extent,
                         double new_extent) {
  const double centred = (index + 0.5) / scale - 0.5;
  if (mode == "half_pixel") return centred;
  if (mode == "asymmetric") return index / scale;
  if (mode == "pytorch_half_pixel") return new_extent > 1 ? centred : 0;
  if (mode == "align_corners") return new_extent > 1 ? index * (extent - 1) / (new_extent - 1) : 0;
  if (mode == "tf_half_pixel_for_nn") return (index + 0.5) / scale;
  if (mode != "half_pixel_symmetric") refuse("the coordinates '", mode, "' are not supported");
  return centred + extent / 2 * (1 - new_extent / (scale * extent));
}

double nearest(std::string_view mode, double coordinate) {
  if (mode == "floor") return std::floor(coordinate);
  if (mode == "ceil") return std::ceil(coordinate);
  return mode == "round_prefer_ceil" ? std::floor(coordinate + 0.5) : std::ceil(coordinate - 0.5);
}

// The weight of an element at this distance, for linear or for Keys' cubic interpolation.
double interpolation_weight(const Call& call, double distance) {
  if (call.text("mode", "") != "cubic") return std::max(1 - distance, 0.0);
  const double a = call.real("cubic_coeff_a", -0.75F);
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return (((distance - 5) * distance + 8) * distance - 4) * a;
}

Tensor resize_axis(Call& call, const Tensor& x, std::int64_t axis, double scale,
                   std::int64_t new_extent) {
  const std::int64_t extent = x.extent(axis);
  if (scale == 1 && new_extent == extent) return x;
  if (!(scale > 0) || extent == 0 || new_extent < 0) refuse("a scale or size is not positive");
  constexpr std::int64_t kWorkForEachPlace = 64;
  call.translator().charge(kWorkForEachPlace * volume(Shape{new_extent}));
  const bool is_early = call.opset() < 11;
  const auto transformation =
      call.text("coordinate_transformation_mode", is_early ? "asymmetric" : "half_pixel");
  const auto coordinate = [&](std::int64_t index) {
    return source_coordinate(transformation, static_cast<double>(index), scale,
                             static_cast<double>(extent), static_cast<double>(new_extent));
  };
  const auto inside = [&](double place) {
    return std::clamp<std::int64_t>(to_integer(place), 0, extent - 1);
  };

  Shape positions;
  if (call.text("mode", "nearest") == "nearest") {
    const auto mode = call.text("nearest_mode", !is_early ? "" : scale < 1 ? "ceil" : "floor");
    for (std::int64_t i = 0; i < new_extent; ++i) {
      positions.push_back(inside(nearest(mode, coordinate(i))));
    }
    return x.gather(axis, positions);
  }

  const Shape matrix = {new_extent, extent};
  volume(matrix);
  std::vector<double> weights;
  for (std::int64_t i = 0; i < new_extent; ++i) {
    std::map<std::int64_t, double> row;
    double total = 0;
    for (const double offset : {-1, 0, 1, 2}) {
      const double place = std::floor(coordinate(i)) + offset;
      const double weight = interpolation_weight(call, std::abs(place - coordinate(i)));
      const bool is_outside = static_cast<double>(inside(place)) != place;
      if (weight == 0 || (is_outside && call.flag("exclude_outside"))) continue;
      row[inside(place)] += weight;
      total += weight;
    }
    for (const auto& [index, weight] : row) {
      positions.push_back(i * extent + index);
      weights.push_back(weight / total);
    }
  }
  const Tensor values = call.net().constant({std::ssize(weights)}, weights);
  return call.net()
      .matmul(x.move_axis(axis, -1), Tensor::sparse(matrix, positions, values).move_axis(0, 1))
      .move_axis(-1, axis);
}

void resize(Call& call) {
  if (call.flag("antialias") || call.text("keep_aspect_ratio_policy", "stretch") != "stretch") {
    refuse("antialiasing and keeping the aspect ratio are not supported");
  }
  Tensor x = call.input(0);
  const Shape axes = call.integers("axes", counting(0, x.rank()));
  const std::size_t scales_input = call.opset() < 11 ? 1 : 2;
  const std::vector<double> scales =
      call.has(scales_input) ? call.numbers(scales_input) : call.reals("scales");
  const Shape sizes = call.has(3) ? call.integers(3) : Shape{};
  if ((sizes.empty() ? scales.size() : sizes.size()) != axes.size()) {
    refuse("it needs a scale or a size for each axis");
  }
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const auto extent = static_cast<double>(x.extent(axes[i]));
    x = sizes.empty()
            ? resize_axis(call, x, axes[i], scales[i],
                          to_integer(static_cast<float>(extent * scales[i])))
            : resize_axis(call, x, axes[i], static_cast<double>(sizes[i]) / extent, sizes[i]);
  }
  call.set(x);
}

constexpr Operator kOperators[] = {
    {"Conv", convolve},
    {"ConvTranspose", convolve_transposed},
    {"MaxPool", [](Call& call) { pool(call, Pooling::max); }},
    {"AveragePool",
     [](Call& call) {
       pool(call, call.flag("count_include_pad") ? Pooling::padded_mean : Pooling::mean);
     }},
    {"GlobalMaxPool", pool_globally<Reduce::max>},
    {"GlobalAveragePool", pool_globally<Reduce::mean>},
    {"Resize", resize},
    {"Upsample", resize},
};

}  // namespace

std::span<const Operator> image_operators() { return kOperators; }

}  // namespace dagmill::onnx
