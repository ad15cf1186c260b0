#pragma once

// Queues what a plan says.

#include <functional>
#include <list>
#include <mutex>

#include "host/runtime/cuda/plan.hpp"
#include "host/runtime/divide.hpp"

namespace dagmill::cuda {

inline constexpr std::size_t kMostGridRows = 65535;

/// The size of about equal shares of `count`, so that the last is no runt: from 1 to `most`.
constexpr std::size_t even_share(std::size_t count, std::size_t most) {
  return divide_up(count, divide_up(count, most > 0 ? most : 1));
}

/// Queues a batch on a tile kernel or the row kernel, with the scratch that it needs, or less if
/// memory is short.
template <typename T>
void queue_tiles(Gpu& gpu, const Launch& launch, const Batch<T>& batch, cudaStream_t stream);

/// Room for `tiles` tiles of `bytes` each or, if memory is short, for a half or a quarter of them
/// and so on, down to `fewest`: then `tiles` is lowered.
Scratch allocate_tiles(Gpu& gpu, std::size_t bytes, std::size_t& tiles, cudaStream_t stream,
                       std::size_t fewest = 1);

/// Queues a batch of one job on the cached tile kernel or the wave kernel. `values` has room for
/// all its tiles, whose slots stay there, as values[tile][slot][row].
template <typename T>
void queue_slice(const Launch& launch, const Tape& tape, const Batch<T>& batch, T* values,
                 cudaStream_t stream);

/// The wave kernel's launches for one slice, recorded as graphs with their scratch. A graph costs a
/// third as much for each wave. They all are for the same weights.
class WaveGraphs {
 public:
  struct Key {
    Plan plan;
    std::size_t tiles;
    unsigned long long stream;  ///< Its order lets one call after another use the scratch.
    friend bool operator==(const Key&, const Key&) = default;
  };
  struct Graph;

  /// Lends a graph, if it has one. Otherwise it tells whether the key has come before, and so is
  /// worth one.
  std::pair<std::shared_ptr<Graph>, bool> borrow(const Key& key);
  void give_back(const Key& key, std::shared_ptr<Graph> graph);

 private:
  std::mutex mutex_;
  std::list<std::pair<Key, std::shared_ptr<Graph>>> recent_;
};

/// Queues a batch of one job on the wave kernel, a slice of rows at a time.
template <typename T>
void queue_waves(Gpu& gpu, const Plan& plan, const Tape& tape, const Batch<T>& batch,
                 WaveGraphs* graphs, cudaStream_t stream);

/// Queues a batch of one job on whichever kernel that reads a tape the plan names.
template <typename T>
void queue_job(Gpu& gpu, const Plan& plan, const Tape& tape, const Batch<T>& batch,
               WaveGraphs* graphs, cudaStream_t stream) {
  if (plan.kernel != CudaKernel::wave) return queue_tiles(gpu, plan, batch, stream);
  queue_waves(gpu, plan, tape, batch, graphs, stream);
}

/// As `queue_waves`, but `waves(values, rows)` queues all that lies between loading a slice and
/// storing it.
template <typename T>
void queue_slices(Gpu& gpu, const Plan& plan, const Batch<T>& batch, cudaStream_t stream,
                  const std::function<void(T*, std::size_t)>& waves);

}  // namespace dagmill::cuda
