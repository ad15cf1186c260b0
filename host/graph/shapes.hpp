#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "dagmill/limits.hpp"
#include "dagmill/tensor.hpp"
#include "host/graph/message.hpp"

namespace dagmill {

/// The product of the extents. A view takes no memory, so this allows far more than could be
/// stored; it only makes sure that no product of any of the extents overflows.
inline std::int64_t volume(std::span<const std::int64_t> shape) {
  constexpr std::int64_t kLargest = std::int64_t{1} << 46;
  if (shape.size() > limits::kTensorRank) {
    refuse("a tensor has ", shape.size(), " axes; the limit is ", limits::kTensorRank);
  }
  std::int64_t product = 1;
  for (const std::int64_t extent : shape) {
    if (extent < 0) refuse("the shape ", to_string(shape), " has a negative extent");
    if (extent > kLargest / product) refuse("the shape ", to_string(shape), " is too large");
    product *= std::max<std::int64_t>(extent, 1);
  }
  return std::ranges::find(shape, 0) == shape.end() ? product : 0;
}

/// The volume of a tensor that is about to be stored element by element.
inline std::size_t stored_volume(std::span<const std::int64_t> shape) {
  const auto count = static_cast<std::size_t>(volume(shape));
  if (count > limits::kTensorElements) {
    refuse("a tensor of shape ", to_string(shape), " is past the limit of ",
           limits::kTensorElements, " elements; use a tensor runtime for this network");
  }
  return count;
}

/// Extents `first` to `last - 1`.
inline Shape extents(const Shape& shape, std::int64_t first, std::int64_t last) {
  return {shape.begin() + first, shape.begin() + last};
}

inline Shape joined(Shape front, const Shape& back) {
  for (const std::int64_t extent : back) front.push_back(extent);
  return front;
}

/// `first`, `first + 1`, ..., `last - 1`.
inline Shape counting(std::int64_t first, std::int64_t last) {
  Shape numbers;
  for (std::int64_t number = first; number < last; ++number) numbers.push_back(number);
  return numbers;
}

inline Shape contiguous_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;) {
    strides[axis - 1] = strides[axis] * shape[axis];
  }
  return strides;
}

/// With axes of extent 1 in front, as broadcasting adds them.
inline Tensor with_rank(const Tensor& tensor, std::size_t rank) {
  if (tensor.shape().size() == rank) return tensor;
  return tensor.reshape(joined(Shape(rank - tensor.shape().size(), 1), tensor.shape()));
}

/// Steps `index` to the next element of `shape` in C order. Returns false after the last.
inline bool advance(Shape& index, const Shape& shape) {
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

}  // namespace dagmill
