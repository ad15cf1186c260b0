#include "host/runtime/cuda/gradients.hpp"

#include <algorithm>
#include <bit>

#include "host/runtime/cuda/contest.hpp"
#include "host/runtime/cuda/launcher.hpp"
#include "kernels/cuda/learning.hpp"

namespace dagmill {
namespace {

using cuda::check;

template <typename Item>
void clear(Item* items, std::size_t count, cudaStream_t stream) {
  if (count > 0) check(cudaMemsetAsync(items, 0, count * sizeof(Item), stream), "clearing memory");
}

void wait_for(cudaStream_t stream) { check(cudaStreamSynchronize(stream), "computing gradients"); }

void release_finished(cuda::Gpu& gpu) {
  cuda::clean_up(gpu.ordinal, [&] { gpu.keeper.release(cuda::Keeper::Search::all); });
}

// It stays on the GPU from step to step.
template <typename T>
struct State final : GradientState {
  State(cuda::Gpu& owner, const GradientLayout& layout)
      : GradientState(Memory::cuda(owner.ordinal)),
        gpu(owner),
        parameter_count(layout.parameters.size()),
        channel(gpu.lease_channel()) {
    upload = cuda::Upload(gpu, [&](cuda::Upload& into) {
      numbers = into.place(layout.empty_state<T>());
      moments = into.place(std::vector<T>(2 * parameter_count));
      loss = into.place(std::vector<double>(1));
      weights = into.place(std::vector<T>(layout.weights.size()));
    });
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() override {
    channel.reset();
    release_finished(gpu);
  }

  void set_parameters(std::span<const double> values) override {
    const cuda::CurrentGpu current(gpu.ordinal);
    stream = channel->stream;
    const cuda::InUse in_use(gpu.keeper, upload.memory(), stream);
    cuda::send(gpu, std::vector<T>(values.begin(), values.end()), numbers, stream);
    clear(moments, 2 * values.size(), stream);
    clear(loss, 1, stream);
    wait_for(stream);
    is_bound = false;
  }

  std::vector<double> parameters() override {
    const cuda::CurrentGpu current(gpu.ordinal);
    const std::vector<T> values = cuda::fetch(numbers, parameter_count, stream);
    return {values.begin(), values.end()};
  }

  double loss_sum(bool restart) override {
    const cuda::CurrentGpu current(gpu.ordinal);
    const double sum = cuda::fetch(loss, 1, stream)[0];
    if (restart) clear(loss, 1, stream);
    wait_for(stream);
    return sum;
  }

  cuda::Gpu& gpu;
  std::size_t parameter_count;
  cuda::Gpu::Lease channel;
  cudaStream_t stream = nullptr;  // That of the latest work.
  bool is_bound = false;          // Whether the weights are those of the parameters.

  // On the device.
  T* numbers = nullptr;  // As the layout says.
  T* moments = nullptr;
  double* loss = nullptr;
  T* weights = nullptr;
  cuda::Upload upload;
};

// Only rows on the host are copied, a slice at a time.
template <typename T>
class CudaGradientBackend final : public BackendOf<CudaGradientBackend<T>, GradientBackend> {
  using Learning = cuda::Learning<T>;

 public:
  CudaGradientBackend(std::span<const Member> members, const Options& options, cuda::Gpu* gpu)
      : layout_(*members[0].executable().gradient),
        gpu_(*gpu),
        tuning_(options.tuning),
        rows_(members[0].share(members[0].program())) {
    if (layout_.compute_uniforms) {
      compute_uniforms_.emplace(members[0].share(layout_.compute_uniforms->program));
      reverse_uniforms_.emplace(members[0].share(layout_.reverse_uniforms->program));
    }
    upload_ = cuda::Upload(gpu_, [this](cuda::Upload& upload) { place(upload); });
  }
  CudaGradientBackend(const CudaGradientBackend&) = delete;
  CudaGradientBackend& operator=(const CudaGradientBackend&) = delete;
  ~CudaGradientBackend() override { release_finished(gpu_); }

  [[nodiscard]] std::unique_ptr<GradientState> make_state() const override {
    const cuda::CurrentGpu current(gpu_.ordinal);
    return std::make_unique<State<T>>(gpu_, layout_);
  }

  [[nodiscard]] std::string describe(std::size_t rows) const override {
    return cuda::describe(contest(std::max<std::size_t>(rows, 1)).leader(nullptr), gpu_, sizeof(T));
  }

  template <typename Row>
  void run_work(const Work<Row>& work) const {
    const cuda::CurrentGpu current(gpu_.ordinal);
    auto& state = static_cast<State<T>&>(*work.state);
    const cudaStream_t stream = state.stream = work.memory().is_host()
                                                   ? state.channel->stream
                                                   : static_cast<cudaStream_t>(work.call->stream);
    const cuda::InUse tapes_in_use(gpu_.keeper, upload_.memory(), stream);
    const cuda::InUse state_in_use(gpu_.keeper, state.upload.memory(), stream);
    T* const gradients = state.numbers + layout_.first_gradient;
    const std::size_t count = layout_.parameters.size();
    if (!state.is_bound) bind(state);
    if (work.rows() > 0) {
      add_up_rows(work, state);
    } else {
      clear(gradients, layout_.first_gradient, stream);
    }
    if (layout_.reverse_uniforms) run_pass(state, *layout_.reverse_uniforms, *reverse_uniforms_);

    if (work.step != nullptr) {
      state.is_bound = false;
      check(Learning::descend(*work.step, gradients, state.numbers, state.moments, count, stream),
            "taking a step");
    } else if (work.memory().is_host()) {
      layout_.scatter(cuda::fetch(gradients, count, stream).data(), work.theta_gradient);
    } else {
      clear(work.theta_gradient.data(), work.theta_gradient.size(), stream);
      check(cuda::Copying<T, Row>::scatter(gradients, theta_places_, work.theta_gradient.data(),
                                           count, stream),
            "writing the gradient");
      wait_for(stream);
    }
  }

 private:
  // One of the gradient's programs.
  struct Pass {
    explicit Pass(std::shared_ptr<const Program> program) : tape(std::move(program)) {
      profile.add(tape);
    }

    [[nodiscard]] cuda::Batch<T> with(const T* bound_weights) const {
      return {.shared = {tape.view, bound_weights}};
    }

    cuda::Tape tape;
    cuda::Profile profile;
    // Of a StatePass.
    const T* weights = nullptr;
    const std::uint32_t* inputs = nullptr;
  };

  void place(cuda::Upload& upload) {
    rows_.tape.place(upload);
    weight_places_ = upload.place(layout_.weights);
    theta_places_ = upload.place(layout_.parameters);
    patches_ = layout_.patches();
    patches_.starts = upload.place(layout_.patch_starts);
    patches_.operands = upload.place(layout_.patch_operands);
    shares_ = {upload.place(layout_.share_starts), upload.place(layout_.shares)};
    if (!layout_.compute_uniforms) return;
    const auto place_pass = [&](const StatePass& pass, Pass& placed) {
      placed.tape.place(upload);
      placed.weights = upload.place(constant_weights<T>(pass.program));
      placed.inputs = upload.place(pass.inputs);
    };
    place_pass(*layout_.compute_uniforms, *compute_uniforms_);
    place_pass(*layout_.reverse_uniforms, *reverse_uniforms_);
  }

  static cuda::CallSize call_size(std::size_t rows) {
    return {cuda::Purpose::gradient, 1, rows, sizeof(T)};
  }

  [[nodiscard]] cuda::Contest& contest(std::size_t rows) const {
    return contests_.find(0, call_size(rows), gpu_, tuning_.racing, [&] {
      return make_plans({&rows_.profile, 1}, call_size(slice_rows(rows)), gpu_, tuning_);
    });
  }

  void run_pass(const State<T>& state, const StatePass& pass, const Pass& placed) const {
    const cuda::Plan plan =
        make_plans({&placed.profile, 1}, call_size(1), gpu_, {.racing = Racing::off})[0];
    const cuda::Scratch values(gpu_, plan.value_bytes(), state.stream);
    const cuda::Scratch inputs(gpu_, pass.inputs.size() * sizeof(T), state.stream);
    check(Learning::gather(state.numbers, placed.inputs, inputs.as<T>(), pass.inputs.size(),
                           state.stream),
          "binding weights");
    queue_slice(plan, placed.tape,
                placed.with(placed.weights)
                    .with_rows({inputs.as<T>(), 1, pass.inputs.size()},
                               {state.numbers + pass.first_output, 1, pass.program.outputs.size()}),
                values.as<T>(), state.stream);
  }

  void bind(State<T>& state) const {
    if (layout_.compute_uniforms) run_pass(state, *layout_.compute_uniforms, *compute_uniforms_);
    check(Learning::gather(state.numbers, weight_places_, state.weights, layout_.weights.size(),
                           state.stream),
          "binding weights");
    state.is_bound = true;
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
    return {.sum_count = layout_.sum_count(),
            .parts = static_cast<std::uint32_t>(
                std::min({parts, slice / chunk, (rows + chunk - 1) / chunk})),
            .chunk_rows = static_cast<std::uint32_t>(chunk)};
  }

  // Leaves the gradients that the rows give in the state.
  template <typename Row>
  void add_up_rows(const Work<Row>& work, const State<T>& state) const {
    cuda::Totals totals = plan_totals(work.rows());
    const cuda::Scratch sums(gpu_, totals.parts * totals.sum_count * sizeof(double), state.stream);
    totals.sums = sums.as<double>();
    contest(work.rows())
        .run(call_size(work.rows()), state.stream, nullptr, work.call->choice,
             [&](const cuda::Plan& plan) { add_up_slices(work, state, plan, totals); });
    check(Learning::collect(shares_, totals, work.gradient_scale(),
                            state.numbers + layout_.first_gradient, layout_.first_gradient,
                            work.step != nullptr ? state.loss : nullptr, state.stream),
          "collecting gradients");
  }

  // If memory is short, the slices shrink as far as one chunk.
  template <typename Row>
  void add_up_slices(const Work<Row>& work, const State<T>& state, const cuda::Plan& plan,
                     const cuda::Totals& totals) const {
    const Program& program = *rows_.tape.program;
    std::size_t tiles = plan.tile_count<T>(slice_rows(work.rows()));
    cuda::Plan with_ends = plan;
    with_ends.slot_count += program.input_count + program.outputs.size();
    const cuda::Scratch values = allocate_tiles(gpu_, with_ends.value_bytes(), tiles, state.stream,
                                                plan.tile_count<T>(totals.chunk_rows));
    const std::size_t tile_values = plan.value_bytes() / sizeof(T);
    T* const ends = values.as<T>() + tiles * tile_values;
    const std::size_t most_rows = tiles * plan.tile_bytes / sizeof(T);

    for (std::size_t first = 0; first < work.rows(); first += most_rows) {
      if (work.call->poll) work.call->poll();
      const auto rows = static_cast<std::uint32_t>(std::min(most_rows, work.rows() - first));
      const MatrixView<T> inputs{ends, rows, program.input_count};
      const MatrixView<T> outputs{inputs.data + rows * inputs.columns, rows,
                                  program.outputs.size()};
      stage(work, first, inputs, state.stream);
      queue_slice(plan, rows_.tape, rows_.with(state.weights).with_rows(inputs, outputs),
                  values.as<T>(), state.stream);
      const cuda::Slice slice{values.as<unsigned char>(), plan.value_bytes(),
                              static_cast<std::uint32_t>(plan.tile_bytes), first, rows};
      check(cuda::add_patches<T>(patches_, slice, totals, state.stream), "launching a kernel");
      if (outputs.columns > 0)
        deliver(outputs, work.outputs.first.slice(first, rows), state.stream);
    }
  }

  template <typename Row>
  void stage(const Work<Row>& work, std::size_t first, MatrixView<T> staged,
             cudaStream_t stream) const {
    if (work.memory().is_host()) {
      std::vector<T> rows(staged.rows * staged.columns);
      work.join_rows(first, MatrixView<T>{rows.data(), staged.rows, staged.columns});
      return cuda::send(gpu_, std::move(rows), staged.data, stream);
    }
    const cuda::Scratch order(gpu_, work.order.empty() ? 0 : staged.rows * sizeof(std::size_t),
                              stream);
    if (!work.order.empty()) {
      const std::span some = work.order.subspan(first, staged.rows);
      cuda::send(gpu_, std::vector(some.begin(), some.end()), order.as<std::size_t>(), stream);
    }
    for (const MatrixView<const Row>& part : {work.inputs.first, work.targets.first}) {
      staged.columns = part.columns;
      check(cuda::Copying<Row, T>::take_rows(
                work.order.empty() ? part.slice(first, staged.rows) : part, order.as<std::size_t>(),
                staged, stream),
            "gathering rows");
      staged.data += part.columns;
    }
  }

  template <typename Row>
  void deliver(MatrixView<const T> from, MatrixView<Row> to, cudaStream_t stream) const {
    if (!to.memory.is_host()) {
      return check(cuda::Copying<T, Row>::take_rows(from, nullptr, to, stream),
                   "writing the gradient");
    }
    const std::vector<T> rows = cuda::fetch(from.data, from.rows * from.columns, stream);
    copy_rows(MatrixView<const T>{rows.data(), from.rows, from.columns}, to);
  }

  const GradientLayout& layout_;
  cuda::Gpu& gpu_;
  Tuning tuning_;
  mutable cuda::Contests contests_;

  // On the device.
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

std::unique_ptr<Backend> make_cuda_gradient_backend(std::span<const Member> members,
                                                    const Options& options, cuda::Gpu& gpu) {
  return make_backend<CudaGradientBackend>(members, options, &gpu);
}

}  // namespace dagmill
