// One model in stages. As many frames as fit lie side by side, so that a launch covers them all,
// and each stage has its own race.

#include <algorithm>
#include <map>

#include "host/graph/message.hpp"
#include "host/runtime/cuda/contest.hpp"
#include "host/runtime/cuda/launcher.hpp"
#include "host/runtime/cuda/resident.hpp"
#include "host/runtime/cuda/stage_tape.hpp"
#include "host/runtime/thread_pool.hpp"

namespace dagmill::cuda {
namespace {

// The last stages of an image network need some hundred rows to give each multiprocessor a tile.
constexpr std::size_t kMostFrameBytes = std::size_t{1} << 30;

struct DeviceStage {
  std::uint32_t positions = 1;
  std::uint32_t row_lanes = 1;
  std::optional<std::uint32_t> weight_stride;
  std::vector<StageTape> tapes;
  std::vector<Profile> profiles;  // By tape.

  [[nodiscard]] CallSize call_size(std::size_t rows, std::size_t value_bytes) const {
    if (weight_stride) return {Purpose::stage, rows, positions, value_bytes};
    return {Purpose::stage, 1, rows * row_lanes, value_bytes};
  }
};

// All of a plan on a GPU that a new checkpoint leaves as it is.
struct PlanTapes {
  PlanTapes(Gpu& gpu, const Staged& staged, const Options& options)
      : slice_rows(staged.plan.slice_rows),
        frame_stride(divide_up(staged.plan.frame_size, kWarp) * kWarp),
        input_address(staged.plan.input_address),
        fixed_address(staged.plan.fixed_address),
        stages(staged.bodies.size()) {
    const dagmill::Plan& plan = staged.plan;
    std::vector<std::int32_t> offsets;
    std::vector<std::uint32_t> path_starts;
    for (const Path& path : plan.paths) {
      path_starts.push_back(static_cast<std::uint32_t>(offsets.size()));
      offsets.insert(offsets.end(), path.offsets.begin(), path.offsets.end());
    }
    parallel_for(stages.size(), options.threads, [&](std::size_t index) {
      const Stage& stage = plan.stages[index];
      stages[index] = {stage.positions, stage.row_lanes, stage.weight_stride,
                       make_stage_tapes(stage, staged.bodies[index], plan.paths, path_starts,
                                        options.tuning.group_width, gpu)};
      for (const StageTape& each : stages[index].tapes) {
        stages[index].profiles.emplace_back().add(each.tape);
      }
    });
    std::vector<RowPlace> places;
    places.reserve(plan.outputs.size());
    for (const Place place : plan.outputs) places.push_back({place.address, place.row_stride});

    upload = Upload(gpu, [&](Upload& into) {
      const std::int32_t* const placed = into.place(offsets);
      for (DeviceStage& stage : stages) {
        for (StageTape& tape : stage.tapes) tape.place(into, placed);
      }
      outputs = into.place(places);
    });
  }

  std::uint32_t slice_rows;
  std::size_t frame_stride;
  std::uint32_t input_address;
  std::uint32_t fixed_address;
  std::vector<DeviceStage> stages;
  const RowPlace* outputs = nullptr;
  Contests contests;
  Upload upload;
};

// Times the stages of one pass, if that is asked for.
class StageClock {
 public:
  StageClock(std::vector<double>* seconds, cudaStream_t stream)
      : seconds_(seconds), stream_(stream) {
    mark();
  }

  void mark() {
    if (seconds_ == nullptr) return;
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, cudaEventDefault), "timing the stages");
    marks_.push_back(Event(event, cudaEventDestroy));
    check(cudaEventRecord(event, stream_), "timing the stages");
  }

  // Waits for the last mark.
  void add_up() const {
    if (seconds_ == nullptr) return;
    check(cudaEventSynchronize(marks_.back().get()), "running a model");
    for (std::size_t stage = 0; stage + 1 < marks_.size(); ++stage) {
      float milliseconds = 0;
      check(cudaEventElapsedTime(&milliseconds, marks_[stage].get(), marks_[stage + 1].get()),
            "timing the stages");
      (*seconds_)[stage] += milliseconds * 1e-3;
    }
  }

 private:
  using Event = std::unique_ptr<CUevent_st, cudaError_t (*)(cudaEvent_t)>;

  std::vector<double>* seconds_;
  cudaStream_t stream_;
  std::vector<Event> marks_;
};

template <typename T>
void queue_part(const Plan& plan, const StageBatch<T>& batch, const StagePart& part, T* scratch,
                cudaStream_t stream) {
  check(StageKernels<T>::run(plan, batch, part, scratch, stream), "launching a kernel");
}

// A launch for each step, of as many tiles as `slice_bytes` hold.
template <typename T>
void queue_steps(Gpu& gpu, const Plan& plan, const StageTape& tape, const StageBatch<T>& batch,
                 cudaStream_t stream) {
  const std::uint32_t tiles = batch.tile_count(plan);
  std::size_t at_once = even_share(tiles, plan.slice_bytes / plan.value_bytes());
  const Scratch scratch = allocate_tiles(gpu, plan.value_bytes(), at_once, stream);
  for (std::uint32_t first = 0, count = 0; first < tiles; first += count) {
    count = static_cast<std::uint32_t>(std::min<std::size_t>(at_once, tiles - first));
    for (std::uint32_t step = 0; step < step_count(tape.tape.view.wave_count); ++step) {
      const auto blocks = static_cast<unsigned>(std::min(
          kMostGridRows, divide_up(tape.step_threads(step, plan, sizeof(T)), plan.block_threads)));
      if (blocks == 0) continue;
      queue_part(plan, batch, {first, first + count, step, step + 1, count, blocks},
                 scratch.as<T>(), stream);
    }
  }
}

template <typename T>
void queue_stage(Gpu& gpu, const Plan& plan, const StageTape& tape, const StageBatch<T>& batch,
                 cudaStream_t stream) {
  if (plan.kernel == CudaKernel::wave) return queue_steps(gpu, plan, tape, batch, stream);
  const std::uint32_t tiles = batch.tile_count(plan);
  std::size_t blocks = tiles;
  Scratch scratch;
  if (plan.kernel == CudaKernel::cached_tile) {
    // A block that has scratch of its own stays and takes many tiles.
    const std::size_t company = max_block_threads(plan.kernel, plan.form) / plan.block_threads;
    blocks =
        std::min({blocks, company * gpu.multiprocessors, kMostFrameBytes / plan.value_bytes() + 1});
    scratch = allocate_tiles(gpu, plan.value_bytes(), blocks, stream);
  }
  queue_part(plan, batch,
             {0, tiles, 0, step_count(tape.tape.view.wave_count), static_cast<unsigned>(blocks)},
             scratch.as<T>(), stream);
}

template <typename T>
class ResidentStages final : public Resident<T> {
 public:
  ResidentStages(Gpu& gpu, std::shared_ptr<PlanTapes> tapes, const Member& member,
                 const Options& options)
      : gpu_(gpu), tuning_(options.tuning), tapes_(std::move(tapes)), weights_(stage_count()) {
    for (std::size_t stage = 0; stage < stage_count(); ++stage) contest(stage, 1);  // May refuse.

    const dagmill::Plan& plan = member.executable().staged->plan;
    const StageWeights& bound = *member.weights.stages;
    const PlanValues values{member.model.theta(), bound.derived};
    std::vector<std::vector<std::vector<T>>> packed(stage_count());
    parallel_for(stage_count(), options.threads, [&](std::size_t stage) {
      const std::vector<double> theta = values.of(plan.stages[stage]);
      for (const StageTape& each : tapes_->stages[stage].tapes) {
        const Program& program = *each.tape.program;
        program.bind(std::span(theta), std::span(bound.uniforms[stage]),
                     packed[stage].emplace_back(program.weight_refs.size()).data());
      }
    });
    const std::vector<T> fixed = values.fixed<T>(plan);
    fixed_count_ = fixed.size();
    upload_ = Upload(gpu, [&](Upload& into) {
      fixed_ = into.place(fixed);
      for (std::size_t stage = 0; stage < stage_count(); ++stage) {
        weights_[stage].clear();
        for (const std::vector<T>& each : packed[stage])
          weights_[stage].push_back(into.place(each));
      }
    });
  }

  void queue(const DeviceWork<T>& work, cudaStream_t stream) const override {
    if (!work.is_active(0)) return;
    if (work.stage_seconds != nullptr && is_capturing(stream)) {
      refuse("stage_seconds waits for the GPU, so such a call cannot be captured");
    }
    const std::size_t rows = work.inputs.first.rows;
    std::size_t count = frames_for(rows);
    const Scratch scratch = allocate_tiles(gpu_, tapes_->frame_stride * sizeof(T), count, stream);
    const Frames<T> frames{scratch.as<T>(), tapes_->frame_stride, tapes_->slice_rows};
    check(FrameEnds<T>::put_rows({fixed_, count, fixed_count_, 0}, {frames.first, frames.stride, 1},
                                 tapes_->fixed_address, stream),
          "filling frames");
    const std::size_t at_once = count * frames.slice_rows;
    for (std::size_t row = 0; row < rows; row += at_once) {
      DeviceWork<T> pass = work;
      pass.inputs = work.inputs.slice(row, std::min(at_once, rows - row));
      pass.outputs = work.outputs.slice(row, std::min(at_once, rows - row));
      queue_pass(pass, frames, stream);
    }
  }

  [[nodiscard]] std::string describe(std::size_t rows) const override {
    rows = std::max<std::size_t>(rows, 1);
    rows = std::min(rows, frames_for(rows) * tapes_->slice_rows);
    KernelCounts counts;
    for (std::size_t stage = 0; stage < stage_count(); ++stage) {
      ++counts[contest(stage, rows).leader(nullptr).kernel];
    }
    return in_words(counts);
  }

 private:
  using KernelCounts = std::map<CudaKernel, std::size_t>;

  [[nodiscard]] std::size_t stage_count() const { return tapes_->stages.size(); }

  [[nodiscard]] std::size_t frames_for(std::size_t rows) const {
    return even_share(divide_up(rows, tapes_->slice_rows),
                      kMostFrameBytes / (tapes_->frame_stride * sizeof(T)));
  }

  Contest& contest(std::size_t index, std::size_t rows) const {
    const DeviceStage& stage = tapes_->stages[index];
    const CallSize size = stage.call_size(rows, sizeof(T));
    return tapes_->contests.find(index, size, gpu_, tuning_.racing,
                                 [&] { return make_plans(stage.profiles, size, gpu_, tuning_); });
  }

  [[nodiscard]] std::string in_words(const KernelCounts& counts) const {
    std::string text = concat("cuda:", gpu_.ordinal, ": ", stage_count(), " stages");
    for (const auto& [kernel, count] : counts) {
      text += concat(", ", count, " on the ", to_string(kernel), " kernel");
    }
    return text;
  }

  // Takes rows that the frames hold through all the stages.
  void queue_pass(const DeviceWork<T>& work, Frames<T> frames, cudaStream_t stream) const {
    const std::size_t rows = work.inputs.first.rows;
    check(FrameEnds<T>::put_rows(work.inputs.first, frames, tapes_->input_address, stream),
          "filling frames");
    StageClock clock(work.stage_seconds, stream);
    KernelCounts counts;
    for (std::size_t index = 0; const DeviceStage& stage : tapes_->stages) {
      const CallSize size = stage.call_size(rows, sizeof(T));
      contest(index, rows).run(size, stream, nullptr, work.choice, [&](const Plan& plan) {
        const StageTape& tape = stage.tapes[plan.tape];
        queue_stage<T>(gpu_, plan, tape,
                       {.program = {.shared = {tape.tape.view, weights_[index][plan.tape]}},
                        .ports = tape.view,
                        .frames = frames,
                        .row_lanes = stage.row_lanes,
                        .weight_stride = stage.weight_stride.value_or(0),
                        .job_count = static_cast<std::uint32_t>(size.jobs),
                        .job_lanes = static_cast<std::uint32_t>(size.rows)},
                       stream);
        ++counts[plan.kernel];
      });
      clock.mark();
      ++index;
    }
    check(FrameEnds<T>::take_rows(frames, tapes_->outputs, work.outputs.first, stream),
          "reading frames");
    if (work.choice != nullptr) work.choice->kernel = in_words(counts);
    clock.add_up();
  }

  Gpu& gpu_;
  Tuning tuning_;
  std::shared_ptr<PlanTapes> tapes_;
  std::vector<std::vector<const T*>> weights_;  // By stage and tape.
  const T* fixed_ = nullptr;
  std::size_t fixed_count_ = 0;
  Upload upload_;
};

}  // namespace

template <typename T>
std::shared_ptr<const Resident<T>> place_stages(Gpu& gpu, const Member& member,
                                                const Options& options,
                                                std::shared_ptr<void>& shared) {
  if (const CudaKernel kernel = options.tuning.cuda_kernel;
      kernel == CudaKernel::row || kernel == CudaKernel::generated || kernel == CudaKernel::baked) {
    refuse("this model runs in stages, which have no ", to_string(kernel),
           " kernel; choose another, or set staging to 'unrolled'");
  }
  if (!shared) shared = std::make_shared<PlanTapes>(gpu, *member.executable().staged, options);
  return std::make_shared<ResidentStages<T>>(gpu, std::static_pointer_cast<PlanTapes>(shared),
                                             member, options);
}

template std::shared_ptr<const Resident<float>> place_stages(Gpu&, const Member&, const Options&,
                                                             std::shared_ptr<void>&);
template std::shared_ptr<const Resident<double>> place_stages(Gpu&, const Member&, const Options&,
                                                              std::shared_ptr<void>&);

}  // namespace dagmill::cuda
