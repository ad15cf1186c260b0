#pragma once

// The kernels that read a program, and their launchers. A file for each precision instantiates
// them.

#include <algorithm>
#include <array>

#include "kernels/cuda/waves.cuh"

namespace dagmill::cuda {

template <typename T>
struct Arguments {
  Batch<T> batch;
  T* scratch;
  std::size_t tile_values;  // The room of one tile.
  std::uint32_t job_tiles;
  std::uint32_t job_parts;
  std::uint32_t slot_bytes;
  std::uint32_t weight_packs;  // For the forms that stage them.
  int step;                    // For the wave kernel.
};

// Fills shared memory with a job's weights: as they are, or looked up in a checkpoint. The barrier
// before the first wave covers this too.
template <Form kForm, typename T>
DAGMILL_OP void stage_weights(const Arguments<T>& arguments, std::uint32_t job, T* weights) {
  constexpr int kCount = kPackRows<T>;
  const Batch<T>& batch = arguments.batch;
#pragma unroll 4
  for (unsigned i = threadIdx.x; i < arguments.weight_packs; i += blockDim.x) {
    Pack<T> pack;
    if constexpr (kForm == Form::bound_jobs) {
      const auto refs =
          load_constant<Array<std::uint32_t, kCount>>(batch.binding.refs + i * kCount);
#pragma unroll
      for (int k = 0; k < kCount; ++k) {
        pack.at[k] = __ldg(batch.binding.find(Ref::from_bits(refs.at[k]), job));
      }
    } else {
      pack = load_constant<Pack<T>>(batch.shared.weights + i * kCount);
    }
    reinterpret_cast<Pack<T>*>(weights)[i] = pack;
  }
}

// Takes every `step`-th tile of a job, from `first` on, through all its waves.
template <typename T, typename TileType>
DAGMILL_OP void run_job(const Arguments<T>& arguments, TileType tile, Job<T> job,
                        std::uint32_t index, std::uint32_t first, std::uint32_t step) {
  constexpr Form kForm = TileType::kForm;
  const Rank block{threadIdx.x, blockDim.x};
  if constexpr (stages_weights(kForm)) {
    T* const weights = reinterpret_cast<T*>(tile.bytes) + arguments.tile_values;
    stage_weights<kForm>(arguments, index, weights);
    job.weights = weights;
  }
  if constexpr (has_many_jobs(kForm) && TileType::kShared) warm_cache<kForm>(block, job);

  const WaveRunner runner(block, tile);
  for (std::uint32_t tile_index = first; tile_index < arguments.job_tiles; tile_index += step) {
    load_inputs(block, tile, arguments.batch, index, tile_index);
    std::uint32_t start = 0;
    for (std::uint32_t wave = 0; wave < job.program.wave_count; ++wave) {
      const std::uint32_t end = runner.start_of(job, wave + 1);
      __syncthreads();
      runner.run(arguments.batch, job, wave, start, end);
      start = end;
    }
    __syncthreads();
    store_outputs(block, tile, arguments.batch, index, tile_index, job.program.outputs);
    __syncthreads();
  }
}

// A block takes one tile after another through every wave of its job. For the row kernel a tile is
// one row, and the lanes go across the nodes.
//
// Layout    values[slot][row], in shared memory or in the block's own part of `scratch`. The latter
//           is served by L1, which holds just the values in use, so it takes any number of slots.
// Requires  `Launch::shared_bytes` of dynamic shared memory: the values, and then any weights.
// Sync      one barrier a wave; no slot is read and written in the same wave.
template <typename T, CudaKernel kKernel, Form kForm>
__global__ void __launch_bounds__(max_block_threads(kKernel, kForm), 1)
    tile_kernel(const __grid_constant__ Arguments<T> arguments) {
  const Batch<T>& batch = arguments.batch;
  T* const values = has_shared_values(kKernel)
                        ? dynamic_shared<T>()
                        : arguments.scratch + blockIdx.x * arguments.tile_values;
  const Tile<T, kKernel, kForm> tile{reinterpret_cast<unsigned char*>(values),
                                     arguments.slot_bytes};

  if constexpr (has_many_jobs(kForm)) {
    const std::uint32_t parts = arguments.job_parts;
    for (std::uint32_t part = blockIdx.x; part < batch.job_count * parts; part += gridDim.x) {
      const std::uint32_t index = batch.selection != nullptr
                                      ? batch.selection[part / parts] - batch.first_job
                                      : part / parts;
      if (batch.active != nullptr && batch.active[index] == 0) continue;
      const bool has_own_program = kForm != Form::bound_jobs && batch.jobs != nullptr;
      run_job(arguments, tile, has_own_program ? batch.jobs[index] : batch.shared_job(index), index,
              part % parts, parts);
    }
  } else {
    run_job(arguments, tile, batch.shared, 0, blockIdx.x, gridDim.x);
  }
}

// One step for a slice of rows, across the whole device: block row y works on tile y.
//
// Layout    values[tile][slot][row] in `scratch`.
// Sync      none within a launch; the stream orders the steps.
template <typename T, Form kForm>
__global__ void __launch_bounds__(max_block_threads(CudaKernel::wave, kForm))
    wave_kernel(const __grid_constant__ Arguments<T> arguments) {
  const Batch<T>& batch = arguments.batch;
  const Job<T>& job = batch.shared;
  const Tile<T, CudaKernel::wave, kForm> tile{
      reinterpret_cast<unsigned char*>(arguments.scratch + blockIdx.y * arguments.tile_values),
      arguments.slot_bytes};
  const Rank rank{blockIdx.x * blockDim.x + threadIdx.x, gridDim.x * blockDim.x};
  const auto wave = static_cast<std::uint32_t>(arguments.step);
  if (arguments.step < 0) {
    load_inputs(rank, tile, batch, 0, blockIdx.y);
  } else if (wave == job.program.wave_count) {
    store_outputs(rank, tile, batch, 0, blockIdx.y, job.program.outputs);
  } else {
    const WaveRunner runner(rank, tile);
    runner.run(batch, job, wave, runner.start_of(job, wave), runner.start_of(job, wave + 1));
  }
}

template <typename T, CudaKernel kKernel, Form kForm>
Built build() {
  if constexpr (has_panels(kForm) && sizeof(T) != 4) {
    return {kKernel, kForm, nullptr};
  } else if constexpr (kKernel == CudaKernel::wave) {
    return {kKernel, kForm, entry_of(wave_kernel<T, kForm>)};
  } else {
    return {kKernel, kForm, entry_of(tile_kernel<T, kKernel, kForm>)};
  }
}

// Each kernel in each form that a plan may ask for.
template <typename T>
const auto& built_kernels() {
  using enum CudaKernel;
  using enum Form;
  // clang-format off
  static const std::array built = {
      build<T, shared_tile, gather>(),       build<T, cached_tile, gather>(),       build<T, wave, gather>(),
      build<T, shared_tile, grouped>(),      build<T, cached_tile, grouped>(),      build<T, wave, grouped>(),
      build<T, shared_tile, staged>(),       build<T, cached_tile, backward>(),     build<T, wave, backward>(),
      build<T, shared_tile, gather_jobs>(),  build<T, cached_tile, gather_jobs>(),  build<T, row, gather_jobs>(),
      build<T, shared_tile, grouped_jobs>(), build<T, cached_tile, grouped_jobs>(), build<T, wave, grouped_jobs>(),
      build<T, shared_tile, bound_jobs>(),                                          build<T, row, bound_jobs>(),
      build<T, shared_tile, bf16x3>(),       build<T, cached_tile, bf16x3>(),       build<T, wave, bf16x3>(),
      build<T, shared_tile, fp16>(),         build<T, cached_tile, fp16>(),         build<T, wave, fp16>()};
  // clang-format on
  return built;
}

template <typename T>
const void* find_entry(const Launch& launch) {
  for (const Built& built : built_kernels<T>()) {
    if (built.kernel == launch.kernel && built.form == launch.form) return built.entry;
  }
  return nullptr;
}

template <typename T>
Arguments<T> make_arguments(const Launch& launch, const Batch<T>& batch, T* scratch) {
  return {.batch = batch,
          .scratch = scratch,
          .tile_values = launch.value_bytes() / sizeof(T),
          .job_tiles = static_cast<std::uint32_t>(launch.tile_count<T>(batch.inputs.first.rows)),
          .slot_bytes = static_cast<std::uint32_t>(launch.tile_bytes),
          .weight_packs = static_cast<std::uint32_t>(launch.weight_bytes / kPackBytes)};
}

template <typename T>
cudaError_t Kernels<T>::load(int shared_bytes, int& architecture) {
  for (const Built& built : built_kernels<T>()) {
    if (built.entry == nullptr) continue;
    cudaFuncAttributes attributes{};
    cudaError_t status = cudaFuncGetAttributes(&attributes, built.entry);
    if (status == cudaSuccess && has_shared_values(built.kernel)) {
      status = cudaFuncSetAttribute(built.entry, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    shared_bytes);
    }
    if (status != cudaSuccess) return status;
    architecture = attributes.ptxVersion;
  }
  return cudaSuccess;
}

template <typename T>
cudaError_t Kernels<T>::occupancy(const Launch& launch, int& blocks) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, find_entry<T>(launch),
                                                       launch.block_threads, launch.shared_bytes());
}

template <typename T>
cudaError_t Kernels<T>::run_tiles(const Launch& launch, const Batch<T>& batch, unsigned blocks,
                                  std::uint32_t job_parts, T* scratch, cudaStream_t stream) {
  Arguments<T> arguments = make_arguments(launch, batch, scratch);
  arguments.job_parts = job_parts;
  return Queue{stream}.launch(find_entry<T>(launch), blocks, launch.block_threads,
                              launch.shared_bytes(), &arguments);
}

template <typename T>
cudaError_t Kernels<T>::run_wave(const Launch& launch, const Batch<T>& batch, int step,
                                 std::size_t items, T* scratch, Queue& queue) {
  constexpr std::size_t kMostBlocks = 1 << 16;
  Arguments<T> arguments = make_arguments(launch, batch, scratch);
  arguments.step = step;
  const std::size_t threads = items * launch.tile_bytes / kPackBytes;
  const std::size_t blocks = std::clamp<std::size_t>(
      (threads + launch.block_threads - 1) / launch.block_threads, 1, kMostBlocks);
  return queue.launch(find_entry<T>(launch), {static_cast<unsigned>(blocks), arguments.job_tiles},
                      launch.block_threads, 0, &arguments);
}

}  // namespace dagmill::cuda
