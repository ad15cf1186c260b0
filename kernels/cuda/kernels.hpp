#pragma once

// How host code starts the kernels. Every pointer here is to device memory.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "dagmill/matrix.hpp"
#include "dagmill/options.hpp"
#include "dagmill/ref.hpp"
#include "kernels/cuda/queue.hpp"
#include "kernels/panels.hpp"
#include "kernels/program.hpp"

namespace dagmill::cuda {

inline constexpr int kWarp = 32;
/// A thread loads and stores its rows of a value in packs of this size.
inline constexpr int kPackBytes = 16;

/// Each kernel is built in several forms, which trade threads against registers. All but the last
/// two give the same bits. A form for one job finds its pointers in the constant bank, where they
/// take no registers.
enum class Form : std::uint8_t {
  gather,   ///< For nodes with sources of their own: few registers, and many warps to hide latency.
  grouped,  ///< For register groups.
  staged,   ///< `grouped`, with all the weights in shared memory.
  backward,  ///< `grouped` with the ops of gradients.

  gather_jobs,   ///< `gather` for many jobs. Like the next, it can read θ in place.
  grouped_jobs,  ///< `grouped` for many jobs.
  bound_jobs,    ///< `staged` for many checkpoints: a block binds each into shared memory.

  bf16x3,  ///< `grouped`, and panels on the tensor cores. Only in float32.
  fp16,
};

constexpr bool has_many_jobs(Form form) {
  return form == Form::gather_jobs || form == Form::grouped_jobs || form == Form::bound_jobs;
}
constexpr bool has_register_groups(Form form) {
  return form != Form::gather && form != Form::gather_jobs;
}
constexpr bool stages_weights(Form form) {
  return form == Form::staged || form == Form::bound_jobs;
}
constexpr bool has_panels(Form form) { return form == Form::bf16x3 || form == Form::fp16; }

constexpr int max_block_threads(CudaKernel kernel, Form form) {
  return kernel != CudaKernel::row && has_register_groups(form) ? 512 : 1024;
}
constexpr bool has_shared_values(CudaKernel kernel) {
  return kernel == CudaKernel::shared_tile || kernel == CudaKernel::row;
}

/// Shared memory has so few slots that they are read as 16-bit numbers.
using ShortSlot = std::uint16_t;

/// The most rows of one job in one launch.
inline constexpr std::size_t kMostRows = std::size_t{1} << 31;

/// The numbers behind a program's weights, for each of many checkpoints.
template <typename T>
struct Binding {
  const Ref* refs = nullptr;
  const T* constants = nullptr;
  MatrixView<const T> theta;     ///< A row for each checkpoint.
  MatrixView<const T> uniforms;  ///< The same. They are the parameters past the end of θ.

  DAGMILL_PORTABLE const T* find(Ref ref, std::size_t checkpoint) const {
    const std::size_t index = ref.index();
    if (ref.kind() == Ref::Kind::constant) return constants + index;
    return index < theta.columns
               ? theta.data + checkpoint * theta.stride + index
               : uniforms.data + checkpoint * uniforms.stride + index - theta.columns;
  }
};

/// Jobs and their rows. Job j takes `inputs[j]` to `outputs[j]`.
template <typename T>
struct Batch {
  /// The jobs to run are `job_count` entries of `selection`, less `first_job`; or, without it, the
  /// first `job_count`. Of those, any with a zero in `active` is skipped.
  const std::uint32_t* selection = nullptr;
  std::uint32_t first_job = 0;
  std::uint32_t job_count = 1;
  const std::uint8_t* active = nullptr;

  /// Either a program for each job, or null: then all have that of `shared`, with weights that move
  /// on by this stride, and a row of the binding's θ each.
  const Job<T>* jobs = nullptr;
  Job<T> shared{};
  std::size_t weight_stride = 0;
  Binding<T> binding{};
  PanelView panels{};

  StackView<const T> inputs;
  StackView<T> outputs;

  /// For a batch of one job.
  [[nodiscard]] Batch with_rows(MatrixView<const T> from, MatrixView<T> to) const {
    Batch batch = *this;
    batch.inputs = {from};
    batch.outputs = {to};
    return batch;
  }
  DAGMILL_PORTABLE Job<T> shared_job(std::size_t index) const {
    return {shared.program, shared.weights + index * weight_stride,
            binding.theta.data + index * binding.theta.stride};
  }
};

/// A kernel and the shape of its launch.
struct Launch {
  CudaKernel kernel = CudaKernel::shared_tile;
  Form form = Form::gather;
  int tile_bytes = 128;  ///< Of one slot: 64, 128, 256 or 512, or one value for the row kernel.
  int block_threads = 256;
  std::uint32_t slot_count = 0;  ///< The most of any job.
  std::size_t weight_bytes = 0;  ///< For the forms that stage them: whole packs.

  /// Of one tile, in whole packs.
  [[nodiscard]] std::size_t value_bytes() const {
    return (std::size_t{slot_count} * tile_bytes + kPackBytes - 1) / kPackBytes * kPackBytes;
  }
  [[nodiscard]] std::size_t shared_bytes() const {
    return has_shared_values(kernel) ? value_bytes() + weight_bytes : 0;
  }
  template <typename T>
  [[nodiscard]] std::size_t tile_count(std::size_t rows) const {
    return (rows * sizeof(T) + tile_bytes - 1) / tile_bytes;
  }
  friend bool operator==(const Launch&, const Launch&) = default;
};

template <typename T>
struct Kernels {
  /// Loads them all onto the current device, which would otherwise stall the call that first uses
  /// each, and lets them use this much shared memory. Tells what they were compiled for.
  static cudaError_t load(int shared_bytes, int& architecture);
  /// How many blocks of a tile kernel or the row kernel one multiprocessor holds.
  static cudaError_t occupancy(const Launch& launch, int& blocks);

  /// Runs a tile kernel or the row kernel. The tiles of each job are dealt out to `job_parts`
  /// parts, and all the parts to `blocks` blocks. The cached tile kernel needs
  /// `blocks * launch.value_bytes()` of `scratch`.
  static cudaError_t run_tiles(const Launch& launch, const Batch<T>& batch, unsigned blocks,
                               std::uint32_t job_parts, T* scratch, cudaStream_t stream);

  /// Runs one step of the wave kernel for the batch's only job: -1 loads the inputs, `wave_count`
  /// stores the outputs, and the others are waves. `items` is that step's columns or groups.
  /// `scratch` holds `launch.value_bytes()` for each tile of the batch, which has at most 65,535.
  static cudaError_t run_wave(const Launch& launch, const Batch<T>& batch, int step,
                              std::size_t items, T* scratch, Queue& queue);
};

}  // namespace dagmill::cuda
