#include "host/runtime/cpu_tiles.hpp"

#include <algorithm>

#include "host/graph/message.hpp"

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

template <typename T>
CpuTiles<T>::CpuTiles(const Tuning& tuning) : kernels_(cpu_kernels<T>(tuning)) {
  const auto bytes = static_cast<std::size_t>(tuning.tile_bytes);
  if (bytes > 1 && bytes != cpu::kNarrowTileBytes && bytes != cpu::kWideTileBytes) {
    refuse("the CPU has tiles of 1, ", cpu::kNarrowTileBytes, " and ", cpu::kWideTileBytes,
           " bytes, not ", tuning.tile_bytes);
  }
  forced_rows_ = bytes == 1 ? 1 : bytes / sizeof(T);
}

template <typename T>
std::size_t CpuTiles<T>::tile_rows(const ProgramView& program, std::size_t rows) const {
  constexpr std::size_t kLargestTile = std::size_t{64} << 20;
  if (forced_rows_ > 0) return forced_rows_;
  if (rows == 1) return 1;
  if (rows <= 2 * kNarrowRows || program.slot_count * cpu::kWideTileBytes > kLargestTile)
    return kNarrowRows;
  return kWideRows;
}

template <typename T>
void CpuTiles<T>::run(const Job<T>& job, MatrixView<const T> inputs, MatrixView<T> outputs,
                      T* values, const std::optional<Job<T>>& blocked) const {
  for (std::size_t done = 0; done < inputs.rows;) {
    const std::size_t left = inputs.rows - done;
    const std::size_t tile = tile_rows(job.program, left);
    // Whole tiles now, and what is over by the rule again.
    const std::size_t count = left > tile ? left / tile * tile : left;
    const cpu::Kernel<T> kernel = tile == 1             ? kernels_.single_row
                                  : tile == kNarrowRows ? kernels_.narrow
                                                        : kernels_.wide;
    kernel(blocked && tile == kWideRows ? *blocked : job, inputs.slice(done, count),
           outputs.slice(done, count), values);
    done += count;
  }
}

template class CpuTiles<float>;
template class CpuTiles<double>;

}  // namespace dagmill
