#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "host/draw/survey.hpp"

namespace dagmill::picture {

/// A graph of any size as a few bands: the inputs, the waves, and the outputs. Where the waves are
/// many, a band is several of them.
struct Summary {
  struct Band {
    std::string name;
    std::string functions;  ///< The most common.
    std::uint64_t nodes = 0;
    std::uint64_t edges = 0;  ///< Into the band.
    std::uint64_t positive = 0;
    std::uint64_t negative = 0;
    double total_size = 0;                ///< Of the positive and negative weights.
    std::vector<std::uint64_t> incoming;  ///< The edges from each band.

    /// Empty if no weight is known.
    [[nodiscard]] std::string mean_size() const;
  };

  explicit Summary(const Survey& survey);
  /// With the layers of its tensor nodes in place of waves.
  explicit Summary(const Model& model);

  /// In pixels, for a line that stands for so many edges.
  [[nodiscard]] double line_width(std::uint64_t edges) const;

  std::string heading;
  std::vector<Band> bands;
  std::uint64_t most_nodes = 1;
  std::uint64_t most_edges = 1;
};

std::string to_svg(const Summary& summary);
std::string to_dot(const Summary& summary);

}  // namespace dagmill::picture
