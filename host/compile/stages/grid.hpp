#pragma once

#include <vector>

#include "host/compile/stages/units.hpp"

namespace dagmill::stages {

/// An operand as channels by positions, in time and room that follow their sum and not their
/// product, where the operand is regular.
///
/// Each channel is some pattern, moved. Moving it changes every element's channel and position in
/// its producer by the same amounts, and so its address in the frame.
struct Grid {
  struct Channel {
    std::uint32_t pattern;
    Ref first;  ///< Its element at position 0.
  };

  /// The axes that are not `position_axes` count channels, in C order.
  Grid(const Units& units, const Tensor& operand, const Shape& position_axes);

  std::vector<std::vector<Ref>> patterns;  ///< An element for each position.
  std::vector<Channel> channels;
};

/// The first operand of a node with a window, with an image's elements as positions.
Grid grid_of_image(const Units& units, const TensorNode& node);

/// What a unit reads of one of its operands at each of its positions. The channels are in the order
/// of `operand.without_broadcast()`. It is not for a window.
Grid grid_of(const Units& units, const Unit& unit, const Tensor& operand);

}  // namespace dagmill::stages
