#include "host/runtime/cpu/tape.hpp"

#include "host/compile/blocking.hpp"
#include "host/runtime/cpu/tiles.hpp"
#include "host/runtime/machine.hpp"
#include "host/runtime/thread_pool.hpp"

namespace dagmill {
namespace {

template <typename T>
CpuTape make_stage_tapes(const Staged& staged, const Options& options) {
  std::vector<cpu::StageTape> tapes(staged.bodies.size());
  parallel_for(tapes.size(), options.threads, [&](std::size_t stage) {
    tapes[stage] = cpu::make_stage_tape(staged.plan.stages[stage], staged.bodies[stage],
                                        options.tuning.group_width, options.threads);
  });
  const std::size_t lanes = cpu_kernels<T>(options.tuning).stage.vector_lanes;
  std::vector<cpu::CutPath<T>> paths(staged.plan.paths.size());
  parallel_for(paths.size(), options.threads,
               [&](std::size_t path) { paths[path] = {staged.plan.paths[path], lanes}; });
  return {.stages = std::move(tapes), .paths = std::move(paths)};
}

}  // namespace

std::size_t CpuTape::stage_bytes(std::size_t weight_bytes) const {
  std::size_t bytes = 0;
  for (const cpu::StageTape& tape : stages) {
    bytes += tape.program.bytes() + tape.program.weight_refs.size() * weight_bytes +
             std::span(tape.transfers).size_bytes();
  }
  return bytes;
}

CpuTape make_cpu_tape(const Executable& executable, const Options& options) {
  if (executable.staged) {
    return options.precision == Precision::float64
               ? make_stage_tapes<double>(*executable.staged, options)
               : make_stage_tapes<float>(*executable.staged, options);
  }
  // A fifth of the cache is left to the edges and the sums that stream through it.
  const std::size_t block_slots = l1_cache_bytes() * 4 / 5 / cpu::kWideTileBytes;
  return {block_for_cache(executable.program, static_cast<std::uint32_t>(block_slots))};
}

}  // namespace dagmill
