#include "host/runtime/cuda/plan.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>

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

}  // namespace

void Profile::add(const Program& program) {
  slot_count = std::max(slot_count, program.slot_count);
  edges += static_cast<double>(program.edge_count);
  grouped_edges += static_cast<double>(program.grouped_edge_count);
  groups += static_cast<double>(program.groups.size());
  waves += static_cast<double>(program.waves.size() - 1);
}

Plan choose_plan(const Profile& profile, std::size_t jobs, std::size_t row_bytes, const Gpu& gpu,
                 const Tuning& tuning) {
  check_tuning(tuning);
  Plan plan{.kernel = tuning.cuda_kernel, .slot_count = profile.slot_count};
  if (4 * profile.grouped_edges > profile.edges) plan.form = Form::grouped;
  if (profile.needs_jobs_form) plan.form = Form::jobs;
  if (const char* form = std::getenv("DAGMILL_FORM"))
    plan.form = static_cast<Form>(std::atoi(form));
  const auto fits = [&](int bytes) {
    return std::size_t{profile.slot_count} * bytes <= gpu.block_shared_bytes;
  };
  const auto tiles = [&](int bytes) { return jobs * ((row_bytes + bytes - 1) / bytes); };
  const auto multiprocessors = static_cast<std::size_t>(gpu.multiprocessors);
  const double wave_groups = profile.groups / std::max(1.0, profile.waves);
  const double wave_edges = profile.edges / std::max(1.0, profile.waves);

  if (plan.kernel == CudaKernel::automatic) {
    if (jobs == 1 && wave_edges > 16384 && 2 * tiles(kSmallestTile) < multiprocessors) {
      plan.kernel = CudaKernel::wave;
    } else {
      plan.kernel = fits(tuning.tile_bytes != 0 ? tuning.tile_bytes : kConflictFreeTile)
                        ? CudaKernel::shared_tile
                        : CudaKernel::cached_tile;
    }
  }

  plan.tile_bytes = tuning.tile_bytes;
  if (plan.tile_bytes == 0) {
    plan.tile_bytes = kConflictFreeTile;
    if (plan.kernel == CudaKernel::shared_tile) {
      while (plan.tile_bytes < kLargestTile && fits(8 * plan.tile_bytes) &&
             tiles(2 * plan.tile_bytes) >= 4 * multiprocessors)
        plan.tile_bytes *= 2;
      if (!fits(plan.tile_bytes)) plan.tile_bytes = kSmallestTile;
    }
    if (row_bytes <= kSmallestTile) plan.tile_bytes = kSmallestTile;
  }
  if (plan.shared_bytes() > gpu.block_shared_bytes) {
    refuse(profile.slot_count, " live values in tiles of ", plan.tile_bytes, " bytes need ",
           plan.shared_bytes(), " bytes of shared memory, but a block of cuda:", gpu.ordinal,
           " has ", gpu.block_shared_bytes);
  }

  plan.block_threads = tuning.block_threads;
  if (plan.block_threads == 0) {
    const double wanted =
        plan.kernel == CudaKernel::wave ? 128 : wave_groups * plan.tile_bytes / kPackBytes;
    plan.block_threads =
        static_cast<int>(std::clamp(std::ceil(wanted / kWarp) * kWarp, 64.0,
                                    static_cast<double>(max_block_threads(plan.form))));
  }
  if (plan.block_threads > max_block_threads(plan.form)) {
    refuse("block_threads is ", plan.block_threads, ", but this model's kernel takes at most ",
           max_block_threads(plan.form));
  }
  return plan;
}

}  // namespace dagmill::cuda
