#include "host/runtime/cpu/tape.hpp"

#include "host/compile/blocking.hpp"
#include "host/runtime/machine.hpp"
#include "kernels/cpu/kernels.hpp"

namespace dagmill {

CpuTape make_cpu_tape(const Program& program) {
  // A fifth of the cache is left to the edges and the sums that stream through it.
  const std::size_t block_slots = l1_cache_bytes() * 4 / 5 / cpu::kWideTileBytes;
  return {block_for_cache(program, static_cast<std::uint32_t>(block_slots))};
}

}  // namespace dagmill
