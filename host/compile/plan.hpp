#pragma once

// A network as stages, each a small graph that is applied at many positions.
//
// A few rows at a time, a slice, go through all the stages. Their numbers lie in one array, the
// frame: first the inputs, row after row; then each stage's outputs, as [output][row][position], in
// room that is used again once nothing reads it; and last what is the same for all rows.
//
// Positions are more rows: lane `row * row_lanes + position` of a stage is one row of its body.

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "dagmill/architecture.hpp"
#include "dagmill/options.hpp"

namespace dagmill {

/// A stage's outputs start at multiples of this, and so do a row's lanes if it runs by row. So many
/// numbers on either side of any that a stage reads may be read too, but not used.
inline constexpr std::uint32_t kFrameAlignment = 16;

/// Where each lane of a slice finds one input of a body, relative to the input's address. One
/// serves a tap of a window for all its channels.
struct Path {
  static constexpr std::int32_t kPadding = -1;

  std::vector<std::int32_t> offsets;  ///< By lane.
  bool pads_with_lowest = false;      ///< Whether padding reads as -inf, and not as 0.

  [[nodiscard]] double padding() const {
    return pads_with_lowest ? -std::numeric_limits<double>::infinity() : 0;
  }
  friend bool operator==(const Path&, const Path&) = default;
};

/// An input of a body.
struct Port {
  std::uint32_t path;
  std::uint32_t address;  ///< In the frame, so that lanes of padding may load from it.
};

/// A number of the frame, which for row r of the slice is at `address + r * row_stride`.
struct Place {
  std::uint32_t address;
  std::uint32_t row_stride;
};

struct Stage {
  std::string name;  ///< That of its main layer, if that has one.
  std::string role;  ///< What that layer is, such as "convolution".
  std::uint32_t positions = 1;
  std::uint32_t row_lanes = 1;  ///< The positions, and any idle lanes that follow them.

  /// For one position. It still has tensor nodes.
  Architecture body;
  std::vector<Port> inputs{};
  /// Output i of lane l goes to `output_address + i * output_stride + l`. Up to the next multiple
  /// of `kFrameAlignment`, lanes past the last may be written too.
  std::uint32_t output_address = 0;
  std::uint32_t output_stride = 0;

  /// The body's θ is these runs of parameters and derived values, end to end.
  std::vector<RefList> theta{};
  /// Present if its weights differ by row, as attention's keys and values do. Each row then is a
  /// job of its own, whose θ is the frame from `row * weight_stride` on, read in place.
  std::optional<std::uint32_t> weight_stride{};
};

struct Plan {
  std::uint32_t slice_rows = 1;
  std::uint32_t frame_size = 0;
  std::uint32_t input_count = 0;
  std::uint32_t input_address = kFrameAlignment;
  std::vector<Stage> stages{};
  std::vector<Path> paths{};
  std::vector<Place> outputs{};

  /// The end of the frame: parameters, derived values and `constants`. No stage writes there.
  std::uint32_t fixed_address = 0;
  std::vector<Ref> fixed{};
  std::vector<double> constants{};
  /// The nodes that depend on θ alone. Its outputs are the derived values: `Ref::value(i)` in
  /// `fixed` and in a stage's `theta` is output i.
  std::optional<Architecture> derived{};
};

/// Nothing if the network is better unrolled, as a small one is, or has no tensor node. The plan
/// depends on the architecture alone. Throws InputError if it would be too large.
std::optional<Plan> partition(const Architecture& architecture,
                              Staging staging = Staging::automatic);

/// One line for each stage, with the room that it reads and writes.
std::string to_string(const Plan& plan);

/// Throws Error if a stage would reach outside the frame, write where it reads, or read what no
/// stage has left there.
void validate(const Plan& plan);

}  // namespace dagmill
