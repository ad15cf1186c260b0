#pragma once

#include <cstdint>
#include <vector>

#include "host/draw/diagram.hpp"

namespace dagmill::picture {

/// Places a Diagram's boxes in their columns, so that links are short and cross little.
///
/// Links that skip columns would run through boxes and swamp the picture. So all those from one
/// box share a lane, which has a place of its own in each column that it passes.
struct Layout {
  struct Column {
    double left = 0;
    double width = 0;
  };

  struct Place {
    double height = 0;
    /// The middle of the box, and then of its lane in each following column.
    std::vector<double> ys;
  };

  /// The top left corner is (0, 0).
  explicit Layout(const Diagram& diagram);

  std::vector<Column> columns;
  std::vector<Place> places;  ///< By box.
  double width = 0;
  double height = 0;
};

}  // namespace dagmill::picture
