#include "host/runtime/cuda/launcher.hpp"

#include <algorithm>
#include <cstdlib>

namespace dagmill::cuda {
namespace {

template <typename T>
std::size_t tile_count(const Plan& plan, std::size_t rows) {
  return (rows * sizeof(T) + plan.tile_bytes - 1) / plan.tile_bytes;
}

}  // namespace

Scratch allocate_tiles(const Gpu& gpu, const Plan& plan, std::size_t& tiles, cudaStream_t stream) {
  for (;; tiles /= 2) {
    try {
      return {gpu, tiles * plan.value_bytes(), stream};
    } catch (const OutOfMemory&) {
      if (tiles == 1) throw;
    }
  }
}

template <typename T>
void queue_tiles(const Gpu& gpu, const Plan& plan, const Batch<T>& batch, cudaStream_t stream) {
  constexpr std::size_t kMostBlocks = std::size_t{1} << 30;
  constexpr std::size_t kMostScratch = std::size_t{4} << 30;
  std::size_t blocks =
      std::min(kMostBlocks, batch.job_count * tile_count<T>(plan, batch.inputs.first.rows));
  Scratch scratch;
  if (plan.kernel == CudaKernel::cached_tile) {
    int resident = 0;
    check(Kernels<T>::occupancy(plan, resident), "planning a kernel");
    blocks =
        std::min({blocks, static_cast<std::size_t>(std::max(1, resident)) * gpu.multiprocessors,
                  kMostScratch / plan.value_bytes() + 1});
    scratch = allocate_tiles(gpu, plan, blocks, stream);
  }
  check(Kernels<T>::run_tiles(plan, batch, static_cast<unsigned>(blocks), scratch.as<T>(), stream),
        "launching a kernel");
}

template <typename T>
void queue_slice(const Plan& plan, const Program& program, const Job<T>& job,
                 MatrixView<const T> inputs, MatrixView<T> outputs, T* values,
                 cudaStream_t stream) {
  const Batch<T> batch{.shared = job, .inputs = {inputs}, .outputs = {outputs}};
  if (plan.kernel != CudaKernel::wave) {
    const auto blocks = static_cast<unsigned>(tile_count<T>(plan, inputs.rows));
    return check(Kernels<T>::run_tiles(plan, batch, blocks, values, stream), "launching a kernel");
  }
  const auto wave_count = static_cast<int>(job.program.wave_count);
  for (int step = -1; step <= wave_count; ++step) {
    std::size_t items = step < 0 ? inputs.columns : outputs.columns;
    if (step >= 0 && step < wave_count)
      items = program.waves[step + 1].first_group - program.waves[step].first_group;
    check(Kernels<T>::run_wave(plan, batch, step, items, values, stream), "launching a kernel");
  }
}

template <typename T>
void queue_waves(const Gpu& gpu, const Plan& plan, const Program& program, const Job<T>& job,
                 MatrixView<const T> inputs, MatrixView<T> outputs, cudaStream_t stream) {
  constexpr std::size_t kMostGridRows = 65535;
  std::size_t tiles =
      std::clamp<std::size_t>(gpu.l2_bytes / 2 / plan.value_bytes(), 1,
                              std::min(kMostGridRows, tile_count<T>(plan, inputs.rows)));
  const Scratch scratch = allocate_tiles(gpu, plan, tiles, stream);
  const std::size_t slice_rows = tiles * plan.tile_bytes / sizeof(T);

  for (std::size_t row = 0; row < inputs.rows; row += slice_rows) {
    const std::size_t rows = std::min(slice_rows, inputs.rows - row);
    queue_slice(plan, program, job, inputs.slice(row, rows), outputs.slice(row, rows),
                scratch.as<T>(), stream);
  }
}

template void queue_tiles(const Gpu&, const Plan&, const Batch<float>&, cudaStream_t);
template void queue_tiles(const Gpu&, const Plan&, const Batch<double>&, cudaStream_t);
template void queue_slice(const Plan&, const Program&, const Job<float>&, MatrixView<const float>,
                          MatrixView<float>, float*, cudaStream_t);
template void queue_slice(const Plan&, const Program&, const Job<double>&, MatrixView<const double>,
                          MatrixView<double>, double*, cudaStream_t);
template void queue_waves(const Gpu&, const Plan&, const Program&, const Job<float>&,
                          MatrixView<const float>, MatrixView<float>, cudaStream_t);
template void queue_waves(const Gpu&, const Plan&, const Program&, const Job<double>&,
                          MatrixView<const double>, MatrixView<double>, cudaStream_t);

}  // namespace dagmill::cuda
