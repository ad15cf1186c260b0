#pragma once

// The kernels and their launchers. A file for each precision instantiates them.

#include <algorithm>

#include "kernels/cuda/groups.cuh"

namespace dagmill::cuda {

template <typename T>
struct Arguments {
  Batch<T> batch;
  T* scratch;
  std::size_t tile_values;  // The room of one tile in `scratch`.
  std::uint32_t job_tiles;
  std::uint32_t slot_bytes;
  std::uint32_t weight_packs;  // For the staged form.
  int step;                    // For the wave kernel.
};

// Copies one tile of a job's inputs in, or of its outputs out.
template <typename Element, typename TileType, typename SlotOf>
DAGMILL_OP void exchange_tile(Team team, TileType tile, const StackView<Element>& stack,
                              std::uint32_t job, std::size_t tile_index, SlotOf slot_of) {
  const MatrixView<Element>& matrix = stack.first;
  const std::size_t first_row = tile_index * tile.rows();
  const std::size_t rows_left = matrix.rows - first_row;
  exchange_rows(team, tile, matrix.data + job * stack.stride + first_row * matrix.stride,
                matrix.stride,
                rows_left < tile.rows() ? static_cast<std::uint32_t>(rows_left) : tile.rows(),
                static_cast<std::uint32_t>(matrix.columns), slot_of);
}

template <typename T, typename TileType>
DAGMILL_OP void load_inputs(Team team, TileType tile, const Batch<T>& batch, std::uint32_t job,
                            std::size_t tile_index) {
  exchange_tile(team, tile, batch.inputs, job, tile_index,
                [](std::uint32_t column) { return column; });
}

template <typename T, typename TileType>
DAGMILL_OP void store_outputs(Team team, TileType tile, const Batch<T>& batch, std::uint32_t job,
                              std::size_t tile_index, const std::uint32_t* slots) {
  exchange_tile(team, tile, batch.outputs, job, tile_index,
                [=](std::uint32_t column) { return __ldg(slots + column); });
}

// A narrow wave is a chain of dependent loads: group, then slots, then values. So one warp brings
// the start of the next wave's records into L1 while this one runs. That pays only where the values
// compete with them for the cache.
template <typename T>
DAGMILL_OP void prefetch_wave(const Job<T>& job, std::uint32_t wave) {
  constexpr unsigned kWarp = 32;
  constexpr unsigned kLineBytes = 128;

  if (threadIdx.x + kWarp < blockDim.x || wave >= job.program.wave_count) return;
  const Wave from = load_constant<Wave>(job.program.waves + wave);
  const Wave to = load_constant<Wave>(job.program.waves + wave + 1);
  const auto fetch = [](const auto* array, std::uint32_t first, std::uint32_t end) {
    const std::uint32_t index = first + threadIdx.x % kWarp * (kLineBytes / sizeof *array);
    if (index < end) prefetch(array + index);
  };
  fetch(job.program.groups, from.first_group, to.first_group);
  fetch(job.program.sources, from.first_source, to.first_source);
  fetch(job.weights, from.first_weight, to.first_weight);
  fetch(job.program.targets, from.first_node, to.first_node);
  fetch(job.field(NodeField::bias), from.first_node, to.first_node);
}

template <Form kForm, typename T, bool kShared>
DAGMILL_OP void run_tile(const Crew<kForm, T, kShared>& crew, const Batch<T>& batch,
                         const Job<T>& job, std::uint32_t index, std::size_t tile_index) {
  const Team block{threadIdx.x, blockDim.x};
  load_inputs(block, crew.tile, batch, index, tile_index);
  std::uint32_t first = 0;
  for (std::uint32_t wave = 0; wave < job.program.wave_count; ++wave) {
    const std::uint32_t end = __ldg(&job.program.waves[wave + 1].first_group);
    __syncthreads();
    if constexpr (!kShared) prefetch_wave(job, wave + 1);
    crew.run_wave(job, first, end);
    first = end;
  }
  __syncthreads();
  store_outputs(block, crew.tile, batch, index, tile_index, job.program.outputs);
  __syncthreads();
}

// A block takes one tile after another through every wave of its job.
//
// Layout    values[slot][row], in shared memory or in the block's own part of `scratch`. The latter
//           is served by L1, which holds just the values in use, so it takes any number of slots.
// Requires  with kShared, `slot_count * slot_bytes` of dynamic shared memory, and for the staged
//           form room for the weights after that.
// Sync      one barrier a wave; no slot is read and written in the same wave.
template <typename T, Form kForm, bool kShared>
__global__ void __launch_bounds__(max_block_threads(kForm))
    tile_kernel(const Arguments<T> arguments) {
  const Batch<T>& batch = arguments.batch;
  T* const values =
      kShared ? dynamic_shared<T>() : arguments.scratch + blockIdx.x * arguments.tile_values;
  T* const staged_weights = values + arguments.tile_values;
  if constexpr (kForm == Form::staged) {  // The barrier before the first wave covers this too.
    for (unsigned i = threadIdx.x; i < arguments.weight_packs; i += blockDim.x) {
      reinterpret_cast<Pack<T>*>(staged_weights)[i] =
          load_constant<Pack<T>>(batch.shared.weights + i * kPackRows<T>);
    }
  }
  const Crew<kForm, T, kShared> crew(
      {threadIdx.x, blockDim.x}, {reinterpret_cast<unsigned char*>(values), arguments.slot_bytes},
      staged_weights);

  if constexpr (kForm == Form::jobs) {
    for (std::size_t item = blockIdx.x; item < std::size_t{batch.job_count} * arguments.job_tiles;
         item += gridDim.x) {
      const auto position = static_cast<std::uint32_t>(item / arguments.job_tiles);
      const std::uint32_t index =
          batch.selection != nullptr ? batch.selection[position] - batch.first_job : position;
      if (batch.active != nullptr && batch.active[index] == 0) continue;
      const Job<T> job = batch.jobs != nullptr ? batch.jobs[index] : batch.shared_job(index);
      run_tile(crew, batch, job, index, item % arguments.job_tiles);
    }
  } else {
    for (std::uint32_t tile = blockIdx.x; tile < arguments.job_tiles; tile += gridDim.x)
      run_tile(crew, batch, batch.shared, 0, tile);
  }
}

// One step for a slice of rows, across the whole device: block row y works on tile y.
//
// Layout    values[tile][slot][row] in `scratch`, small enough to stay in L2 from step to step.
// Sync      none within a launch; the stream orders the steps.
template <typename T, Form kForm>
__global__ void __launch_bounds__(max_block_threads(kForm))
    wave_kernel(const Arguments<T> arguments) {
  const Batch<T>& batch = arguments.batch;
  const Job<T>& job = batch.shared;
  const Tile<T, false> tile{
      reinterpret_cast<unsigned char*>(arguments.scratch + blockIdx.y * arguments.tile_values),
      arguments.slot_bytes};
  const Team team{blockIdx.x * blockDim.x + threadIdx.x, gridDim.x * blockDim.x};
  if (arguments.step < 0) {
    load_inputs(team, tile, batch, 0, blockIdx.y);
  } else if (static_cast<std::uint32_t>(arguments.step) == job.program.wave_count) {
    store_outputs(team, tile, batch, 0, blockIdx.y, job.program.outputs);
  } else {
    const Wave* wave = job.program.waves + arguments.step;
    Crew<kForm, T, false>(team, tile)
        .run_wave(job, __ldg(&wave[0].first_group), __ldg(&wave[1].first_group));
  }
}

template <typename T>
using KernelFunction = void (*)(Arguments<T>);

template <typename T, Form kForm>
KernelFunction<T> kernel_function(CudaKernel kernel) {
  if (kernel == CudaKernel::wave) return wave_kernel<T, kForm>;
  return kernel == CudaKernel::shared_tile ? tile_kernel<T, kForm, true>
                                           : tile_kernel<T, kForm, false>;
}

template <typename T>
KernelFunction<T> kernel_function(CudaKernel kernel, Form form) {
  if (form == Form::backward) {
    return kernel == CudaKernel::wave ? wave_kernel<T, Form::backward>
                                      : tile_kernel<T, Form::backward, false>;
  }
  if (form == Form::staged) return tile_kernel<T, Form::staged, true>;
  if (form == Form::jobs) return kernel_function<T, Form::jobs>(kernel);
  return form == Form::gather ? kernel_function<T, Form::gather>(kernel)
                              : kernel_function<T, Form::grouped>(kernel);
}

template <typename T>
Arguments<T> make_arguments(const Plan& plan, const Batch<T>& batch, T* scratch, int step) {
  const std::size_t tile_rows = plan.tile_bytes / sizeof(T);
  return {batch,
          scratch,
          plan.value_bytes() / sizeof(T),
          static_cast<std::uint32_t>((batch.inputs.first.rows + tile_rows - 1) / tile_rows),
          static_cast<std::uint32_t>(plan.tile_bytes),
          static_cast<std::uint32_t>(plan.weight_bytes / kPackBytes),
          step};
}

template <typename T>
cudaError_t Kernels<T>::allow_shared_memory(int bytes) {
  for (const Form form : {Form::gather, Form::grouped, Form::staged, Form::jobs}) {
    const auto* function =
        reinterpret_cast<const void*>(kernel_function<T>(CudaKernel::shared_tile, form));
    const cudaError_t status =
        cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
    if (status != cudaSuccess) return status;
  }
  return cudaSuccess;
}

template <typename T>
cudaError_t Kernels<T>::occupancy(const Plan& plan, int& blocks) {
  const auto* function = reinterpret_cast<const void*>(kernel_function<T>(plan.kernel, plan.form));
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function, plan.block_threads,
                                                       plan.shared_bytes());
}

template <typename T>
cudaError_t Kernels<T>::run_tiles(const Plan& plan, const Batch<T>& batch, unsigned blocks,
                                  T* scratch, cudaStream_t stream) {
  return launch(kernel_function<T>(plan.kernel, plan.form), dim3(blocks), plan.block_threads,
                plan.shared_bytes(), stream, make_arguments(plan, batch, scratch, 0));
}

template <typename T>
cudaError_t Kernels<T>::run_wave(const Plan& plan, const Batch<T>& batch, int step,
                                 std::size_t items, T* scratch, Queue& queue) {
  constexpr std::size_t kMostBlocks = 1 << 16;
  const Arguments<T> arguments = make_arguments(plan, batch, scratch, step);
  const std::size_t threads = items * plan.tile_bytes / kPackBytes;
  const std::size_t blocks = std::clamp<std::size_t>(
      (threads + plan.block_threads - 1) / plan.block_threads, 1, kMostBlocks);
  const dim3 grid(static_cast<unsigned>(blocks), arguments.job_tiles);
  const KernelFunction<T> kernel = kernel_function<T>(plan.kernel, plan.form);
  if (queue.graph != nullptr) {
    return add_launch(kernel, grid, plan.block_threads, queue.graph, queue.last_node, arguments);
  }
  return launch(kernel, grid, plan.block_threads, 0, queue.stream, arguments);
}

}  // namespace dagmill::cuda
