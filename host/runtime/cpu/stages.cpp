// Takes slices of rows through a plan. With rows enough each thread takes slices of its own, and
// otherwise all threads share each stage of one.

#include "host/runtime/cpu/stages.hpp"

#include <algorithm>
#include <chrono>
#include <mutex>
#include <numeric>

#include "host/graph/message.hpp"
#include "host/runtime/cpu/tiles.hpp"
#include "host/runtime/divide.hpp"
#include "host/runtime/fork_safe_mutex.hpp"
#include "host/runtime/machine.hpp"
#include "host/runtime/thread_pool.hpp"

namespace dagmill {
namespace {

// In gathered edges, of which a core does some tens each nanosecond.
constexpr double kSmallestTask = 1e5;
constexpr double kAmpleTask = 4e6;  // Several of these for each thread even out their speeds.
constexpr std::size_t kMostTasksPerThread = 4;

// How the lanes of one stage are dealt out. An item is a tile for one share of the parts.
struct Deal {
  std::size_t jobs;   // One, or one for each row.
  std::size_t lines;  // Of a job: cache lines' worth of lanes.
  std::size_t tiles;  // Of a job.
  std::size_t shares = 1;
  std::size_t tasks = 1;

  [[nodiscard]] std::size_t items() const { return jobs * tiles * shares; }
};

template <typename T>
class StageBackend final : public BackendOf<StageBackend<T>> {
  static constexpr std::size_t kLineLanes = cpu::kNarrowTileBytes / sizeof(T);

 public:
  StageBackend(std::span<const Member> members, const Options& options)
      : plan_(members[0].executable().staged->plan),
        tapes_(members[0].loaded->cpu_tape.stages),
        kernels_(cpu_kernels<T>(options.tuning).stage),
        instruction_set_(instruction_set(options.tuning).name),
        threads_(options.threads),
        weights_(tapes_.size()) {
    const StageWeights& bound = *members[0].weights.stages;
    const PlanValues values{members[0].model.theta(), bound.derived};
    fixed_ = values.fixed<T>(plan_);
    for (const auto& path :
         std::get<std::vector<cpu::CutPath<T>>>(members[0].loaded->cpu_tape.paths)) {
      paths_.push_back(path.view());
    }
    parallel_for(tapes_.size(), threads_, [&](std::size_t stage) {
      const Program& program = tapes_[stage].program;
      const std::vector<double> theta = values.of(plan_.stages[stage]);
      weights_[stage].resize(program.weight_refs.size());
      program.bind(std::span(theta), std::span(bound.uniforms[stage]), weights_[stage].data());
    });
  }

  template <typename Row>
  void run_work(const Work<Row>& work) const {
    std::vector<double> losses(work.loss ? work.rows() : 0);
    const auto run_rows = [&](std::size_t first, std::size_t end, int threads) {
      const Lease frame(*this);
      run_slice(work.slice(first, end - first), frame.data(), threads,
                work.loss ? &losses[first] : nullptr);
    };
    if (work.call->stage_seconds != nullptr) work.call->stage_seconds->assign(tapes_.size(), 0);

    const auto threads = static_cast<std::size_t>(threads_);
    const std::size_t alone = rows_for_threads_alone(work.rows());
    // As many for each thread, but none empty.
    const std::size_t slices =
        std::min(alone, divide_up(alone, threads * plan_.slice_rows) * threads);
    parallel_for(
        slices, threads_,
        [&](std::size_t i) { run_rows(i * alone / slices, (i + 1) * alone / slices, 1); },
        work.call->poll);
    for (std::size_t row = alone; row < work.rows(); row += plan_.slice_rows) {
      if (work.call->poll) work.call->poll();
      run_rows(row, std::min<std::size_t>(row + plan_.slice_rows, work.rows()), threads_);
    }
    if (work.loss) work.loss_sums[0] += std::accumulate(losses.begin(), losses.end(), 0.0);
  }

  [[nodiscard]] std::string describe(std::size_t rows) const override {
    return concat("cpu (", instruction_set_, "): ", tapes_.size(), " stages, ",
                  rows_for_threads_alone(rows) == 0 ? "each shared by " : "slices of rows on ",
                  threads_, threads_ == 1 ? " thread" : " threads");
  }

 private:
  // Borrows a frame, whose fixed numbers are in place.
  class Lease {
   public:
    explicit Lease(const StageBackend& owner) : owner_(owner) {
      if (const std::scoped_lock lock(owner.mutex_); !owner.idle_frames_.empty()) {
        memory_ = std::move(owner.idle_frames_.back());
        owner.idle_frames_.pop_back();
        return;
      }
      memory_ = allocate_aligned(owner.plan_.frame_size * sizeof(T));
      std::fill_n(data(), owner.plan_.frame_size, 0);
      std::ranges::copy(owner.fixed_, data() + owner.plan_.fixed_address);
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() {
      const std::scoped_lock lock(owner_.mutex_);
      if (owner_.idle_frames_.size() < owner_.idle_frames_.capacity()) {
        owner_.idle_frames_.push_back(std::move(memory_));
      }
    }

    [[nodiscard]] T* data() const { return reinterpret_cast<T*>(memory_.get()); }

   private:
    const StageBackend& owner_;
    AlignedMemory memory_;
  };

  static std::vector<AlignedMemory> with_room_for(std::size_t count) {
    std::vector<AlignedMemory> frames;
    frames.reserve(count);
    return frames;
  }

  // As many as divide evenly, if that gives each thread at least half a slice.
  [[nodiscard]] std::size_t rows_for_threads_alone(std::size_t rows) const {
    const std::size_t share = rows / threads_;
    if (2 * share < plan_.slice_rows) return 0;
    return share >= 8 ? rows : share * threads_;
  }

  template <typename Row>
  void run_slice(const Work<Row>& slice, T* frame, int threads, double* losses) const {
    const std::size_t rows = slice.rows();
    copy_rows(slice.inputs[0], MatrixView<T>{frame + plan_.input_address, rows, plan_.input_count});
    for (std::size_t stage = 0; stage < tapes_.size(); ++stage) {
      if (slice.call->stage_seconds == nullptr) {
        run_stage(stage, frame, rows, threads);
        continue;
      }
      const auto start = std::chrono::steady_clock::now();
      run_stage(stage, frame, rows, threads);
      const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
      const std::scoped_lock lock(mutex_);
      (*slice.call->stage_seconds)[stage] += taken.count() * threads / threads_;
    }

    std::vector<T> results(losses != nullptr ? plan_.outputs.size() : 0);
    for (std::size_t row = 0; row < rows; ++row) {
      const auto read = [&](Place place) { return frame[place.address + row * place.row_stride]; };
      if (losses == nullptr) {
        std::ranges::transform(plan_.outputs, slice.outputs[0].row(row).begin(), read);
      } else {
        std::ranges::transform(plan_.outputs, results.begin(), read);
        losses[row] = slice.loss_of_row(0, row, std::span(results));
      }
    }
  }

  // Parts come before narrower tiles, which read the program more often.
  [[nodiscard]] Deal deal(std::size_t index, std::size_t rows, std::size_t threads) const {
    const Stage& stage = plan_.stages[index];
    const cpu::StageTape& tape = tapes_[index];
    Deal deal{.jobs = stage.weight_stride ? rows : 1};
    deal.lines = divide_up(rows / deal.jobs * stage.positions, kLineLanes);
    deal.tiles = divide_up(deal.lines, cpu::kMostTileLines);
    const double cost = tape.lane_cost * static_cast<double>(deal.jobs * deal.lines * kLineLanes);
    threads = std::min(threads, static_cast<std::size_t>(cost / kSmallestTask));
    if (threads <= 1) return deal;

    const auto is_even = [&] { return deal.items() % threads == 0 || deal.items() >= 8 * threads; };
    while (!is_even() && deal.shares < tape.part_count) deal.shares *= 2;
    while (!is_even() && deal.tiles < deal.lines && deal.items() < 4 * threads) ++deal.tiles;
    const auto ample = static_cast<std::size_t>(cost / kAmpleTask) / threads;
    const std::size_t each = std::min({ample, kMostTasksPerThread, deal.items() / (4 * threads)});
    deal.tasks = std::min(deal.items(), threads * std::max<std::size_t>(each, 1));
    return deal;
  }

  void run_stage(std::size_t index, T* frame, std::size_t rows, int threads) const {
    const Stage& stage = plan_.stages[index];
    const cpu::StageTape& tape = tapes_[index];
    const Deal deal = this->deal(index, rows, threads);
    const std::size_t share_parts = tape.part_count / deal.shares;
    const auto run_task = [&](std::size_t task) {
      cpu::StageJob<T> job{{tape.program.view(), weights_[index].data(), nullptr},
                           tape.steps,
                           tape.transfers.data(),
                           tape.tap_paths.data(),
                           paths_.data()};
      T* const values =
          reinterpret_cast<T*>(thread_scratch(tape.program.slot_count * cpu::kWideTileBytes));
      const std::size_t end = (task + 1) * deal.items() / deal.tasks;
      for (std::size_t item = task * deal.items() / deal.tasks; item < end; ++item) {
        const std::size_t tile = item % deal.tiles;
        const std::size_t share = item / deal.tiles % deal.shares;
        const std::size_t row = item / deal.tiles / deal.shares;
        const std::size_t line = tile * deal.lines / deal.tiles;
        const std::uint64_t parts = ((std::uint64_t{1} << share_parts) - 1) << share * share_parts;
        job.job.theta = frame + row * stage.weight_stride.value_or(0);
        const std::size_t lines = (tile + 1) * deal.lines / deal.tiles - line;
        (rows * stage.positions == 1 ? kernels_.single_lane : kernels_.by_lines[lines - 1])(
            job, frame, row * stage.row_lanes + line * kLineLanes,
            static_cast<std::uint32_t>(parts), values);
      }
    };
    parallel_for(deal.tasks, threads, run_task);
  }

  const Plan& plan_;
  std::span<const cpu::StageTape> tapes_;
  cpu::StageKernels<T> kernels_;
  const char* instruction_set_;
  int threads_;
  std::vector<std::vector<T>> weights_;  // By stage.
  std::vector<T> fixed_;
  std::vector<cpu::PathView<T>> paths_;

  mutable ForkSafeMutex mutex_;
  mutable std::vector<AlignedMemory> idle_frames_ = with_room_for(threads_);
};

}  // namespace

std::unique_ptr<Backend> make_cpu_stage_backend(const Member& member, const Options& options) {
  return make_backend<StageBackend>({&member, 1}, options);
}

}  // namespace dagmill
