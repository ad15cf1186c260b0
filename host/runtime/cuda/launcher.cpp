#include "host/runtime/cuda/launcher.hpp"

#include <algorithm>

namespace dagmill::cuda {

struct WaveGraphs::Graph {
  std::shared_ptr<std::byte> values;
  std::shared_ptr<CUgraphExec_st> executable;
};

namespace {

template <typename T>
void queue_step(const Launch& launch, const Batch<T>& batch, int step, std::size_t items, T* values,
                Queue& queue) {
  check(Kernels<T>::run_wave(launch, batch, step, items, values, queue), "launching a kernel");
}

template <typename T>
void queue_inner_waves(const Launch& launch, const Tape& tape, const Batch<T>& batch, T* values,
                       Queue queue) {
  for (std::uint32_t wave = 0; wave < tape.view.wave_count; ++wave) {
    queue_step(launch, batch, static_cast<int>(wave), tape.wave_items(wave), values, queue);
  }
}

template <typename T>
Batch<T> slice_of(const Batch<T>& batch, std::size_t first_row, std::size_t rows) {
  return batch.with_rows(batch.inputs.first.slice(first_row, rows),
                         batch.outputs.first.slice(first_row, rows));
}

// For each slice of so many tiles: loads its inputs, lets `waves` queue them, and stores its
// outputs.
template <typename T, typename Waves>
void for_each_slice(const Launch& launch, const Batch<T>& batch, std::size_t tiles, T* values,
                    cudaStream_t stream, Waves waves) {
  const std::size_t slice_rows = tiles * launch.tile_bytes / sizeof(T);
  const auto last_step = static_cast<int>(batch.shared.program.wave_count);
  Queue queue{stream};
  for (std::size_t row = 0; row < batch.inputs.first.rows; row += slice_rows) {
    const Batch<T> slice =
        slice_of(batch, row, std::min(slice_rows, batch.inputs.first.rows - row));
    queue_step(launch, slice, -1, slice.inputs.first.columns, values, queue);
    waves(slice);
    queue_step(launch, slice, last_step, slice.outputs.first.columns, values, queue);
  }
}

template <typename T>
std::size_t slice_tiles(const Plan& plan, const Batch<T>& batch) {
  return even_share(plan.tile_count<T>(batch.inputs.first.rows),
                    std::min(plan.slice_bytes / plan.value_bytes(), kMostGridRows));
}

// Its nodes are added one by one: a stream capture would be spoilt by any other thread that waits
// for the device. The waves touch only the scratch, so they serve every slice of as many tiles.
template <typename T>
std::shared_ptr<WaveGraphs::Graph> record_waves(Gpu& gpu, const Plan& plan, const Tape& tape,
                                                const Batch<T>& batch, std::size_t tiles) {
  const auto recorded =
      std::make_shared<WaveGraphs::Graph>(allocate(gpu, tiles * plan.value_bytes()));
  cudaGraph_t graph = nullptr;
  check(cudaGraphCreate(&graph, 0), "making a graph");
  const std::unique_ptr<CUgraph_st, cudaError_t (*)(cudaGraph_t)> owned(graph, cudaGraphDestroy);
  queue_inner_waves(plan, tape, slice_of(batch, 0, tiles * plan.tile_bytes / sizeof(T)),
                    reinterpret_cast<T*>(recorded->values.get()), {.graph = graph});
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph, 0), "making a graph");
  recorded->executable = {executable, [ordinal = gpu.ordinal](cudaGraphExec_t doomed) {
                            clean_up(ordinal, [&] { succeeded(cudaGraphExecDestroy(doomed)); });
                          }};
  return recorded;
}

}  // namespace

std::pair<std::shared_ptr<WaveGraphs::Graph>, bool> WaveGraphs::borrow(const Key& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(recent_, key, [](const auto& entry) { return entry.first; });
  if (found == recent_.end()) return {nullptr, false};
  std::shared_ptr<Graph> graph = std::move(found->second);
  recent_.erase(found);
  return {std::move(graph), true};
}

void WaveGraphs::give_back(const Key& key, std::shared_ptr<Graph> graph) {
  constexpr std::size_t kMostKept = 6;  // Host rows alone come on three streams.
  const std::scoped_lock lock(mutex_);
  recent_.emplace_front(key, std::move(graph));
  if (recent_.size() > kMostKept) recent_.pop_back();
}

Scratch allocate_tiles(Gpu& gpu, std::size_t bytes, std::size_t& tiles, cudaStream_t stream,
                       std::size_t fewest) {
  for (;; tiles = std::max(fewest, tiles / 2 / fewest * fewest)) {
    try {
      return {gpu, tiles * bytes, stream};
    } catch (const OutOfMemory&) {
      if (tiles <= fewest) throw;
    }
  }
}

template <typename T>
void queue_tiles(Gpu& gpu, const Launch& launch, const Batch<T>& batch, cudaStream_t stream) {
  constexpr std::size_t kMostParts = std::size_t{1} << 30;
  constexpr std::size_t kMostScratch = std::size_t{4} << 30;
  std::size_t job_parts =
      std::min(launch.tile_count<T>(batch.inputs.first.rows), kMostParts / batch.job_count);
  std::size_t blocks = batch.job_count * job_parts;
  // A block that has scratch of its own, or weights to stage, stays and takes many tiles.
  if (launch.kernel == CudaKernel::cached_tile || stages_weights(launch.form)) {
    int resident = 0;
    check(Kernels<T>::occupancy(launch, resident), "planning a kernel");
    const std::size_t at_once =
        static_cast<std::size_t>(std::max(1, resident)) * gpu.multiprocessors;
    if (launch.form == Form::bound_jobs) {
      constexpr std::size_t kRounds = 2;  // So that the last one's idleness counts for less.
      job_parts = std::min(job_parts, kRounds * at_once / batch.job_count + 1);
      blocks = batch.job_count * job_parts;
    } else {
      blocks = std::min({blocks, at_once, kMostScratch / launch.value_bytes() + 1});
    }
  }
  const Scratch scratch = launch.kernel == CudaKernel::cached_tile
                              ? allocate_tiles(gpu, launch.value_bytes(), blocks, stream)
                              : Scratch();
  check(Kernels<T>::run_tiles(launch, batch, static_cast<unsigned>(blocks),
                              static_cast<std::uint32_t>(job_parts), scratch.as<T>(), stream),
        "launching a kernel");
}

template <typename T>
void queue_slice(const Launch& launch, const Tape& tape, const Batch<T>& batch, T* values,
                 cudaStream_t stream) {
  const std::size_t tiles = launch.tile_count<T>(batch.inputs.first.rows);
  if (launch.kernel != CudaKernel::wave) {
    return check(
        Kernels<T>::run_tiles(launch, batch, static_cast<unsigned>(tiles), 1, values, stream),
        "launching a kernel");
  }
  for_each_slice(launch, batch, tiles, values, stream, [&](const Batch<T>& slice) {
    queue_inner_waves(launch, tape, slice, values, {stream});
  });
}

template <typename T>
void queue_slices(Gpu& gpu, const Plan& plan, const Batch<T>& batch, cudaStream_t stream,
                  const std::function<void(T*, std::size_t)>& waves) {
  std::size_t tiles = slice_tiles(plan, batch);
  const Scratch scratch = allocate_tiles(gpu, plan.value_bytes(), tiles, stream);
  for_each_slice(plan, batch, tiles, scratch.as<T>(), stream,
                 [&](const Batch<T>& slice) { waves(scratch.as<T>(), slice.inputs.first.rows); });
}

template <typename T>
void queue_waves(Gpu& gpu, const Plan& plan, const Tape& tape, const Batch<T>& batch,
                 WaveGraphs* graphs, cudaStream_t stream) {
  constexpr std::size_t kFewestReplays = 4;
  constexpr std::size_t kMostGraphNodes = 4096;
  const auto launch_each = [&](T* values, std::size_t rows) {
    queue_inner_waves(plan, tape, slice_of(batch, 0, rows), values, {stream});
  };
  // The caller's own capture replays the launches anyway, and cannot take a graph.
  WaveGraphs::Key key{plan, slice_tiles(plan, batch)};
  if (graphs == nullptr || tape.view.wave_count < 2 || tape.view.wave_count > kMostGraphNodes ||
      key.tiles * plan.value_bytes() > gpu.l2_bytes || is_capturing(stream)) {
    return queue_slices<T>(gpu, plan, batch, stream, launch_each);
  }

  check(cudaStreamGetId(stream, &key.stream), "looking at a stream");
  auto [graph, has_come_before] = graphs->borrow(key);
  try {
    if (!graph && (has_come_before ||
                   plan.tile_count<T>(batch.inputs.first.rows) >= kFewestReplays * key.tiles)) {
      graph = record_waves(gpu, plan, tape, batch, key.tiles);
    }
  } catch (const OutOfMemory&) {  // NOLINT(bugprone-empty-catch): smaller slices may yet fit.
  }
  if (graph) {
    const InUse in_use(gpu.keeper, graph, stream);
    T* const values = reinterpret_cast<T*>(graph->values.get());
    cudaGraphExec_t executable = graph->executable.get();
    for_each_slice(plan, batch, key.tiles, values, stream, [&](const Batch<T>& slice) {
      const std::size_t rows = slice.inputs.first.rows;
      if (plan.tile_count<T>(rows) < key.tiles) return launch_each(values, rows);
      check(cudaGraphLaunch(executable, stream), "launching a graph");
    });
  } else {
    queue_slices<T>(gpu, plan, batch, stream, launch_each);
  }
  graphs->give_back(key, std::move(graph));
}

#define DAGMILL_INSTANTIATE(T)                                                              \
  template void queue_tiles(Gpu&, const Launch&, const Batch<T>&, cudaStream_t);            \
  template void queue_slice(const Launch&, const Tape&, const Batch<T>&, T*, cudaStream_t); \
  template void queue_slices(Gpu&, const Plan&, const Batch<T>&, cudaStream_t,              \
                             const std::function<void(T*, std::size_t)>&);                  \
  template void queue_waves(Gpu&, const Plan&, const Tape&, const Batch<T>&, WaveGraphs*,   \
                            cudaStream_t);
DAGMILL_INSTANTIATE(float)
DAGMILL_INSTANTIATE(double)
#undef DAGMILL_INSTANTIATE

}  // namespace dagmill::cuda
