#include <algorithm>
#include <bit>

#include "host/runtime/backend.hpp"
#include "host/runtime/cuda/contest.hpp"
#include "host/runtime/cuda/launcher.hpp"
#include "host/train/learner.hpp"
#include "kernels/cuda/learning.hpp"

namespace dagmill {
namespace {

using cuda::check;

// The state, the weights and the optimizer stay on the GPU from step to step. Only rows on the host
// are copied, a slice at a time.
template <typename T>
class CudaLearner final : public Learner {
  using Learning = cuda::Learning<T>;

 public:
  CudaLearner(const Executable& executable, const Options& options, cuda::Gpu& gpu)
      : program_(*executable.gradient),
        gpu_(gpu),
        tuning_(options.tuning),
        channel_(gpu.lease_channel()),
        rows_(executable.program) {
    if (program_.compute_uniforms) {
      compute_uniforms_.emplace(program_.compute_uniforms->program);
      reverse_uniforms_.emplace(program_.reverse_uniforms->program);
    }
    upload_ = cuda::Upload(gpu, [this](cuda::Upload& upload) { place(upload); });
  }
  CudaLearner(const CudaLearner&) = delete;
  CudaLearner& operator=(const CudaLearner&) = delete;
  ~CudaLearner() override {
    channel_.reset();
    cuda::clean_up(gpu_.ordinal, [&] { gpu_.keeper.release(cuda::Keeper::Search::all); });
  }

  void set_parameters(std::span<const double> values) override {
    const cuda::CurrentGpu current(gpu_.ordinal);
    stream_ = channel_->stream;
    const cuda::InUse in_use(gpu_.keeper, upload_.memory(), stream_);
    cuda::send(gpu_, std::vector<T>(values.begin(), values.end()), state_, stream_);
    clear(moments_, 2 * values.size());
    clear(loss_, 1);
    wait();
    is_bound_ = false;
  }

  std::vector<double> parameters() override {
    const cuda::CurrentGpu current(gpu_.ordinal);
    const std::vector<T> values = cuda::fetch(state_, program_.parameters.size(), stream_);
    return {values.begin(), values.end()};
  }

  void run(const Batch<float>& batch) override { run_batch(batch); }
  void run(const Batch<double>& batch) override { run_batch(batch); }

  double loss_sum(bool restart) override {
    const cuda::CurrentGpu current(gpu_.ordinal);
    const double sum = cuda::fetch(loss_, 1, stream_)[0];
    if (restart) clear(loss_, 1);
    wait();
    return sum;
  }

 private:
  // One of the gradient's programs, which outlive the learner.
  struct Pass {
    explicit Pass(const Program& program)
        : tape(std::shared_ptr<const Program>(std::shared_ptr<void>(), &program)) {
      profile.add(tape);
    }

    T* place(cuda::Upload& upload, const std::vector<T>& weights) {
      tape.place(upload);
      T* const placed = upload.place(weights);
      batch.shared = {tape.view, placed};
      return placed;
    }

    cuda::Tape tape;
    cuda::Profile profile;
    cuda::Batch<T> batch;
    const std::uint32_t* inputs = nullptr;  // Of a StatePass.
  };

  void place(cuda::Upload& upload) {
    state_ = upload.place(program_.empty_state<T>());
    moments_ = upload.place(std::vector<T>(2 * program_.parameters.size()));
    loss_ = upload.place(std::vector<double>(1));
    weights_ = rows_.place(upload, std::vector<T>(program_.weights.size()));
    weight_places_ = upload.place(program_.weights);
    theta_places_ = upload.place(program_.parameters);
    patches_ = program_.patches();
    patches_.starts = upload.place(program_.patch_starts);
    patches_.operands = upload.place(program_.patch_operands);
    shares_ = {upload.place(program_.share_starts), upload.place(program_.shares)};
    if (!program_.compute_uniforms) return;
    const auto place_pass = [&](const StatePass& pass, Pass& placed) {
      placed.place(upload, constant_weights<T>(pass.program));
      placed.inputs = upload.place(pass.inputs);
    };
    place_pass(*program_.compute_uniforms, *compute_uniforms_);
    place_pass(*program_.reverse_uniforms, *reverse_uniforms_);
  }

  void wait() const { check(cudaStreamSynchronize(stream_), "computing gradients"); }

  template <typename Item>
  void clear(Item* items, std::size_t count) const {
    if (count > 0) {
      check(cudaMemsetAsync(items, 0, count * sizeof(Item), stream_), "clearing memory");
    }
  }

  static cuda::Load load(std::size_t rows) { return {cuda::Purpose::gradient, 1, rows, sizeof(T)}; }

  void run_pass(const StatePass& pass, const Pass& placed) const {
    const cuda::Plan plan =
        make_plans({&placed.profile, 1}, load(1), gpu_, {.racing = Racing::off})[0];
    const cuda::Scratch values(gpu_, plan.value_bytes(), stream_);
    const cuda::Scratch inputs(gpu_, pass.inputs.size() * sizeof(T), stream_);
    check(Learning::gather(state_, placed.inputs, inputs.as<T>(), pass.inputs.size(), stream_),
          "binding weights");
    queue_slice(
        plan, placed.tape,
        placed.batch.with_rows({inputs.as<T>(), 1, pass.inputs.size()},
                               {state_ + pass.first_output, 1, pass.program.outputs.size()}),
        values.as<T>(), stream_);
  }

  void bind() {
    if (program_.compute_uniforms) run_pass(*program_.compute_uniforms, *compute_uniforms_);
    check(Learning::gather(state_, weight_places_, weights_, program_.weights.size(), stream_),
          "binding weights");
    is_bound_ = true;
  }

  template <typename Row>
  void run_batch(const Batch<Row>& batch) {
    const cuda::CurrentGpu current(gpu_.ordinal);
    stream_ = batch.inputs.memory.is_host() ? channel_->stream
                                            : static_cast<cudaStream_t>(batch.call->stream);
    const cuda::InUse in_use(gpu_.keeper, upload_.memory(), stream_);
    T* const gradients = state_ + program_.first_gradient;
    const std::size_t count = program_.parameters.size();
    if (!is_bound_) bind();
    if (batch.rows() > 0) {
      add_up_rows(batch);
    } else {
      clear(gradients, program_.first_gradient);
    }
    if (program_.reverse_uniforms) run_pass(*program_.reverse_uniforms, *reverse_uniforms_);

    if (batch.step != nullptr) {
      is_bound_ = false;
      check(Learning::descend(*batch.step, gradients, state_, moments_, count, stream_),
            "taking a step");
    } else if (batch.inputs.memory.is_host()) {
      program_.scatter(cuda::fetch(gradients, count, stream_).data(), batch.theta_gradient);
    } else {
      clear(batch.theta_gradient.data(), batch.theta_gradient.size());
      check(cuda::Copying<T, Row>::scatter(gradients, theta_places_, batch.theta_gradient.data(),
                                           count, stream_),
            "writing the gradient");
      wait();
    }
  }

  // Like the chunks, it follows from the program and the rows alone.
  [[nodiscard]] std::size_t slice_rows(std::size_t rows) const {
    constexpr std::size_t kMostScratch = std::size_t{1536} << 20;
    constexpr std::size_t kFewestRows = 16;
    constexpr std::size_t kMostRows = 1 << 18;
    const std::size_t fitting = kMostScratch / (rows_.profile.slot_count * sizeof(T));
    return std::min(rows, std::bit_floor(std::clamp(fitting, kFewestRows, kMostRows)));
  }

  // Enough parts to fill the GPU, in chunks that are long enough to repay adding up the lanes.
  [[nodiscard]] cuda::Totals plan_totals(std::size_t rows) const {
    constexpr std::size_t kWarpsPerMultiprocessor = 64;
    constexpr std::size_t kMostParts = 256;  // One thread adds them up.
    constexpr std::size_t kWarpRows = cuda::kWarp * cuda::kPackBytes / sizeof(T);
    const std::size_t slice = std::bit_ceil(slice_rows(rows));
    const std::size_t warps =
        patches_.count - (kSquareSide * kSquareSide - 1) * patches_.square_count;
    const std::size_t parts = std::bit_ceil(std::clamp<std::size_t>(
        kWarpsPerMultiprocessor * gpu_.multiprocessors / (warps + 1), 1, kMostParts));
    const std::size_t chunk = std::min(slice, std::clamp(slice / parts, kWarpRows, 16 * kWarpRows));
    return {.sum_count = program_.sum_count(),
            .parts = static_cast<std::uint32_t>(
                std::min({parts, slice / chunk, (rows + chunk - 1) / chunk})),
            .chunk_rows = static_cast<std::uint32_t>(chunk)};
  }

  // Leaves the gradients that the rows give in the state.
  template <typename Row>
  void add_up_rows(const Batch<Row>& batch) {
    cuda::Totals totals = plan_totals(batch.rows());
    const cuda::Scratch sums(gpu_, totals.parts * totals.sum_count * sizeof(double), stream_);
    totals.sums = sums.as<double>();
    const cuda::Load size = load(batch.rows());
    const auto plans = [&] {
      return make_plans({&rows_.profile, 1}, load(slice_rows(batch.rows())), gpu_, tuning_);
    };
    contests_.find(0, size, gpu_, tuning_.racing, plans)
        .run(size, stream_, nullptr, batch.call->choice,
             [&](const cuda::Plan& plan) { add_up_slices(batch, plan, totals); });
    check(Learning::collect(shares_, totals, batch.scale(), state_ + program_.first_gradient,
                            program_.first_gradient, batch.step != nullptr ? loss_ : nullptr,
                            stream_),
          "collecting gradients");
  }

  // If memory is short, the slices shrink as far as one chunk.
  template <typename Row>
  void add_up_slices(const Batch<Row>& batch, const cuda::Plan& plan, const cuda::Totals& totals) {
    const Program& program = *rows_.tape.program;
    std::size_t tiles = plan.tile_count<T>(slice_rows(batch.rows()));
    cuda::Plan with_ends = plan;
    with_ends.slot_count += program.input_count + program.outputs.size();
    const cuda::Scratch values =
        allocate_tiles(gpu_, with_ends, tiles, stream_, plan.tile_count<T>(totals.chunk_rows));
    const std::size_t tile_values = plan.value_bytes() / sizeof(T);
    T* const ends = values.as<T>() + tiles * tile_values;
    const std::size_t most_rows = tiles * plan.tile_bytes / sizeof(T);

    for (std::size_t first = 0; first < batch.rows(); first += most_rows) {
      if (batch.call->poll) batch.call->poll();
      const auto rows = static_cast<std::uint32_t>(std::min(most_rows, batch.rows() - first));
      const MatrixView<T> inputs{ends, rows, program.input_count};
      const MatrixView<T> outputs{inputs.data + rows * inputs.columns, rows,
                                  program.outputs.size()};
      stage(batch, first, inputs);
      queue_slice(plan, rows_.tape, rows_.batch.with_rows(inputs, outputs), values.as<T>(),
                  stream_);
      const cuda::Slice slice{values.as<unsigned char>(), plan.value_bytes(),
                              static_cast<std::uint32_t>(plan.tile_bytes), first, rows};
      check(cuda::add_patches<T>(patches_, slice, totals, stream_), "launching a kernel");
      if (outputs.columns > 0) deliver(outputs, batch.input_gradients.slice(first, rows));
    }
  }

  template <typename Row>
  void stage(const Batch<Row>& batch, std::size_t first, MatrixView<T> staged) {
    if (batch.inputs.memory.is_host()) {
      std::vector<T> rows(staged.rows * staged.columns);
      batch.stage(first, MatrixView<T>{rows.data(), staged.rows, staged.columns});
      return cuda::send(gpu_, std::move(rows), staged.data, stream_);
    }
    const cuda::Scratch order(gpu_, batch.order.empty() ? 0 : staged.rows * sizeof(std::size_t),
                              stream_);
    if (!batch.order.empty()) {
      const std::span some = batch.order.subspan(first, staged.rows);
      cuda::send(gpu_, std::vector(some.begin(), some.end()), order.as<std::size_t>(), stream_);
    }
    for (const MatrixView<const Row>& part : {batch.inputs, batch.objective}) {
      staged.columns = part.columns;
      check(cuda::Copying<Row, T>::take_rows(
                batch.order.empty() ? part.slice(first, staged.rows) : part,
                order.as<std::size_t>(), staged, stream_),
            "gathering rows");
      staged.data += part.columns;
    }
  }

  template <typename Row>
  void deliver(MatrixView<const T> from, MatrixView<Row> to) const {
    if (!to.memory.is_host()) {
      return check(cuda::Copying<T, Row>::take_rows(from, nullptr, to, stream_),
                   "writing the gradient");
    }
    const std::vector<T> rows = cuda::fetch(from.data, from.rows * from.columns, stream_);
    copy_rows(MatrixView<const T>{rows.data(), from.rows, from.columns}, to);
  }

  const GradientLayout& program_;
  cuda::Gpu& gpu_;
  Tuning tuning_;
  cuda::Gpu::Lease channel_;
  cudaStream_t stream_ = nullptr;  // That of the latest work.
  bool is_bound_ = false;          // Whether the weights are those of the state.
  cuda::Contests contests_;

  // On the device.
  T* state_ = nullptr;
  T* moments_ = nullptr;
  double* loss_ = nullptr;
  T* weights_ = nullptr;
  Pass rows_;
  const std::uint32_t* weight_places_ = nullptr;
  const std::uint32_t* theta_places_ = nullptr;
  PatchView patches_{};
  ShareView shares_{};
  std::optional<Pass> compute_uniforms_;
  std::optional<Pass> reverse_uniforms_;
  cuda::Upload upload_;
};

}  // namespace

std::unique_ptr<Learner> make_cuda_learner(const Executable& executable, const Options& options,
                                           int ordinal) {
  cuda::Gpu& gpu = cuda::Gpu::get(ordinal);
  const cuda::CurrentGpu current(ordinal);
  if (options.precision == Precision::float64) {
    return std::make_unique<CudaLearner<double>>(executable, options, gpu);
  }
  return std::make_unique<CudaLearner<float>>(executable, options, gpu);
}

}  // namespace dagmill
