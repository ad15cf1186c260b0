#pragma once

// The kernel that takes tiles of lanes through a stage, and its launcher.

#include <array>

#include "kernels/cuda/stages.hpp"
#include "kernels/cuda/waves.cuh"

namespace dagmill::cuda {

template <typename T>
struct StageArguments {
  StageBatch<T> batch;
  StagePart part;
  T* scratch;
  std::size_t tile_values;  // The room of one tile.
  std::uint32_t job_tiles;
  std::uint32_t slot_bytes;
};

template <typename T>
DAGMILL_OP void load_lane(const PortView& ports, const Load& load, const T* frame,
                          std::uint32_t lane, T* column, std::uint32_t tile_lanes) {
  const std::int32_t offset = frame != nullptr ? __ldg(ports.offsets + load.path + lane) : -1;
  const T padding = load.pads_with_lowest != 0 ? -INFINITY : 0;
  T values[Load::kInputs];
#pragma unroll
  for (int i = 0; i < Load::kInputs; ++i) {
    values[i] = offset < 0 ? padding : __ldg(frame + (load.addresses[i] + offset));
  }
#pragma unroll
  for (int i = 0; i < Load::kInputs; ++i) {
    column[std::size_t{load.slots[i]} * tile_lanes] = values[i];
  }
}

// A step's loads and stores. Here a thread has one lane and not a pack, so that a warp's accesses
// to a path, to the frame and to a slot are each contiguous. Lanes past the job's end are padding.
// Inlined, its loop invariants stay alive through the wave, and the `gather` form spills.
template <typename T, typename TileType>
__device__ __attribute__((noinline)) void exchange_lanes(Rank rank, TileType tile,
                                                         const StageBatch<T>& batch,
                                                         std::uint32_t job,
                                                         std::uint32_t first_lane,
                                                         std::uint32_t step) {
  const PortView& ports = batch.ports;
  const auto first = load_constant<StageStep>(ports.steps + step);
  const auto end = load_constant<StageStep>(ports.steps + step + 1);
  if (first.first_load == end.first_load && first.first_store == end.first_store) return;

  const unsigned set_size = tile.rows() < kWarp ? tile.rows() : kWarp;
  const unsigned set = rank.thread / set_size;
  const unsigned set_count = rank.of / set_size;
  const std::uint32_t frame_lanes = batch.frames.slice_rows * batch.row_lanes;
#pragma unroll 1
  for (unsigned in_tile = rank.thread % set_size; in_tile < tile.rows(); in_tile += set_size) {
    const std::uint32_t overall = job * batch.row_lanes + first_lane + in_tile;
    const std::uint32_t lane = overall % frame_lanes;
    T* const frame = first_lane + in_tile < batch.job_lanes
                         ? batch.frames.first + overall / frame_lanes * batch.frames.stride
                         : nullptr;
    T* const column = reinterpret_cast<T*>(tile.bytes) + in_tile;
#pragma unroll 2
    for (std::uint32_t i = first.first_load + set; i < end.first_load; i += set_count) {
      load_lane(ports, load_constant<Load>(ports.loads + i), frame, lane, column, tile.rows());
    }
    if (frame == nullptr) continue;
#pragma unroll 4
    for (std::uint32_t i = first.first_store + set; i < end.first_store; i += set_count) {
      const auto store = load_constant<Store>(ports.stores + i);
      frame[store.address + lane] = column[std::size_t{store.slot} * tile.rows()];
    }
  }
}

// For a wave with too few groups to fill the device: each node gets a set of threads.
template <typename T, typename TileType>
DAGMILL_OP void run_nodes(Rank rank, TileType tile, const Job<T>& job, std::uint32_t wave) {
  const unsigned set_size = tile.slot_bytes / kPackBytes;
  const std::uint32_t end = __ldg(&job.program.waves[wave + 1].first_node);
#pragma unroll 1
  for (std::uint32_t node = __ldg(&job.program.waves[wave].first_node) + rank.thread / set_size;
       node < end; node += rank.of / set_size) {
    run_node(Task(job, group_of(job, node), tile.lane(rank.thread % set_size)), node);
  }
}

// Column x of the blocks takes one tile after another through some steps. As a tile kernel it is
// one block and takes all steps; as the wave kernel it is many, and takes one.
//
// Layout    values[slot][lane], in shared memory or in the column's own part of `scratch`.
// Requires  `Launch::shared_bytes` of dynamic shared memory.
// Sync      one barrier a step. A stage never writes where it reads in the frame.
template <typename T, CudaKernel kKernel, Form kForm>
__global__ void __launch_bounds__(max_block_threads(kKernel, kForm), 1)
    stage_kernel(const __grid_constant__ StageArguments<T> arguments) {
  using TileType = Tile<T, kKernel, kForm>;
  const StageBatch<T>& batch = arguments.batch;
  const StagePart& part = arguments.part;
  T* const values = TileType::kShared ? dynamic_shared<T>()
                                      : arguments.scratch + blockIdx.x * arguments.tile_values;
  const TileType tile{reinterpret_cast<unsigned char*>(values), arguments.slot_bytes};
  const Rank rank = TileType::kShared
                        ? Rank{threadIdx.x, blockDim.x}
                        : Rank{blockIdx.y * blockDim.x + threadIdx.x, gridDim.y * blockDim.x};
  const WaveRunner runner(rank, tile);

  for (std::uint32_t index = part.first_tile + blockIdx.x; index < part.end_tile;
       index += gridDim.x) {
    const std::uint32_t job_index = index / arguments.job_tiles;
    Job<T> job = batch.program.shared;
    if constexpr (has_many_jobs(kForm)) {
      job.theta = batch.frames.of_row(job_index, batch.weight_stride);
    }
    for (std::uint32_t step = part.first_step; step < part.end_step; ++step) {
      exchange_lanes(rank, tile, batch, job_index, index % arguments.job_tiles * tile.rows(), step);
      if (const std::uint32_t wave = step - 1; wave < job.program.wave_count) {
        if constexpr (takes_nodes(kForm)) {
          run_nodes(rank, tile, job, wave);
        } else {
          runner.run(batch.program, job, wave, runner.start_of(job, wave),
                     runner.start_of(job, wave + 1));
        }
      }
      __syncthreads();
    }
  }
}

template <typename T, CudaKernel kKernel, Form kForm>
Built build_for_stages() {
  return {kKernel, kForm, entry_of(stage_kernel<T, kKernel, kForm>)};
}

// The cached tile kernel's code serves as the wave kernel too.
template <typename T>
const auto& built_stage_kernels() {
  using enum CudaKernel;
  using enum Form;
  // clang-format off
  static const std::array built = {
      build_for_stages<T, shared_tile, gather>(),       build_for_stages<T, cached_tile, gather>(),
      build_for_stages<T, shared_tile, grouped>(),      build_for_stages<T, cached_tile, grouped>(),
      build_for_stages<T, shared_tile, grouped_jobs>(), build_for_stages<T, cached_tile, grouped_jobs>(),
                                                        build_for_stages<T, cached_tile, gather_jobs>()};
  // clang-format on
  return built;
}

template <typename T>
cudaError_t StageKernels<T>::load(int shared_bytes) {
  for (const Built& built : built_stage_kernels<T>()) {
    const cudaError_t status =
        cudaFuncSetAttribute(built.entry, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             has_shared_values(built.kernel) ? shared_bytes : 0);
    if (status != cudaSuccess) return status;
  }
  return cudaSuccess;
}

template <typename T>
cudaError_t StageKernels<T>::run(const Launch& launch, const StageBatch<T>& batch,
                                 const StagePart& part, T* scratch, cudaStream_t stream) {
  const StageArguments<T> arguments{
      .batch = batch,
      .part = part,
      .scratch = scratch,
      .tile_values = launch.value_bytes() / sizeof(T),
      .job_tiles = static_cast<std::uint32_t>(launch.tile_count<T>(batch.job_lanes)),
      .slot_bytes = static_cast<std::uint32_t>(launch.tile_bytes)};
  const CudaKernel kernel =
      has_shared_values(launch.kernel) ? CudaKernel::shared_tile : CudaKernel::cached_tile;
  for (const Built& built : built_stage_kernels<T>()) {
    if (built.kernel != kernel || built.form != launch.form) continue;
    return Queue{stream}.launch(built.entry, {part.tiles_at_once, part.tile_blocks},
                                launch.block_threads, launch.shared_bytes(), &arguments);
  }
  return cudaErrorInvalidDeviceFunction;
}

}  // namespace dagmill::cuda
