#pragma once

#include <span>
#include <vector>

#include "host/compile/hash_index.hpp"
#include "host/compile/plan.hpp"

namespace dagmill::stages {

/// Adds paths to a plan, each only once.
class Paths {
 public:
  explicit Paths(Plan& plan) : plan_(plan) {}

  /// The port that reads `places[i]` at position i. A place with the address 0 is padding. Throws
  /// InputError if the plan's paths pass their limit.
  Port port(std::span<const Place> places, std::uint32_t row_lanes, bool pads_with_lowest = false);

  /// Throws InputError if so many places are past that limit.
  static void check_size(std::uint64_t places);

 private:
  Plan& plan_;
  HashIndex index_;
  std::uint64_t lane_count_ = 0;
};

inline constexpr Place kPaddingPlace = {0, 0};

}  // namespace dagmill::stages
