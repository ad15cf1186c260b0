#pragma once

// The contract between the compiler and the tensor cores.
//
// A panel is 16 sums of one wave, as a dense matrix over all their sources. A strip is one panel,
// or two that have those sources in common, so that each is loaded and rounded once for both.
// Values stay float32 in their slots, and so all other nodes run beside the strips as they do
// alone.

#include <cstdint>

#include "dagmill/options.hpp"

namespace dagmill {

/// The nodes of a panel, and the sources that it takes in one step: the m and k of m16n8k16.
inline constexpr std::uint32_t kPanelSide = 16;
/// A warp takes a strip through this much of each slot: 32 rows.
inline constexpr int kBandBytes = 128;

/// The 16-bit numbers that stand for one float.
constexpr int term_count(Math math) { return math == Math::bf16x3 ? 2 : 1; }

struct alignas(16) Strip {
  std::uint32_t sources;     ///< In steps, an offset into `sources`.
  std::uint32_t weights;     ///< In matrices, an offset into `weights`.
  std::uint32_t first_node;  ///< Its nodes are consecutive, and have one epilogue.
  std::uint16_t step_count;
  std::uint16_t node_count;

  [[nodiscard]] constexpr std::uint32_t panel_count() const {
    return node_count > kPanelSide ? 2 : 1;
  }
};

/// Where a step stores its source k. Lane l of a warp multiplies those from 4 (l % 4) on.
constexpr std::uint32_t place_of_source(std::uint32_t k) {
  return k % 8 / 2 * 4 + k / 8 * 2 + k % 2;
}
/// Where a matrix stores the weight of a node and a source. Lane l holds those from 8 l on.
constexpr std::uint32_t place_of_weight(std::uint32_t node, std::uint32_t k) {
  return node % 8 * 32 + k % 8 / 2 * 8 + k / 8 * 4 + node / 8 * 2 + k % 2;
}

/// With panels, the packs of a slot are shuffled by XOR with this. The lanes that load together
/// read the same rows of four slots, which would otherwise lie in the same banks.
constexpr std::uint32_t swizzle_of(std::uint32_t slot) { return slot % 8; }

struct PanelView {
  const Strip* strips;
  const std::uint32_t* wave_starts;  ///< Where each wave starts in `strips`, and then the end.
  const std::uint32_t* sources;      ///< Slots, as [step][16].
  const std::uint16_t* weights;      ///< [step][panel][term][256]
};

}  // namespace dagmill
