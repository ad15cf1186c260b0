#pragma once

#include <vector>

#include "host/runtime/cuda/plan.hpp"

namespace dagmill::cuda {

/// Adds a program and its weights to an upload. Returns the job as it will be on the device.
template <typename T>
Job<T> place_job(Upload& upload, const Program& program, const std::vector<T>& weights) {
  Job<T> job{program.view(), upload.place(weights), nullptr};
  job.program.kinds = upload.place(program.kinds);
  job.program.groups = upload.place(program.groups);
  job.program.runs = nullptr;  // Only the CPU uses them.
  job.program.waves = upload.place(program.waves);
  job.program.sources = upload.place(program.sources);
  if (program.slot_count <= kMostSharedSlots) {
    job.program.short_sources =
        upload.place(std::vector<ShortSlot>(program.sources.begin(), program.sources.end()));
  }
  job.program.targets = upload.place(program.targets);
  job.program.outputs = upload.place(program.outputs);
  return job;
}

/// Queues a batch on a tile kernel, with the scratch that it needs, or less if memory is short.
template <typename T>
void queue_tiles(const Gpu& gpu, const Plan& plan, const Batch<T>& batch, cudaStream_t stream);

/// Room for `tiles` tiles, or for as many as memory allows: then `tiles` is lowered.
Scratch allocate_tiles(const Gpu& gpu, const Plan& plan, std::size_t& tiles, cudaStream_t stream);

/// Queues one job on the cached tile kernel or the wave kernel, for as many rows as `values` has
/// tiles for. Their slots stay there, as values[tile][slot][row].
template <typename T>
void queue_slice(const Plan& plan, const Program& program, const Job<T>& job,
                 MatrixView<const T> inputs, MatrixView<T> outputs, T* values, cudaStream_t stream);

/// Queues one job on the wave kernel, a slice of rows at a time. `program` is the job's, on the
/// host.
template <typename T>
void queue_waves(const Gpu& gpu, const Plan& plan, const Program& program, const Job<T>& job,
                 MatrixView<const T> inputs, MatrixView<T> outputs, cudaStream_t stream);

}  // namespace dagmill::cuda
