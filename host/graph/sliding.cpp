#include "host/graph/sliding.hpp"

#include <algorithm>
#include <utility>

#include "host/graph/shapes.hpp"

namespace dagmill {
namespace {

constexpr std::int64_t kLargest = std::int64_t{1} << 30;

Shape last_axes(const Shape& shape, const Shape& kernel) {
  if (kernel.empty() || kernel.size() > shape.size()) {
    refuse("a kernel of ", to_string(kernel), " cannot slide over ", to_string(shape));
  }
  return extents(shape, std::ssize(shape) - std::ssize(kernel), std::ssize(shape));
}

// How many i below `count` have `i * step + start` from 0 to `end - 1`.
std::int64_t count_within(std::int64_t count, std::int64_t step, std::int64_t start,
                          std::int64_t end) {
  const auto below = [&](std::int64_t bound) {
    return std::min(count, (std::max<std::int64_t>(bound - start, 0) + step - 1) / step);
  };
  return below(end) - below(0);
}

}  // namespace

Sliding::Sliding(const Shape& shape, const Window& window, bool is_transposed)
    : image_(last_axes(shape, window.kernel)),
      kernel_(for_each_axis(window.kernel, "kernel", 1)),
      stride_(for_each_axis(window.stride, "stride", 1)),
      dilation_(for_each_axis(window.dilation, "dilation", 1)),
      before_(for_each_axis(window.padding, "padding", is_transposed ? -kLargest : 0)),
      after_(window.end_padding.empty()
                 ? before_
                 : for_each_axis(window.end_padding, "padding", is_transposed ? -kLargest : 0)),
      is_transposed_(is_transposed) {
  image_ = for_each_axis(image_, "image's extent", 1);
  if (std::cmp_greater(tap_count(), limits::kWindowTaps)) {
    refuse("a kernel of ", to_string(kernel_), " is past the limit of ", limits::kWindowTaps,
           " taps");
  }
  for (std::size_t axis = 0; axis < image_.size(); ++axis) {
    const std::int64_t stride = stride_[axis];
    const std::int64_t reach = (kernel_[axis] - 1) * dilation_[axis] + 1;
    const std::int64_t padding = before_[axis] + after_[axis];
    std::int64_t extent = (image_[axis] - 1) * stride + reach - padding;
    if (!is_transposed) {
      extent =
          (image_[axis] + padding - reach + stride + (window.ceil_mode ? stride - 1 : 0)) / stride;
      // An overhanging window must not start in the end's padding.
      if (window.ceil_mode && (extent - 1) * stride >= image_[axis] + before_[axis]) --extent;
    }
    if (extent < 1) {
      refuse("a kernel of ", to_string(kernel_), " does not fit an image of ", to_string(image_));
    }
    positions_.push_back(extent);
  }
  volume(positions_);
}

Sliding::Sliding(const TensorNode& node)
    : Sliding(node.operands[0].shape(), node.window,
              node.kind == TensorNode::Kind::transposed_convolution) {}

std::int64_t Sliding::image_size() const { return volume(image_); }
std::int64_t Sliding::tap_count() const { return volume(kernel_); }

Shape Sliding::for_each_axis(Shape numbers, const char* what, std::int64_t least) const {
  if (numbers.size() == 1) numbers.resize(image_.size(), numbers[0]);
  if (numbers.size() != image_.size()) {
    refuse("the ", what, " ", to_string(numbers), " does not fit ", image_.size(), " axes");
  }
  for (const std::int64_t number : numbers) {
    if (number < least || number > kLargest) refuse("the ", what, " cannot be ", number);
  }
  return numbers;
}

std::int64_t Sliding::index_along(std::size_t axis, std::int64_t position, std::int64_t tap) const {
  std::int64_t index = position * stride_[axis] + tap * dilation_[axis] - before_[axis];
  if (is_transposed_) {
    index = position + before_[axis] - tap * dilation_[axis];
    if (index % stride_[axis] != 0) return kPadding;
    index /= stride_[axis];
  }
  if (index >= 0 && index < image_[axis]) return index;
  return index >= image_[axis] + after_[axis] ? kOverhang : kPadding;
}

// The element for each point of `extents`, given its index along each axis.
template <typename IndexAlong>
std::vector<std::int64_t> Sliding::elements(const Shape& extents, IndexAlong index_along) const {
  std::vector<std::int64_t> result = {0};
  for (std::size_t axis = 0; axis < image_.size(); ++axis) {
    Shape indices(extents[axis]);
    for (std::int64_t i = 0; i < extents[axis]; ++i) indices[i] = index_along(axis, i);
    std::vector<std::int64_t> finer(result.size() * indices.size());
    auto next = finer.begin();
    for (const std::int64_t outer : result) {
      for (const std::int64_t index : indices) {
        *next++ = outer < 0 || index < 0 ? std::min(outer, index) : outer * image_[axis] + index;
      }
    }
    result = std::move(finer);
  }
  return result;
}

std::vector<std::int64_t> Sliding::taps_at(const Shape& position) const {
  return elements(kernel_, [&](std::size_t axis, std::int64_t tap) {
    return index_along(axis, position[axis], tap);
  });
}

std::vector<std::int64_t> Sliding::path_of(std::int64_t tap) const {
  const Shape strides = contiguous_strides(kernel_);
  return elements(positions_, [&](std::size_t axis, std::int64_t position) {
    return index_along(axis, position, tap / strides[axis] % kernel_[axis]);
  });
}

std::vector<std::int64_t> Sliding::reach_of_taps() const {
  const Shape& from = is_transposed_ ? image_ : positions_;
  const Shape& to = is_transposed_ ? positions_ : image_;
  std::vector<std::int64_t> result;
  Shape tap(kernel_.size());
  do {
    std::int64_t reach = 1;
    for (std::size_t axis = 0; axis < tap.size(); ++axis) {
      reach *= count_within(from[axis], stride_[axis], tap[axis] * dilation_[axis] - before_[axis],
                            to[axis]);
    }
    result.push_back(reach);
  } while (advance(tap, kernel_));
  return result;
}

std::vector<std::int64_t> Sliding::counts_of_positions(bool counts_padding) const {
  std::vector<std::int64_t> result;
  Shape position(positions_.size());
  do {
    std::int64_t count = 1;
    for (std::size_t axis = 0; axis < position.size(); ++axis) {
      const std::int64_t start = position[axis] * stride_[axis];
      count *= count_within(kernel_[axis], dilation_[axis],
                            counts_padding ? start : start - before_[axis],
                            image_[axis] + (counts_padding ? before_[axis] + after_[axis] : 0));
    }
    result.push_back(count);
  } while (advance(position, positions_));
  return result;
}

double Sliding::padded_reach() const {
  double reach = 1;
  for (std::size_t axis = 0; axis < image_.size(); ++axis) {
    // Only the last window can overhang.
    const std::int64_t last = positions_[axis] - 1;
    reach *= static_cast<double>(last * kernel_[axis] +
                                 count_within(kernel_[axis], dilation_[axis], last * stride_[axis],
                                              before_[axis] + image_[axis] + after_[axis]));
  }
  return reach;
}

// Between the first and the last window, one can miss the image only by stepping over it.
bool Sliding::has_window_of_only_padding() const {
  for (std::size_t axis = 0; axis < image_.size(); ++axis) {
    const std::int64_t last = positions_[axis] - 1;
    const std::int64_t step = dilation_[axis] > image_[axis] ? 1 : std::max<std::int64_t>(last, 1);
    for (std::int64_t position = 0; position <= last; position += step) {
      if (count_within(kernel_[axis], dilation_[axis], position * stride_[axis] - before_[axis],
                       image_[axis]) == 0) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace dagmill
