#include "host/runtime/cuda/launcher.hpp"

#include <algorithm>
#include <memory>
#include <optional>

namespace dagmill::cuda {
namespace {

template <typename T>
std::size_t tile_count(const Plan& plan, std::size_t rows) {
  return (rows * sizeof(T) + plan.tile_bytes - 1) / plan.tile_bytes;
}

template <typename T>
void queue_inner_waves(const Plan& plan, const Program& program, const Batch<T>& batch, T* values,
                       Queue queue) {
  for (std::size_t wave = 0; wave + 1 < program.waves.size(); ++wave) {
    const std::size_t groups =
        program.waves[wave + 1].first_group - program.waves[wave].first_group;
    check(Kernels<T>::run_wave(plan, batch, static_cast<int>(wave), groups, values, queue),
          "launching a kernel");
  }
}

// Loads a slice's inputs, lets `inner` queue its waves, and stores its outputs.
template <typename T, typename Inner>
void queue_steps(const Plan& plan, const Batch<T>& batch, T* values, cudaStream_t stream,
                 Inner inner) {
  Queue queue{stream};
  check(Kernels<T>::run_wave(plan, batch, -1, batch.inputs.first.columns, values, queue),
        "launching a kernel");
  inner();
  const auto last_step = static_cast<int>(batch.shared.program.wave_count);
  check(Kernels<T>::run_wave(plan, batch, last_step, batch.outputs.first.columns, values, queue),
        "launching a kernel");
}

// Launches that are recorded once and replayed. They are added node by node: a stream capture would
// be spoilt by any other thread that waits for the device.
class Replay {
 public:
  template <typename Record>
  explicit Replay(Record record) {
    cudaGraph_t graph = nullptr;
    check(cudaGraphCreate(&graph, 0), "making a graph");
    const std::unique_ptr<CUgraph_st, cudaError_t (*)(cudaGraph_t)> owned(graph, cudaGraphDestroy);
    record(Queue{.graph = graph});
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiate(&executable, graph, 0), "making a graph");
    executable_.reset(executable);
  }

  void queue(cudaStream_t stream) const {
    check(cudaGraphLaunch(executable_.get(), stream), "launching a graph");
  }

 private:
  // The runtime frees one that is in flight once it has run.
  std::unique_ptr<CUgraphExec_st, cudaError_t (*)(cudaGraphExec_t)> executable_{
      nullptr, cudaGraphExecDestroy};
};

// A graph cannot be launched into the caller's own capture, which replays the launches anyway.
bool is_capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &status), "looking at a stream");
  return status != cudaStreamCaptureStatusNone;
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
  // A block that has scratch of its own, or weights to stage, stays and takes many tiles.
  if (plan.kernel == CudaKernel::cached_tile || plan.form == Form::staged) {
    int resident = 0;
    check(Kernels<T>::occupancy(plan, resident), "planning a kernel");
    blocks =
        std::min({blocks, static_cast<std::size_t>(std::max(1, resident)) * gpu.multiprocessors,
                  kMostScratch / plan.value_bytes() + 1});
  }
  const Scratch scratch = plan.kernel == CudaKernel::cached_tile
                              ? allocate_tiles(gpu, plan, blocks, stream)
                              : Scratch();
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
  queue_steps(plan, batch, values, stream,
              [&] { queue_inner_waves(plan, program, batch, values, {stream}); });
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

  T* const values = scratch.as<T>();

  // The waves touch only the scratch, so they are the same for every whole slice.
  constexpr std::size_t kFewestReplays = 4;
  constexpr std::size_t kMostGraphNodes = 4096;
  const bool replays = inputs.rows / slice_rows >= kFewestReplays && job.program.wave_count > 1 &&
                       job.program.wave_count <= kMostGraphNodes && !is_capturing(stream);
  std::optional<Replay> replay;
  for (std::size_t row = 0; row < inputs.rows; row += slice_rows) {
    const std::size_t rows = std::min(slice_rows, inputs.rows - row);
    const Batch<T> batch{
        .shared = job, .inputs = {inputs.slice(row, rows)}, .outputs = {outputs.slice(row, rows)}};
    const auto waves = [&](Queue queue) { queue_inner_waves(plan, program, batch, values, queue); };
    queue_steps(plan, batch, values, stream, [&] {
      if (!replays || rows < slice_rows) return waves({stream});
      (replay ? *replay : replay.emplace(waves)).queue(stream);
    });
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
