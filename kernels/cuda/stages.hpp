#pragma once

// How host code starts the kernels for stages. Every pointer here is to device memory.
//
// Many frames lie side by side, and a stage's lanes run on from one to the next. A tile of lanes
// goes through the stage in steps. Step s does three things, which share no slot:
//
//   loads   the inputs that wave s is the first to read;
//   runs    wave s - 1;
//   stores  the outputs of wave s - 2.
//
// So an input or an output takes a slot only while the waves need it. Unlike in other programs, a
// node may overwrite a source that it alone reads.

#include "kernels/cuda/kernels.hpp"

namespace dagmill::cuda {

/// Inputs that lie on one path. Where there are too few, the last is repeated.
struct alignas(16) Load {
  static constexpr int kInputs = 4;

  std::uint32_t addresses[kInputs];
  std::uint32_t slots[kInputs];
  std::uint32_t path;  ///< Where it starts among the offsets.
  std::uint32_t pads_with_lowest;
};

/// An output. Lane l of a frame goes to `address + l`.
struct alignas(8) Store {
  std::uint32_t slot;
  std::uint32_t address;
};

/// Where a step starts in each array. It ends where the next one starts.
struct alignas(8) StageStep {
  std::uint32_t first_load;
  std::uint32_t first_store;
};

constexpr std::uint32_t step_count(std::uint32_t waves) { return waves + 2; }

/// What joins a program to a frame.
struct PortView {
  const StageStep* steps;
  const Load* loads;
  const Store* stores;
  const std::int32_t* offsets;  ///< Of all paths, each by lane. A negative one is padding.
};

template <typename T>
struct Frames {
  T* first;
  std::size_t stride;
  std::uint32_t slice_rows;

  /// The frame that holds a row, moved on by `row_stride` for each row before it there.
  DAGMILL_PORTABLE T* of_row(std::uint32_t row, std::uint32_t row_stride) const {
    return first + row / slice_rows * stride + row % slice_rows * row_stride;
  }
};

/// One stage for some rows. A job is lanes that share their weights: all of them, or one row's.
template <typename T>
struct StageBatch {
  Batch<T> program;  ///< Only its `shared` job counts.
  PortView ports;
  Frames<T> frames;
  std::uint32_t row_lanes;
  std::uint32_t weight_stride;
  std::uint32_t job_count;
  std::uint32_t job_lanes;  ///< Job j has so many, from lane `j * row_lanes` on.

  [[nodiscard]] std::uint32_t tile_count(const Launch& launch) const {
    return static_cast<std::uint32_t>(job_count * launch.tile_count<T>(job_lanes));
  }
};

/// The part of a StageBatch that one launch takes.
struct StagePart {
  std::uint32_t first_tile;
  std::uint32_t end_tile;
  std::uint32_t first_step;
  std::uint32_t end_step;
  unsigned tiles_at_once;    ///< Each has `Launch::value_bytes` of shared memory, or of scratch.
  unsigned tile_blocks = 1;  ///< That share each tile. With more than one, there is one step.
};

/// Whether a stage's kernel gives threads a node each, and not a group.
constexpr bool takes_nodes(Form form) { return form == Form::gather_jobs; }

template <typename T>
struct StageKernels {
  /// As `Kernels::load`.
  static cudaError_t load(int shared_bytes);

  /// The forms are `gather`, `grouped`, `grouped_jobs` for weights in the frame and, for the wave
  /// kernel, `gather_jobs`.
  static cudaError_t run(const Launch& launch, const StageBatch<T>& batch, const StagePart& part,
                         T* scratch, cudaStream_t stream);
};

/// A number of each row in a frame.
struct alignas(8) RowPlace {
  std::uint32_t address;
  std::uint32_t row_stride;
};

/// The plain steps at the two ends of a plan.
template <typename T>
struct FrameEnds {
  /// Copies rows into their frames, one after another from `address` on.
  static cudaError_t put_rows(MatrixView<const T> rows, Frames<T> frames, std::uint32_t address,
                              cudaStream_t stream);
  /// Fills each column from its place.
  static cudaError_t take_rows(Frames<T> frames, const RowPlace* places, MatrixView<T> rows,
                               cudaStream_t stream);
};

}  // namespace dagmill::cuda
