#pragma once

#include <cstdint>
#include <vector>

#include "dagmill/tensor_node.hpp"

namespace dagmill {

/// Says which element of an image each tap of a window reads, at each position of the result. Taps,
/// positions and elements are counted in C order.
class Sliding {
 public:
  static constexpr std::int64_t kPadding = -1;
  static constexpr std::int64_t kOverhang = -2;  ///< Beyond the padding, under `ceil_mode`.

  /// Over the last axes of `shape`. Throws InputError if the window does not fit them.
  Sliding(const Shape& shape, const Window& window, bool is_transposed);
  explicit Sliding(const TensorNode& node);

  [[nodiscard]] const Shape& positions() const { return positions_; }
  [[nodiscard]] std::int64_t image_size() const;
  [[nodiscard]] std::int64_t tap_count() const;

  /// For each tap, an element, `kPadding` or `kOverhang`.
  [[nodiscard]] std::vector<std::int64_t> taps_at(const Shape& position) const;
  /// The same for each position, of one tap.
  [[nodiscard]] std::vector<std::int64_t> path_of(std::int64_t tap) const;
  /// For each tap, the number of positions at which it meets an element.
  [[nodiscard]] std::vector<std::int64_t> reach_of_taps() const;
  /// For each position, the taps that meet an element or, if it counts, padding. Not for a
  /// transposed window.
  [[nodiscard]] std::vector<std::int64_t> counts_of_positions(bool counts_padding) const;
  /// The taps of all positions, less those that overhang.
  [[nodiscard]] double padded_reach() const;
  [[nodiscard]] bool has_window_of_only_padding() const;

 private:
  [[nodiscard]] Shape for_each_axis(Shape numbers, const char* what, std::int64_t least) const;
  [[nodiscard]] std::int64_t index_along(std::size_t axis, std::int64_t position,
                                         std::int64_t tap) const;
  template <typename IndexAlong>
  std::vector<std::int64_t> elements(const Shape& extents, IndexAlong index_along) const;

  Shape image_;
  Shape kernel_;
  Shape stride_;
  Shape dilation_;
  Shape before_;
  Shape after_;
  Shape positions_;
  bool is_transposed_;
};

}  // namespace dagmill
