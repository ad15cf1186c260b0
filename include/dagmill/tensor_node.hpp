#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "dagmill/tensor.hpp"

namespace dagmill {

/// How a kernel slides over the last axes of a tensor. Each list has a number for each of those
/// axes, or one number for all.
struct Window {
  Shape kernel;
  Shape stride = {1};
  Shape padding = {0};
  Shape dilation = {1};
  Shape end_padding = {};  ///< Where it differs from `padding`.
  bool ceil_mode = false;  ///< Whether a last window may overhang the padding.
};

enum class Pooling : std::uint8_t {
  max,
  mean,         ///< Of the elements that are not padding.
  padded_mean,  ///< Padding counts as zeros.
};

/// One operation on tensors, which stands for a node for each element of its result. Its values are
/// numbered like any others, in C order, so the two kinds of node read each other freely.
///
/// A sum has no edge from padding, from the constant 0, or where sparse weights have no entry.
struct TensorNode {
  enum class Kind : std::uint8_t {
    /// `function` of the operands' elements. Each operand has the rank of `shape`, and broadcasts.
    map,
    /// `function` of sources [..., terms], weights [..., terms] and a bias [...]. The leading axes
    /// have the rank of `shape`, and broadcast. This is also a scale, and a matrix product.
    reduce,
    /// Along the last axis of one operand, whose shape is `shape`.
    softmax,
    log_softmax,
    /// `function` of sources [images, channels, image...], weights [outputs, channels / groups *
    /// taps] and a bias [outputs]. `shape` is [images, positions..., outputs].
    convolution,
    transposed_convolution,
    /// Of one operand [..., image...]. `shape` is [..., positions...].
    pool,
  };

  Kind kind = Kind::map;
  Shape shape;  ///< Not empty of elements.
  std::vector<Tensor> operands;
  std::uint32_t function = 0;  ///< An index into `functions`, for the kinds that name it.
  Window window{};             ///< For the last three kinds. Its kernel lists every axis.
  Pooling pooling = Pooling::max;
  std::string name{};  ///< Of its layer, for people. It may be empty, or shared.
  std::uint32_t first_value = 0;

  [[nodiscard]] bool is_convolution() const {
    return kind == Kind::convolution || kind == Kind::transposed_convolution;
  }
  [[nodiscard]] bool has_window() const { return is_convolution() || kind == Kind::pool; }
  /// Whether its operands are sources, weights and a bias.
  [[nodiscard]] bool is_weighted() const { return kind == Kind::reduce || is_convolution(); }
  [[nodiscard]] bool has_function() const { return kind == Kind::map || is_weighted(); }
};

}  // namespace dagmill
