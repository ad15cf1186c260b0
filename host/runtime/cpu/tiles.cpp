#include "host/runtime/cpu/tiles.hpp"

#include <algorithm>

#include "host/graph/message.hpp"
#include "host/runtime/machine.hpp"

namespace dagmill {

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const cpu::InstructionSet& set : cpu::instruction_sets()) names.emplace_back(set.name);
  return names;
}

const cpu::InstructionSet& instruction_set(const Tuning& tuning) {
  for (const cpu::InstructionSet& set : cpu::instruction_sets()) {
    if (tuning.instruction_set.empty() || tuning.instruction_set == set.name) return set;
  }
  refuse("this machine has no instruction set '", tuning.instruction_set, "'; its best is ",
         cpu::instruction_sets()[0].name);
}

bool gains_from_widest_tiles(const Program& program) {
  return 2 * program.grouped_edge_count < program.edge_count &&
         program.slot_count * cpu::kWidestTileBytes <= l2_cache_bytes();
}

template <typename T>
CpuTiles<T>::CpuTiles(const Tuning& tuning)
    : instruction_set_(instruction_set(tuning).name), kernels_(cpu_kernels<T>(tuning)) {
  const auto bytes = static_cast<std::size_t>(tuning.tile_bytes);
  if (bytes > 1 && bytes != cpu::kNarrowTileBytes && bytes != cpu::kWideTileBytes &&
      bytes != cpu::kWidestTileBytes) {
    refuse("the CPU has tiles of 1, 64, 256 and 512 bytes, not ", tuning.tile_bytes);
  }
  forced_rows_ = bytes == 1 ? 1 : bytes / sizeof(T);
}

template <typename T>
std::size_t CpuTiles<T>::tile_rows(const CpuJob<T>& job, std::size_t rows) const {
  constexpr std::size_t kLargestTile = std::size_t{64} << 20;
  if (forced_rows_ > 0) return forced_rows_;
  if (rows == 1) return 1;
  if (rows <= 2 * kNarrowRows || job.job.program.slot_count * cpu::kWideTileBytes > kLargestTile) {
    return kNarrowRows;
  }
  return job.likes_widest_tiles && rows >= kWidestRows ? kWidestRows : kWideRows;
}

template <typename T>
void CpuTiles<T>::run(const CpuJob<T>& job, MatrixView<const T> inputs, MatrixView<T> outputs,
                      T* values) const {
  for (std::size_t done = 0; done < inputs.rows;) {
    const std::size_t left = inputs.rows - done;
    const std::size_t tile = tile_rows(job, left);
    // Whole tiles now, and what is over by the rule again.
    const std::size_t count = left > tile ? left / tile * tile : left;
    cpu::Kernel<T> kernel = tile == 1 ? kernels_.single_row : kernels_.narrow;
    if (tile >= kWideRows) kernel = tile == kWideRows ? kernels_.wide : kernels_.widest;
    kernel(job.blocked && tile == kWideRows ? *job.blocked : job.job, inputs.slice(done, count),
           outputs.slice(done, count), values);
    done += count;
  }
}

template <typename T>
std::string CpuTiles<T>::describe(const CpuJob<T>& job, std::size_t rows, int threads) const {
  return concat("cpu (", instruction_set_, "): ", tile_rows(job, rows), "-row tiles on ", threads,
                threads == 1 ? " thread" : " threads");
}

template class CpuTiles<float>;
template class CpuTiles<double>;

}  // namespace dagmill
