#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "host/draw/survey.hpp"

namespace dagmill::picture {

/// A small graph, with a box for each input, node and output. It has no geometry.
struct Diagram {
  struct Box {
    std::uint32_t column = 0;  ///< 0 for the inputs, then the waves, then the outputs.
    std::string_view fill;
    std::string label;
    std::string name;  ///< Below the label; may be empty.
    std::string detail;
  };

  /// Leads to a later column.
  struct Link {
    std::uint32_t from = 0;
    std::uint32_t to = 0;
    std::optional<double> weight;
    std::string label;  ///< Which value of a node that returns several.
  };

  explicit Diagram(const Survey& survey);

  /// In pixels. Lines are thinner where there are many.
  [[nodiscard]] double line_width(std::optional<double> weight) const;

  std::string heading;
  std::uint32_t column_count = 0;
  std::vector<Box> boxes;
  std::vector<Link> links;
  double largest_weight = 0;  ///< In size, among those that are finite.
};

std::string to_svg(const Diagram& diagram);
std::string to_dot(const Diagram& diagram);

}  // namespace dagmill::picture
