#pragma once

// The CPU's tape for the body of a stage: the runs of a program, with steps between them that bring
// inputs in from the frame just before they are needed, and take outputs out as soon as they exist.

#include <array>
#include <cstdint>
#include <span>
#include <type_traits>

#include "kernels/program.hpp"

namespace dagmill::cpu {

/// A stage's tiles have from one to so many cache lines in a slot.
inline constexpr std::size_t kMostTileLines = 4;

/// The fewest groups of a step of windows.
inline constexpr std::size_t kFewestWindows = 8;

/// An input or an output of a body.
struct Transfer {
  std::uint32_t slot;
  std::uint32_t address;
};

struct Step {
  enum class Action : std::uint8_t {
    load,     ///< Transfers along one path, by rising address.
    compute,  ///< Groups of one kind.
    resume,   ///< The same for sums that start from what their targets hold, and not from a bias.
    /// Sums or maxima of one node and one fan-in, whose sources are addresses in the frame. It
    /// spares the copy of an input that has only one reader, as in pooling. From the first group's
    /// offsets on, the sources and weights of all lie tap by tap.
    window,
    store,  ///< Transfers.
  };

  Action action;
  std::uint32_t parts;  ///< A bit for each part of the outputs that needs it.
  std::uint32_t path;   ///< For a window, where the paths of its taps start in `tap_paths`.
  std::uint32_t first;
  std::uint32_t count;
};

/// Some lanes of a vector, which one load and one shuffle bring in.
struct Fragment {
  std::uint32_t offset;   ///< Of the load, from the input's address.
  std::uint32_t shuffle;  ///< An offset into `shuffles`.
};

/// A path, cut up for vectors of some width.
template <typename T>
struct PathView {
  using Index = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;

  /// Where each vector's fragments start, and then the end. Each has at least one.
  const std::uint32_t* starts;
  const Fragment* fragments;
  /// For each lane, the loaded lane that it takes, or -1 for none. The first shuffle takes none.
  const Index* shuffles;
  T padding;
  std::span<const std::int32_t> offsets;  ///< The path itself. Padding is negative.
};

template <typename T>
struct StageJob {
  Job<T> job;  ///< Its program has no waves, runs or outputs.
  std::span<const Step> steps;
  const Transfer* transfers;
  const std::uint32_t* tap_paths;
  const PathView<T>* paths;
};

/// Takes one tile of lanes through the steps that any of `parts` needs. `first_lane` and `frame`
/// start a cache line, and so does `values`, which is scratch for the tile's slots.
template <typename T>
using StageKernel = void (*)(const StageJob<T>& stage, T* frame, std::size_t first_lane,
                             std::uint32_t parts, T* values);

template <typename T>
struct StageKernels {
  std::size_t vector_lanes;
  /// For a lane 0 that is alone. Where it can, its vectors go across nodes.
  StageKernel<T> single_lane;
  std::array<StageKernel<T>, kMostTileLines> by_lines;  ///< For 1, 2, ... cache lines.
};

}  // namespace dagmill::cpu
