#pragma once

// How host code starts the kernels. Every pointer here is to device memory.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "dagmill/matrix.hpp"
#include "dagmill/options.hpp"
#include "kernels/program.hpp"

namespace dagmill::cuda {

/// A thread loads and stores its rows of a value in packs of this size.
inline constexpr int kPackBytes = 16;

/// Each kernel is built in several forms, which trade threads against registers and give the same
/// bits. All but `jobs` run one job, whose pointers stay in the constant bank and take no
/// registers.
enum class Form : std::uint8_t {
  gather,   ///< For nodes with sources of their own: few registers, and many warps to hide latency.
  grouped,  ///< For register groups.
  staged,   ///< `grouped`, with all the weights in shared memory too. For the shared tile kernel.
  jobs,     ///< For populations, and for many checkpoints with θ read in place.
  backward,  ///< `grouped` with the ops of gradients. Not for the shared tile kernel.
};

constexpr int max_block_threads(Form form) { return form == Form::gather ? 1024 : 512; }

/// The shared tile kernel has so few slots that it reads them as 16-bit numbers.
using ShortSlot = std::uint16_t;

/// The most rows of one job in one launch.
inline constexpr std::size_t kMostRows = std::size_t{1} << 31;

/// Jobs and their rows. Job j takes `inputs[j]` to `outputs[j]`.
template <typename T>
struct Batch {
  /// The jobs to run are `job_count` entries of `selection`, less `first_job`; or, without it, the
  /// first `job_count`. Of those, any with a zero in `active` is skipped.
  const std::uint32_t* selection = nullptr;
  std::uint32_t first_job = 0;
  std::uint32_t job_count = 1;
  const std::uint8_t* active = nullptr;

  /// Either a program for each job, or null: then all have `shared`, with weights and θ that move
  /// on by these strides.
  const Job<T>* jobs = nullptr;
  Job<T> shared{};
  std::size_t weight_stride = 0;
  std::size_t theta_stride = 0;

  StackView<const T> inputs;
  StackView<T> outputs;

  DAGMILL_PORTABLE Job<T> shared_job(std::size_t index) const {
    return {shared.program, shared.weights + index * weight_stride,
            shared.theta + index * theta_stride};
  }
};

/// A kernel and the shape of its launch.
struct Plan {
  CudaKernel kernel = CudaKernel::shared_tile;
  Form form = Form::gather;
  int tile_bytes = 128;  ///< Of one slot: 64, 128, 256 or 512.
  int block_threads = 256;
  std::uint32_t slot_count = 0;  ///< The most of any job.
  std::size_t weight_bytes = 0;  ///< For the staged form: whole packs.

  [[nodiscard]] std::size_t value_bytes() const { return std::size_t{slot_count} * tile_bytes; }
  [[nodiscard]] std::size_t shared_bytes() const {
    if (kernel != CudaKernel::shared_tile) return 0;
    return value_bytes() + (form == Form::staged ? weight_bytes : 0);
  }
};

/// Where launches go: to a stream or, if there is a graph, to the end of that.
struct Queue {
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphNode_t last_node = nullptr;
};

template <typename T>
struct Kernels {
  /// Lets the shared tile kernels use this much shared memory on the current device.
  static cudaError_t allow_shared_memory(int bytes);
  /// How many blocks of a tile kernel one multiprocessor holds.
  static cudaError_t occupancy(const Plan& plan, int& blocks);

  /// Runs a tile kernel. The cached one needs `blocks * plan.value_bytes()` of `scratch`.
  static cudaError_t run_tiles(const Plan& plan, const Batch<T>& batch, unsigned blocks, T* scratch,
                               cudaStream_t stream);

  /// Runs one step of the wave kernel for the batch's only job: -1 loads the inputs, `wave_count`
  /// stores the outputs, and the others are waves. `items` is that step's columns or groups.
  /// `scratch` holds `plan.value_bytes()` for each tile of the batch, which has at most 65,535.
  static cudaError_t run_wave(const Plan& plan, const Batch<T>& batch, int step, std::size_t items,
                              T* scratch, Queue& queue);
};

}  // namespace dagmill::cuda
