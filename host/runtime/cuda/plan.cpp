#include "host/runtime/cuda/plan.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "host/graph/message.hpp"
#include "kernels/cuda/stages.hpp"

namespace dagmill::cuda {
namespace {

constexpr int kSmallestTile = 64;
constexpr int kConflictFreeTile = 128;  // A slot spans every bank, and a whole cache line.
constexpr int kLargestTile = 512;
constexpr std::size_t kMostPlans = 48;

// Rough times on an H100. A race corrects what they get wrong.
constexpr double kLaunchSeconds = 3.5e-6;
constexpr double kBarrierSeconds = 0.6e-6;  // With the loads that begin a wave.
constexpr double kGatherSeconds = 1e-9;     // Of one edge for one tile, on one multiprocessor.
constexpr double kGroupedSeconds = 0.3e-9;
constexpr double kRowEdgeSeconds = 0.08e-9;  // Of one edge in the row kernel.
constexpr double kCostOfL2 = 2;              // Against values that stay on the multiprocessor.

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

// The plans for one tape.
class Planner {
 public:
  Planner(const Profile& profile, std::size_t tape, CallSize call_size, const Card& card,
          const Tuning& tuning)
      : profile_(profile), tape_(tape), load_(call_size), card_(card), tuning_(tuning) {}

  [[nodiscard]] Plan guess() const {
    const CudaKernel kernel = choose_kernel();
    if (tuning_.tile_bytes != 0) return shaped(kernel, tuning_.tile_bytes);
    if (kernel == CudaKernel::cached_tile && prefers_wide_cached_tiles()) {
      return shaped(kernel, kLargestTile);
    }
    if (kernel != CudaKernel::shared_tile) {
      return shaped(kernel, is_filled(kConflictFreeTile) ? kConflictFreeTile : smallest_tile());
    }

    // Wider tiles spend fewer instructions on edge records, so they win unless threads are lost.
    Plan best = shaped(kernel, smallest_tile());
    for (int bytes = 2 * smallest_tile(); bytes <= kLargestTile && fits(bytes) && is_filled(bytes);
         bytes *= 2) {
      const Plan wider = shaped(kernel, bytes);
      if (busy_threads(wider) >= 0.9 * busy_threads(best)) best = wider;
    }
    return best;
  }

  // Every kernel and tile that has a chance, each with the block that suits it and its neighbours.
  void add_rivals(std::vector<Plan>& plans, double guessed_seconds) const {
    constexpr double kHopeless = 3;
    const auto add = [&](const Plan& plan) {
      if (is_allowed(plan) && seconds(plan) < kHopeless * guessed_seconds &&
          std::ranges::count(plans, plan) == 0) {
        plans.push_back(plan);
      }
    };
    const auto add_blocks = [&](Plan plan) {
      const int threads = plan.block_threads;
      for (const int other : {threads, threads / 2, threads * 2}) {
        plan.block_threads = other;
        add(plan);
      }
    };
    add_blocks(shaped(CudaKernel::row, 0));
    for (int bytes = kLargestTile; bytes >= smallest_tile(); bytes /= 2) {
      if (bytes > smallest_tile() && !is_filled(bytes)) continue;
      add_blocks(shaped(CudaKernel::shared_tile, bytes));
      Plan other = shaped(CudaKernel::shared_tile, bytes);
      if (other.form == Form::gather_jobs) {
        other.form = Form::grouped_jobs;
        add(other);
      }
      if (bytes == kSmallestTile && is_filled(kConflictFreeTile)) continue;
      add_blocks(shaped(CudaKernel::cached_tile, bytes));
      Plan by_waves = shaped(CudaKernel::wave, bytes);
      add(by_waves);
      if (groups_give_under(by_waves, 8 * kWarp)) {
        Plan other_form = by_waves;
        other_form.form = takes_nodes(by_waves.form) ? form(CudaKernel::wave) : Form::gather_jobs;
        other_form.block_threads = block_threads(other_form);
        add(other_form);
      }
      if (load_.purpose != Purpose::gradient &&
          tiles(bytes) / load_.jobs * by_waves.value_bytes() > by_waves.slice_bytes) {
        by_waves.slice_bytes = kLargeSliceBytes;
        add(by_waves);
      }
    }
  }

  [[nodiscard]] double seconds(const Plan& plan) const {
    const double waves = profile_.waves / profile_.programs + 1;
    const double rounds = static_cast<double>(tiles(kConflictFreeTile)) / card_.multiprocessors;
    if (plan.kernel == CudaKernel::wave) {
      return static_cast<double>(is_stage() ? 1 : load_.jobs) * waves * kLaunchSeconds +
             kCostOfL2 * rounds * tile_seconds();
    }
    if (plan.kernel == CudaKernel::row) {
      const double row_rounds =
          static_cast<double>(load_.jobs * load_.rows) / card_.multiprocessors;
      const int company = max_block_threads(plan.kernel, plan.form) / plan.block_threads;
      return kLaunchSeconds + std::ceil(row_rounds / company) * waves * kBarrierSeconds / 2 +
             std::ceil(row_rounds) * profile_.edges / profile_.programs * kRowEdgeSeconds;
    }
    const double company = std::max(1.0, static_cast<double>(card_.block_shared_bytes) /
                                             (profile_.slot_count * double{kConflictFreeTile}));
    return kLaunchSeconds + std::ceil(rounds) * tile_seconds() +
           std::ceil(rounds / company) * waves * kBarrierSeconds;
  }

  [[nodiscard]] bool fits(const Plan& plan) const {
    return plan.shared_bytes() <= card_.block_shared_bytes &&
           (!has_shared_values(plan.kernel) || profile_.slot_count <= kMostSharedSlots);
  }

 private:
  [[nodiscard]] bool is_stage() const { return load_.purpose == Purpose::stage; }
  [[nodiscard]] bool has_groups() const { return 4 * profile_.grouped_edges > profile_.edges; }
  [[nodiscard]] int smallest_tile() const {
    return profile_.math == Math::exact ? kSmallestTile : kBandBytes;
  }
  [[nodiscard]] bool fits(int tile_bytes) const {
    return std::size_t{profile_.slot_count} * tile_bytes <= card_.block_shared_bytes;
  }
  [[nodiscard]] std::size_t tiles(int tile_bytes) const {
    return load_.jobs * ((load_.rows * load_.value_bytes + tile_bytes - 1) / tile_bytes);
  }
  // Whether the rows would not all fit in a tile of half the size.
  [[nodiscard]] bool is_filled(int tile_bytes) const { return tiles(tile_bytes / 2) > load_.jobs; }
  [[nodiscard]] double tile_seconds() const {
    return ((profile_.edges - profile_.grouped_edges) * kGatherSeconds +
            profile_.grouped_edges * kGroupedSeconds) /
           profile_.programs;
  }

  // The patches of a gradient read the values afterwards, and panels need a band of rows.
  [[nodiscard]] bool can_use(CudaKernel kernel) const {
    if (load_.purpose == Purpose::gradient) return !has_shared_values(kernel);
    return kernel != CudaKernel::row || (profile_.math == Math::exact && !is_stage());
  }
  [[nodiscard]] CudaKernel pinned_kernel() const {
    const CudaKernel kernel = tuning_.cuda_kernel;
    if (kernel == CudaKernel::generated || kernel == CudaKernel::baked)
      return CudaKernel::automatic;
    return can_use(kernel) ? kernel : CudaKernel::cached_tile;
  }
  [[nodiscard]] bool is_allowed(const Plan& plan) const {
    const CudaKernel pinned = pinned_kernel();
    return can_use(plan.kernel) && fits(plan) && plan.block_threads >= kWarp &&
           plan.block_threads <= max_block_threads(plan.kernel, plan.form) &&
           (pinned == CudaKernel::automatic || pinned == plan.kernel) &&
           (tuning_.tile_bytes == 0 || tuning_.tile_bytes == plan.tile_bytes) &&
           (tuning_.block_threads == 0 || tuning_.block_threads == plan.block_threads);
  }

  // A graph of narrow waves, or of groups among many single nodes, spends its time at barriers and
  // on each node. If shared memory holds only one block, wide tiles hide that better, even from L2.
  [[nodiscard]] bool prefers_wide_cached_tiles() const {
    constexpr double kNarrowWave = 64;
    const bool is_uneven =
        has_groups() ? 4 * profile_.groups > profile_.nodes : profile_.wave_groups() < kNarrowWave;
    return is_uneven && !fits(2 * kConflictFreeTile) &&
           tiles(kLargestTile) >= static_cast<std::size_t>(card_.multiprocessors);
  }

  [[nodiscard]] CudaKernel choose_tile_kernel() const {
    if (!can_use(CudaKernel::shared_tile) || prefers_wide_cached_tiles()) {
      return CudaKernel::cached_tile;
    }
    // The smallest tile's bank conflicts matter for long gathers; neighbouring groups share
    // sources.
    constexpr double kLongGather = 24;
    const bool avoids_conflicts = !has_groups() && profile_.edges > kLongGather * profile_.nodes;
    const int tile_bytes = std::max(smallest_tile(), tuning_.tile_bytes != 0 ? tuning_.tile_bytes
                                                     : avoids_conflicts      ? kConflictFreeTile
                                                                             : 0);
    return fits(tile_bytes) ? CudaKernel::shared_tile : CudaKernel::cached_tile;
  }

  // Few tiles leave most multiprocessors idle. The wave kernel mends that at a launch for each
  // wave, and the row kernel by giving each row a block.
  [[nodiscard]] CudaKernel choose_kernel() const {
    if (pinned_kernel() != CudaKernel::automatic) return pinned_kernel();
    Plan best = shaped(choose_tile_kernel(), kConflictFreeTile);
    for (const CudaKernel kernel : {CudaKernel::wave, CudaKernel::row}) {
      const Plan plan = shaped(kernel, kConflictFreeTile);
      if ((kernel == CudaKernel::wave || is_allowed(plan)) && seconds(plan) < seconds(best)) {
        best = plan;
      }
    }
    return best.kernel;
  }

  [[nodiscard]] Form form(CudaKernel kernel) const {
    if (profile_.math != Math::exact)
      return profile_.math == Math::fp16 ? Form::fp16 : Form::bf16x3;
    if (load_.purpose == Purpose::gradient) return Form::backward;
    if (kernel == CudaKernel::row) return Form::gather_jobs;
    const bool has_one_program = kernel == CudaKernel::wave || is_stage();
    if (has_one_program && profile_.reads_theta) return Form::grouped_jobs;
    if (has_one_program || load_.purpose == Purpose::model) {
      return has_groups() ? Form::grouped : Form::gather;
    }
    return has_groups() ? Form::grouped_jobs : Form::gather_jobs;
  }

  // Enough for a whole wave, but no more than a block's share of the multiprocessor: several small
  // blocks fill each other's barriers.
  [[nodiscard]] int block_threads(const Plan& plan) const {
    constexpr int kWaveKernelThreads = 256;
    const int most = max_block_threads(plan.kernel, plan.form);
    if (tuning_.block_threads != 0) {
      return load_.purpose == Purpose::gradient ? std::min(tuning_.block_threads, most)
                                                : tuning_.block_threads;
    }
    if (plan.kernel == CudaKernel::wave && is_stage()) {
      // Smaller blocks spread a narrow wave over more multiprocessors.
      return static_cast<int>(std::bit_floor(static_cast<unsigned>(
          std::clamp<double>(spread(plan, wave_threads(plan)), 2 * kWarp, kWaveKernelThreads))));
    }
    if (plan.kernel == CudaKernel::wave) return kWaveKernelThreads;
    double blocks = 1;
    if (has_shared_values(plan.kernel)) blocks = std::max(1.0, blocks_by_memory_and_rows(plan));
    if (plan.kernel == CudaKernel::cached_tile && has_groups() && plan.tile_bytes == kLargestTile) {
      blocks = 2;
    }
    double wanted = wave_threads(plan);
    // Those beyond a wave's nodes bring in the program and the weights.
    if (plan.kernel == CudaKernel::row)
      wanted = std::max(wanted, profile_.edges / profile_.programs / 16);
    wanted = std::max<double>(std::min(wanted, most / blocks), 2 * kWarp);
    return static_cast<int>(std::bit_ceil(static_cast<unsigned>(wanted)));
  }

  [[nodiscard]] Plan shaped(CudaKernel kernel, int tile_bytes) const {
    Plan plan{{.kernel = kernel,
               .form = form(kernel),
               .tile_bytes = kernel == CudaKernel::row ? static_cast<int>(load_.value_bytes)
                                                       : std::max(tile_bytes, smallest_tile()),
               .slot_count = profile_.slot_count},
              tape_,
              kernel == CudaKernel::wave ? card_.l2_bytes / 2 : 0};
    if (groups_give_under(plan, kWarp)) plan.form = Form::gather_jobs;
    plan.block_threads = block_threads(plan);
    if (!has_shared_values(kernel) || is_stage()) return plan;

    Plan staged = plan;
    staged.weight_bytes = profile_.weight_count * load_.value_bytes / kPackBytes * kPackBytes;
    if (load_.purpose == Purpose::checkpoints && !profile_.reads_theta) {
      staged.form = Form::bound_jobs;
      staged.block_threads = block_threads(staged);
      return fits(staged) ? staged : plan;
    }
    // One model's weights are staged if that costs a block no company.
    staged.form = Form::staged;
    const bool is_reused =
        tiles(plan.tile_bytes) >= 4 * static_cast<std::size_t>(card_.multiprocessors);
    return plan.form == Form::grouped && is_reused && fits(staged) &&
                   busy_threads(staged) >= busy_threads(plan)
               ? staged
               : plan;
  }

  [[nodiscard]] double wave_threads(const Plan& plan) const {
    const double nodes = profile_.wave_groups() * profile_.nodes / std::max(1.0, profile_.groups);
    if (plan.kernel == CudaKernel::row) return nodes;
    return (is_stage() && takes_nodes(plan.form) ? nodes : profile_.wave_groups()) *
           plan.tile_bytes / kPackBytes;
  }

  // What a multiprocessor gets in the wave kernel, of so many threads for each tile.
  [[nodiscard]] double spread(const Plan& plan, double threads) const {
    return threads * static_cast<double>(tiles(plan.tile_bytes)) / card_.multiprocessors;
  }

  // Whether a stage's register groups leave a multiprocessor with fewer threads than this. Then
  // each of their nodes may do better with threads of its own.
  [[nodiscard]] bool groups_give_under(const Plan& plan, double threads) const {
    const double full_groups = (profile_.nodes - profile_.groups) / (kMaxWidth - 1);
    return is_stage() && plan.kernel == CudaKernel::wave && has_groups() &&
           profile_.slot_count <= kMostSharedSlots &&
           spread(plan, full_groups * plan.tile_bytes / kPackBytes) < threads;
  }

  // How many blocks with values in shared memory a multiprocessor has room for, and tiles for.
  [[nodiscard]] double blocks_by_memory_and_rows(const Plan& plan) const {
    constexpr std::size_t kReservedBytes = 1024;  // Of shared memory, for each block.
    const std::size_t by_memory =
        (card_.block_shared_bytes + kReservedBytes) / (plan.shared_bytes() + kReservedBytes);
    return std::min(static_cast<double>(by_memory),
                    static_cast<double>(tiles(plan.tile_bytes)) / card_.multiprocessors);
  }

  // The threads of a multiprocessor that have work in a typical wave of the shared tile kernel.
  [[nodiscard]] double busy_threads(const Plan& plan) const {
    constexpr double kShareAfterConflicts = 0.75;
    const int by_registers = max_block_threads(plan.kernel, plan.form) / plan.block_threads;
    const double blocks = std::min<double>(blocks_by_memory_and_rows(plan), by_registers);
    return blocks * std::min<double>(wave_threads(plan), plan.block_threads) *
           (plan.tile_bytes < kConflictFreeTile ? kShareAfterConflicts : 1);
  }

  const Profile& profile_;
  std::size_t tape_;
  CallSize load_;
  const Card& card_;
  const Tuning& tuning_;
};

}  // namespace

void Profile::add(const Tape& tape) {
  const Program& program = *tape.program;
  slot_count = std::max(slot_count, program.slot_count);
  weight_count += program.weight_refs.size();
  ++programs;
  edges += static_cast<double>(program.edge_count);
  grouped_edges +=
      static_cast<double>(tape.panels ? program.edge_count : program.grouped_edge_count);
  nodes += program.node_count;
  for (std::uint32_t wave = 0; wave < program.wave_count(); ++wave) {
    const auto items = static_cast<double>(tape.wave_items(wave));
    groups += items;
    squared_wave_groups += items * items;
    ++waves;
  }
  reads_theta |= std::ranges::any_of(program.kinds, &Kind::in_theta);
  if (tape.panels) math = tape.panels->math;
}

std::vector<Plan> make_plans(std::span<const Profile> tapes, CallSize call_size, const Card& card,
                             const Tuning& tuning) {
  check_tuning(tuning);
  const auto planner = [&](std::size_t tape) {
    return Planner(tapes[tape], tape, call_size, card, tuning);
  };
  // What the times leave out: a tape earns its place by bringing values, or weights, on chip.
  const auto merit = [&](const Plan& plan) {
    const double bonus = plan.form == Form::bound_jobs            ? 2
                         : plan.kernel != CudaKernel::shared_tile ? 1
                         : plan.tile_bytes > kSmallestTile        ? 1.5
                                                                  : 1.2;
    const double spill = plan.value_bytes() * card.multiprocessors > 4 * card.l2_bytes &&
                                 plan.kernel == CudaKernel::cached_tile
                             ? 1.5
                             : 1;
    return planner(plan.tape).fits(plan) ? bonus / spill / planner(plan.tape).seconds(plan) : 0;
  };
  Plan guess = planner(0).guess();
  for (std::size_t tape = 1; tape < tapes.size(); ++tape) {
    if (const Plan other = planner(tape).guess(); merit(other) > merit(guess)) guess = other;
  }

  if (!planner(guess.tape).fits(guess)) {
    refuse(guess.slot_count, " live values in tiles of ", guess.tile_bytes, " bytes need ",
           guess.shared_bytes(), " bytes of shared memory, but a block of cuda:", card.ordinal,
           " has ", card.block_shared_bytes);
  }
  if (const int most = max_block_threads(guess.kernel, guess.form); guess.block_threads > most) {
    refuse("block_threads is ", guess.block_threads, ", but this model's kernel takes at most ",
           most);
  }

  std::vector<Plan> plans = {guess};
  if (tuning.racing == Racing::off) return plans;
  for (std::size_t i = 0; i < tapes.size(); ++i) {
    planner((guess.tape + i) % tapes.size()).add_rivals(plans, planner(guess.tape).seconds(guess));
  }
  plans.resize(std::min(plans.size(), kMostPlans));
  return plans;
}

std::string describe(const Plan& plan, const Card& card, std::size_t value_bytes) {
  constexpr std::array kFormWords = {"",
                                     " with groups",
                                     " with groups and staged weights",
                                     " with gradients",
                                     "",
                                     " with groups",
                                     " that binds checkpoints",
                                     " with bf16x3 panels",
                                     " with fp16 panels"};
  std::string text = concat("cuda:", card.ordinal, ": ", to_string(plan.kernel), " kernel");
  if (plan.is_generated()) return text;
  text += kFormWords.at(static_cast<std::size_t>(plan.form));
  if (plan.kernel != CudaKernel::row)
    text += concat(", ", plan.tile_bytes / value_bytes, "-row tiles");
  text += concat(", ", plan.block_threads, " threads a block");
  if (plan.tape > 0) text += concat(", rescheduled for ", plan.slot_count, " live values");
  return plan.slice_bytes == kLargeSliceBytes ? text + ", in large slices" : text;
}

}  // namespace dagmill::cuda
