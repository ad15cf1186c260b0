// Operators on [images, channels, ...]: convolution and pooling.

#include <utility>

#include "host/graph/shapes.hpp"
#include "host/io/onnx/operators.hpp"
#include "host/io/onnx/row_step.hpp"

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

Shape image_extents(const Shape& shape) {
  if (shape.size() < 3) refuse("it needs [images, channels, ...], not ", to_string(shape));
  return extents(shape, 2, std::ssize(shape));
}

std::string_view auto_pad(const Call& call) {
  // Some exporters write an empty text for the default.
  if (call.text("auto_pad", "").empty()) return "NOTSET";
  return call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

// A convolution's kernel is that of its weights, and a pool has none of those.
Window read_window(const Call& call, const Shape& image) {
  const std::int64_t rank = std::ssize(image);
  const bool is_pool = call.operation().type.ends_with("Pool");
  const Shape implied = is_pool ? Shape(rank, 0) : image_extents(call.value(1).shape());
  if (implied.size() != image.size()) refuse("its kernel does not have ", rank, " axes");
  const Shape kernel =
      is_pool ? for_axes(call, "kernel_shape", implied) : call.integers("kernel_shape", implied);
  if (!is_pool && kernel != implied) {
    refuse("'kernel_shape' is ", to_string(kernel), ", but its weights have ", to_string(implied));
  }
  const Shape pads = for_axes(call, "pads", Shape(2 * rank, 0));
  if (auto_pad(call) == "VALID" && pads != Shape(2 * rank, 0)) {
    refuse("it has 'pads', which auto_pad=VALID forbids");
  }
  return {.kernel = kernel,
          .stride = for_axes(call, "strides", Shape(rank, 1)),
          .padding = extents(pads, 0, rank),
          .dilation = for_axes(call, "dilations", Shape(rank, 1)),
          .end_padding = extents(pads, rank, 2 * rank),
          .ceil_mode = is_pool && call.flag("ceil_mode")};
}

std::int64_t reach(const Window& window, std::size_t axis) {
  return (window.kernel[axis] - 1) * window.dilation[axis] + 1;
}

// An odd element of padding goes to the end under SAME_UPPER, and otherwise to the start.
void share_padding(const Call& call, Window& window, std::size_t axis, std::int64_t total) {
  const std::int64_t half = total >> 1;
  window.padding[axis] = auto_pad(call) == "SAME_UPPER" ? half : total - half;
  window.end_padding[axis] = total - window.padding[axis];
}

bool is_same(const Call& call) { return auto_pad(call).starts_with("SAME"); }

Window forward_window(const Call& call) {
  const Shape image = image_extents(call.value(0).shape());
  Window window = read_window(call, image);
  for (std::size_t axis = 0; is_same(call) && axis < image.size(); ++axis) {
    const std::int64_t stride = std::max<std::int64_t>(window.stride[axis], 1);
    const std::int64_t covered = (image[axis] - 1) / stride * stride + reach(window, axis);
    share_padding(call, window, axis, std::max<std::int64_t>(covered - image[axis], 0));
  }
  return window;
}

Window transposed_window(const Call& call) {
  const Shape image = image_extents(call.value(0).shape());
  Window window = read_window(call, image);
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
  return window;
}

void convolve(Call& call) {
  const Tensor x = call.input(0);
  const Tensor weights = call.input(1);
  call.set(call.net().convolve(x, weights, call.optional_input(2), forward_window(call),
                               call.integer("group", 1)));
}

void convolve_transposed(Call& call) {
  const Tensor x = call.input(0);
  const Tensor weights = call.input(1);
  call.set(call.net().convolve_transposed(x, weights, call.optional_input(2),
                                          transposed_window(call), call.integer("group", 1)));
}

void pool(Call& call, Pooling pooling) {
  call.set(call.net().pool(pooling, call.input(0), forward_window(call)));
}

void max_pool(Call& call) {
  call.ignore({"storage_order"});  // It is for the indices, which are refused.
  pool(call, Pooling::max);
}

void average_pool(Call& call) {
  pool(call, call.flag("count_include_pad") ? Pooling::padded_mean : Pooling::mean);
}

template <Reduce kReduce>
void pool_globally(Call& call) {
  const Tensor x = call.input(0);
  call.set(call.net().reduce(kReduce, x, counting(2, x.rank())));
}

// Rows may lie along the image, if no window can reach from one into the next.
template <bool kIsTransposed>
void follow_window(RowStep& step) {
  step.works_across(1, 0, -1);
  step.works_across(2, 0, -1);
  if (step.call().has(1)) step.works_across(0, 1);
  if (!step.has_rows_on(0, 2, -1)) return;
  const Window window =
      kIsTransposed ? transposed_window(step.call()) : forward_window(step.call());
  const std::size_t axis = step.track(0).axis - 2;
  const std::int64_t length = step.track(0).run_length();
  const std::int64_t stride = std::max<std::int64_t>(window.stride[axis], 1);
  if (window.padding[axis] != 0 || reach(window, axis) > stride ||
      (!kIsTransposed && length % stride != 0)) {
    throw RowsLost{"slides a window along the rows"};
  }
  step.set_runs(kIsTransposed ? RowRuns(length).scaled(1, stride) : RowRuns(length / stride));
}

constexpr Operator kOperators[] = {
    {"Conv", convolve, follow_window<false>},
    {"ConvTranspose", convolve_transposed, follow_window<true>},
    {"MaxPool", max_pool, follow_window<false>},
    {"AveragePool", average_pool, follow_window<false>},
    {"GlobalMaxPool", pool_globally<Reduce::max>, rows::by_shapes},
    {"GlobalAveragePool", pool_globally<Reduce::mean>, rows::by_shapes},
};

}  // namespace

std::span<const Operator> image_operators() { return kOperators; }

}  // namespace dagmill::onnx
