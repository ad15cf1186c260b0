#pragma once

#include <optional>
#include <vector>

#include "host/compile/stages/units.hpp"

namespace dagmill::stages {

/// Units that share their positions, and read each other only at the same one.
struct Fusion {
  std::vector<std::uint32_t> units;
  std::int64_t positions = 1;
  std::optional<std::uint32_t> weight_stride{};  ///< As a Stage has it.
  double edges = 0;                              ///< For one row.

  [[nodiscard]] std::uint32_t row_lanes() const;
};

/// Gives each live unit that varies its `split` and its `stage`. Returns the stages in an order in
/// which they can run.
std::vector<Fusion> fuse(Units& units);

/// Whether a node multiplies each of its vectors by several rows of weights.
bool is_product(const TensorNode& node);

/// The distance between rows, if a unit is a product whose weights vary with the row and can be
/// read where they lie: each row of them evenly spaced, and all with that distance.
std::optional<std::uint32_t> in_place_stride(const Units& units, const Unit& unit,
                                             std::span<const Fusion> stages);

}  // namespace dagmill::stages
