#pragma once

// What the threads of one tile do together: bring its rows in, run a wave, and take them out.

#include "kernels/cuda/strips.cuh"

namespace dagmill::cuda {

/// Copies one tile of a job's inputs in, or of its outputs out.
template <typename Element, typename TileType, typename SlotOf>
DAGMILL_OP void exchange_tile(Rank rank, TileType tile, const StackView<Element>& stack,
                              std::uint32_t job, std::size_t tile_index, SlotOf slot_of) {
  const MatrixView<Element>& matrix = stack.first;
  const std::size_t first_row = tile_index * tile.rows();
  const std::size_t rows_left = matrix.rows - first_row;
  Element* const first = matrix.data + job * stack.stride + first_row * matrix.stride;
  const auto columns = static_cast<std::uint32_t>(matrix.columns);
  if constexpr (TileType::kRows > 1) {
    exchange_rows(rank, tile, first, matrix.stride,
                  rows_left < tile.rows() ? static_cast<std::uint32_t>(rows_left) : tile.rows(),
                  columns, slot_of);
  } else {
    for (std::uint32_t column = rank.thread; column < columns; column += rank.of) {
      auto& value = tile.lane(0)[slot_of(column)].at[0];
      if constexpr (std::is_const_v<Element>) {
        value = __ldg(first + column);
      } else {
        first[column] = value;
      }
    }
  }
}

template <typename T, typename TileType>
DAGMILL_OP void load_inputs(Rank rank, TileType tile, const Batch<T>& batch, std::uint32_t job,
                            std::size_t tile_index) {
  exchange_tile(rank, tile, batch.inputs, job, tile_index,
                [](std::uint32_t column) { return column; });
}

template <typename T, typename TileType>
DAGMILL_OP void store_outputs(Rank rank, TileType tile, const Batch<T>& batch, std::uint32_t job,
                              std::size_t tile_index, const std::uint32_t* slots) {
  exchange_tile(rank, tile, batch.outputs, job, tile_index,
                [=](std::uint32_t column) { return __ldg(slots + column); });
}

/// One thread's part in each wave of a tile.
///
/// With packs, the few consecutive threads that cover a slot between them are a set and compute the
/// same group, so a warp serves one group or several. With one row, each thread has its own node.
template <typename TileType>
class WaveRunner {
  using T = typename TileType::T;
  static constexpr bool kByNode = TileType::kRows == 1;

 public:
  DAGMILL_OP WaveRunner(Rank rank, TileType tile) : rank_(rank), tile_(tile) {
    const unsigned set_size = kByNode ? 1 : tile.slot_bytes / kPackBytes;
    set_ = rank.thread / set_size;
    set_count_ = rank.of / set_size;
    lane_ = tile.lane(rank.thread % set_size);
    lane_.bytes = held_in_register<TileType::kShared>(lane_.bytes);
  }

  /// Where a wave starts among the groups, or the nodes, that `run` takes.
  DAGMILL_OP static std::uint32_t start_of(const Job<T>& job, std::uint32_t wave) {
    return __ldg(kByNode ? &job.program.waves[wave].first_node
                         : &job.program.waves[wave].first_group);
  }

  DAGMILL_OP void run(const Batch<T>& batch, const Job<T>& job, std::uint32_t wave,
                      std::uint32_t first, std::uint32_t end) const {
    if constexpr (has_panels(TileType::kForm)) run_strips(batch, wave);
#pragma unroll 1
    for (std::uint32_t index = first + set_; index < end; index += set_count_) {
      if constexpr (kByNode) {
        run_node(Task(job, group_of(job, index), lane_), index);
      } else {
        run_group(Task(job, load_constant<Group>(job.program.groups + index), lane_));
      }
    }
  }

 private:
  // Neighbouring warps take the bands of one strip, and share its weights in L1.
  DAGMILL_OP void run_strips(const Batch<T>& batch, std::uint32_t wave) const {
    const unsigned bands = tile_.slot_bytes / kBandBytes;
    const std::uint32_t first = __ldg(batch.panels.wave_starts + wave);
    const std::uint32_t count = (__ldg(batch.panels.wave_starts + wave + 1) - first) * bands;
#pragma unroll 1
    for (std::uint32_t item = rank_.thread / kWarp; item < count; item += rank_.of / kWarp) {
      run_strip(batch, load_constant<Strip>(batch.panels.strips + first + item / bands), tile_,
                item % bands);
    }
  }

  Rank rank_;
  TileType tile_;
  typename TileType::Lane lane_;
  unsigned set_;
  unsigned set_count_;
};

/// Brings a small program into L1 with loads that overlap. Its waves would each begin with a chain
/// of dependent misses otherwise. `prefetch.global.L1` is no help: it reaches only L2.
template <Form kForm, typename T>
DAGMILL_OP void warm_cache(Rank rank, const Job<T>& job) {
  constexpr unsigned kSectorBytes = 32;
  constexpr std::size_t kMostBytes = 208 << 10;
  const ProgramView& program = job.program;
  const auto* const first = reinterpret_cast<const unsigned char*>(program.kinds);
  const std::size_t program_bytes =
      reinterpret_cast<const unsigned char*>(program.outputs + program.output_count) - first;
  const std::size_t weight_bytes = stages_weights(kForm) ? 0 : program.weight_count * sizeof(T);
  if (program_bytes + weight_bytes > kMostBytes) return;

  unsigned digest = 0;
  const auto touch = [&](const void* start, std::uint32_t bytes) {
#pragma unroll 4
    for (unsigned byte = rank.thread * kSectorBytes; byte < bytes; byte += rank.of * kSectorBytes) {
      digest ^= load_constant<unsigned>(static_cast<const unsigned char*>(start) + byte);
    }
  };
  touch(first, program_bytes);
  touch(job.weights, weight_bytes);
  pretend_to_use(digest);
}

/// A row of a launcher's table: the code of one kernel in one form.
struct Built {
  CudaKernel kernel;
  Form form;
  const void* entry;
};

}  // namespace dagmill::cuda
