#include "host/runtime/cuda/plan.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "host/graph/message.hpp"

namespace dagmill::cuda {
namespace {

constexpr int kWarp = 32;
constexpr int kSmallestTile = 64;
constexpr int kConflictFreeTile = 128;  // A slot spans every bank, and a whole cache line.
constexpr int kLargestTile = 512;

void check_tuning(const Tuning& tuning) {
  const int bytes = tuning.tile_bytes;
  if (bytes != 0 && (bytes < kSmallestTile || bytes > kLargestTile ||
                     !std::has_single_bit(static_cast<unsigned>(bytes)))) {
    refuse("CUDA has tiles of 64, 128, 256 and 512 bytes, not ", bytes);
  }
  if (tuning.block_threads < 0 || tuning.block_threads % kWarp != 0) {
    refuse("block_threads is ", tuning.block_threads, ", but must be a multiple of ", kWarp);
  }
}

class Planner {
 public:
  Planner(const Profile& profile, Load load, const Gpu& gpu, const Tuning& tuning)
      : profile_(profile), load_(load), gpu_(gpu), tuning_(tuning) {}

  [[nodiscard]] Plan choose() const {
    Plan plan{.kernel = choose_kernel(), .form = form(), .slot_count = profile_.slot_count};
    if (tuning_.tile_bytes != 0) return shaped(plan, tuning_.tile_bytes);
    if (plan.kernel == CudaKernel::cached_tile && prefers_wide_cached_tiles())
      return shaped(plan, kLargestTile);
    if (plan.kernel != CudaKernel::shared_tile)
      return shaped(plan, tiles(kSmallestTile) > load_.jobs ? kConflictFreeTile : kSmallestTile);

    // Wider tiles spend fewer instructions on edge records, so they win unless threads are lost.
    Plan best = shaped(plan, kSmallestTile);
    for (int bytes = kConflictFreeTile;
         bytes <= kLargestTile && fits(bytes) && tiles(bytes / 2) > load_.jobs; bytes *= 2) {
      const Plan wider = shaped(plan, bytes);
      if (busy_threads(wider) >= 0.9 * busy_threads(best)) best = wider;
    }
    return best;
  }

 private:
  [[nodiscard]] Form form() const {
    if (profile_.needs_jobs_form) return Form::jobs;
    return 4 * profile_.grouped_edges > profile_.edges ? Form::grouped : Form::gather;
  }

  [[nodiscard]] bool fits(int tile_bytes) const {
    return std::size_t{profile_.slot_count} * tile_bytes <= gpu_.block_shared_bytes;
  }

  [[nodiscard]] std::size_t tiles(int tile_bytes) const {
    return load_.jobs * ((load_.rows * load_.value_bytes + tile_bytes - 1) / tile_bytes);
  }

  // Few tiles leave most multiprocessors idle, which the wave kernel mends at a launch for each
  // wave.
  [[nodiscard]] bool is_faster_by_waves() const {
    constexpr double kLaunchSeconds = 3.5e-6;
    constexpr double kGatherSeconds = 1e-9;  // Of one edge for one tile, on one multiprocessor.
    constexpr double kGroupedSeconds = 0.3e-9;
    constexpr double kCostOfL2 = 2;  // Against values that stay on the multiprocessor.
    const double one_tile = ((profile_.edges - profile_.grouped_edges) * kGatherSeconds +
                             profile_.grouped_edges * kGroupedSeconds) /
                            profile_.programs;
    const double rounds = static_cast<double>(tiles(kConflictFreeTile)) / gpu_.multiprocessors;
    const double launches =
        static_cast<double>(load_.jobs) * (profile_.waves / profile_.programs + 1);
    return launches * kLaunchSeconds + kCostOfL2 * rounds * one_tile < std::ceil(rounds) * one_tile;
  }

  // A graph of narrow waves, or of groups among many single nodes, spends its time at barriers and
  // on each node. If shared memory holds only one block, wide tiles hide that better, even from L2.
  [[nodiscard]] bool prefers_wide_cached_tiles() const {
    constexpr double kNarrowWave = 64;
    const bool is_uneven = form() == Form::grouped ? 4 * profile_.groups > profile_.nodes
                                                   : profile_.wave_groups() < kNarrowWave;
    return is_uneven && !fits(2 * kConflictFreeTile) &&
           tiles(kLargestTile) >= static_cast<std::size_t>(gpu_.multiprocessors);
  }

  [[nodiscard]] CudaKernel choose_kernel() const {
    if (tuning_.cuda_kernel != CudaKernel::automatic) return tuning_.cuda_kernel;
    if (is_faster_by_waves()) return CudaKernel::wave;
    if (prefers_wide_cached_tiles()) return CudaKernel::cached_tile;
    // The smallest tile's bank conflicts matter for long gathers; neighbouring groups share
    // sources.
    constexpr double kLongGather = 24;
    const bool avoids_conflicts =
        form() == Form::gather && profile_.edges > kLongGather * profile_.nodes;
    const int tile_bytes = tuning_.tile_bytes != 0 ? tuning_.tile_bytes
                           : avoids_conflicts      ? kConflictFreeTile
                                                   : kSmallestTile;
    return fits(tile_bytes) ? CudaKernel::shared_tile : CudaKernel::cached_tile;
  }

  // Enough for a whole wave, but no more than a block's share of the multiprocessor: several small
  // blocks fill each other's barriers.
  [[nodiscard]] int block_threads(const Plan& plan) const {
    constexpr int kWaveKernelThreads = 256;
    if (plan.kernel == CudaKernel::wave) return kWaveKernelThreads;
    double blocks = 1;
    if (plan.kernel == CudaKernel::shared_tile)
      blocks = std::max(1.0, blocks_by_memory_and_rows(plan));
    if (plan.kernel == CudaKernel::cached_tile && plan.form == Form::grouped &&
        plan.tile_bytes == kLargestTile)
      blocks = 2;
    const double wanted = std::min(wave_threads(plan), max_block_threads(plan.form) / blocks);
    return static_cast<int>(
        std::bit_ceil(static_cast<unsigned>(std::max<double>(wanted, 2 * kWarp))));
  }

  // The weights are staged if that costs a block no company.
  [[nodiscard]] Plan shaped(Plan plan, int tile_bytes) const {
    plan.tile_bytes = tile_bytes;
    plan.block_threads = tuning_.block_threads != 0 ? tuning_.block_threads : block_threads(plan);
    if (plan.kernel != CudaKernel::shared_tile || plan.form != Form::grouped) return plan;
    Plan staged = plan;
    staged.form = Form::staged;
    staged.weight_bytes = profile_.weight_count * load_.value_bytes / kPackBytes * kPackBytes;
    const bool is_reused = tiles(tile_bytes) >= 4 * static_cast<std::size_t>(gpu_.multiprocessors);
    return is_reused && staged.shared_bytes() <= gpu_.block_shared_bytes &&
                   busy_threads(staged) >= busy_threads(plan)
               ? staged
               : plan;
  }

  [[nodiscard]] double wave_threads(const Plan& plan) const {
    return profile_.wave_groups() * plan.tile_bytes / kPackBytes;
  }

  // How many blocks of the shared tile kernel a multiprocessor has room for, and tiles for.
  [[nodiscard]] double blocks_by_memory_and_rows(const Plan& plan) const {
    constexpr std::size_t kReservedBytes = 1024;  // Of shared memory, for each block.
    const std::size_t by_memory =
        (gpu_.block_shared_bytes + kReservedBytes) / (plan.shared_bytes() + kReservedBytes);
    return std::min(static_cast<double>(by_memory),
                    static_cast<double>(tiles(plan.tile_bytes)) / gpu_.multiprocessors);
  }

  // The threads of a multiprocessor that have work in a typical wave of that kernel.
  [[nodiscard]] double busy_threads(const Plan& plan) const {
    constexpr double kShareAfterConflicts = 0.75;
    const int by_registers = max_block_threads(plan.form) / plan.block_threads;
    const double blocks = std::min<double>(blocks_by_memory_and_rows(plan), by_registers);
    return blocks * std::min<double>(wave_threads(plan), plan.block_threads) *
           (plan.tile_bytes < kConflictFreeTile ? kShareAfterConflicts : 1);
  }

  const Profile& profile_;
  Load load_;
  const Gpu& gpu_;
  const Tuning& tuning_;
};

}  // namespace

void Profile::add(const Program& program) {
  slot_count = std::max(slot_count, program.slot_count);
  weight_count += program.weight_refs.size();
  ++programs;
  edges += static_cast<double>(program.edge_count);
  grouped_edges += static_cast<double>(program.grouped_edge_count);
  nodes += program.node_count;
  groups += static_cast<double>(program.groups.size());
  for (std::size_t wave = 1; wave < program.waves.size(); ++wave) {
    const double wave_size = program.waves[wave].first_group - program.waves[wave - 1].first_group;
    squared_wave_groups += wave_size * wave_size;
    ++waves;
  }
}

Plan choose_plan(const Profile& profile, Load load, const Gpu& gpu, const Tuning& tuning) {
  check_tuning(tuning);
  const Plan plan = Planner(profile, load, gpu, tuning).choose();
  if (plan.shared_bytes() > gpu.block_shared_bytes) {
    refuse(profile.slot_count, " live values in tiles of ", plan.tile_bytes, " bytes need ",
           plan.shared_bytes(), " bytes of shared memory, but a block of cuda:", gpu.ordinal,
           " has ", gpu.block_shared_bytes);
  }
  if (plan.block_threads > max_block_threads(plan.form)) {
    refuse("block_threads is ", plan.block_threads, ", but this model's kernel takes at most ",
           max_block_threads(plan.form));
  }
  return plan;
}

}  // namespace dagmill::cuda
