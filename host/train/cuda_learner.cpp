#include <algorithm>

#include "host/runtime/backend.hpp"
#include "host/runtime/cuda/launcher.hpp"
#include "host/train/learner.hpp"
#include "kernels/cuda/learning.hpp"

namespace dagmill {
namespace {

using cuda::check;

// The state, the weights and the optimizer stay on the GPU from step to step. Only rows on the host
// are copied, a slice at a time and from pageable memory, which the runtime stages before it
// returns.
template <typename T>
class CudaLearner final : public Learner {
  using Learning = cuda::Learning<T>;

 public:
  CudaLearner(const GradientProgram& program, const Options& options, cuda::Gpu& gpu)
      : program_(program),
        gpu_(gpu),
        tuning_(options.tuning),
        channel_(gpu.lease_channel()),
        upload_(gpu, [this](cuda::Upload& upload) { place(upload); }) {}

  void set_parameters(std::span<const double> values) override {
    const cuda::CurrentGpu current(gpu_.ordinal);
    stream_ = channel_->stream;
    send(std::span<const T>(std::vector<T>(values.begin(), values.end())), state_);
    clear(moments_, 2 * values.size());
    clear(loss_, 1);
    wait();
    is_bound_ = false;
  }

  std::vector<double> parameters() override {
    const cuda::CurrentGpu current(gpu_.ordinal);
    const std::vector<T> values = fetch(state_, program_.parameters.size());
    return {values.begin(), values.end()};
  }

  void run(const Batch<float>& batch) override { run_batch(batch); }
  void run(const Batch<double>& batch) override { run_batch(batch); }

  double loss_sum(bool restart) override {
    const cuda::CurrentGpu current(gpu_.ordinal);
    const double sum = fetch(loss_, 1)[0];
    if (restart) clear(loss_, 1);
    wait();
    return sum;
  }

 private:
  struct PlacedPass {
    Job<T> job{};
    const std::uint32_t* inputs = nullptr;
  };

  void place(cuda::Upload& upload) {
    // NOLINTBEGIN(*-const-cast): an upload is plain device memory.
    state_ = const_cast<T*>(upload.place(program_.empty_state<T>()));
    moments_ = const_cast<T*>(upload.place(std::vector<T>(2 * program_.parameters.size())));
    loss_ = const_cast<double*>(upload.place(std::vector<double>(1)));
    job_ = cuda::place_job(upload, program_.rows, std::vector<T>(program_.weights.size()));
    weights_ = const_cast<T*>(job_.weights);
    // NOLINTEND(*-const-cast)
    weight_places_ = upload.place(program_.weights);
    theta_places_ = upload.place(program_.parameters);
    patches_ = program_.patches();
    patches_.starts = upload.place(program_.patch_starts);
    patches_.operands = upload.place(program_.patch_operands);
    shares_ = {upload.place(program_.share_starts), upload.place(program_.shares)};
    if (!program_.compute_uniforms) return;
    const auto place_pass = [&](const StatePass& pass) {
      return PlacedPass{cuda::place_job(upload, pass.program, constant_weights<T>(pass.program)),
                        upload.place(pass.inputs)};
    };
    compute_uniforms_ = place_pass(*program_.compute_uniforms);
    reverse_uniforms_ = place_pass(*program_.reverse_uniforms);
  }

  void wait() const { check(cudaStreamSynchronize(stream_), "computing gradients"); }

  template <typename Item>
  void clear(Item* items, std::size_t count) const {
    if (count > 0) {
      check(cudaMemsetAsync(items, 0, count * sizeof(Item), stream_), "clearing memory");
    }
  }

  template <typename Item>
  void send(std::span<const Item> items, Item* to) const {
    if (items.empty()) return;
    check(cudaMemcpyAsync(to, items.data(), items.size_bytes(), cudaMemcpyHostToDevice, stream_),
          "copying to the GPU");
  }

  template <typename Item>
  std::vector<Item> fetch(const Item* from, std::size_t count) const {
    std::vector<Item> items(count);
    if (count > 0) {
      check(cudaMemcpyAsync(items.data(), from, count * sizeof(Item), cudaMemcpyDeviceToHost,
                            stream_),
            "copying from the GPU");
    }
    wait();
    return items;
  }

  // The patches read the values afterwards, so these cannot lie in shared memory.
  [[nodiscard]] cuda::Plan plan_for(const Program& program, std::size_t rows, Tuning tuning) const {
    cuda::Profile profile;
    profile.add(program);
    const auto choose = [&] {
      return cuda::choose_plan(profile, {1, rows, sizeof(T)}, gpu_, tuning);
    };
    if (tuning.cuda_kernel == CudaKernel::automatic) tuning.cuda_kernel = choose().kernel;
    if (tuning.cuda_kernel == CudaKernel::shared_tile) tuning.cuda_kernel = CudaKernel::cached_tile;
    cuda::Plan plan = choose();
    plan.form = cuda::Form::backward;
    plan.block_threads = std::min(plan.block_threads, cuda::max_block_threads(plan.form));
    return plan;
  }

  void run_pass(const StatePass& pass, const PlacedPass& placed) const {
    const cuda::Plan plan = plan_for(pass.program, 1, {});
    const cuda::Scratch values(gpu_, plan.value_bytes(), stream_);
    const cuda::Scratch inputs(gpu_, pass.inputs.size() * sizeof(T), stream_);
    check(Learning::gather(state_, placed.inputs, inputs.as<T>(), pass.inputs.size(), stream_),
          "binding weights");
    cuda::queue_slice<T>(plan, pass.program, placed.job, {inputs.as<T>(), 1, pass.inputs.size()},
                         {state_ + pass.first_output, 1, pass.program.outputs.size()},
                         values.as<T>(), stream_);
  }

  void bind() {
    if (program_.compute_uniforms) run_pass(*program_.compute_uniforms, compute_uniforms_);
    check(Learning::gather(state_, weight_places_, weights_, program_.weights.size(), stream_),
          "binding weights");
    is_bound_ = true;
  }

  template <typename Row>
  void run_batch(const Batch<Row>& batch) {
    const cuda::CurrentGpu current(gpu_.ordinal);
    stream_ = batch.inputs.memory.is_host() ? channel_->stream
                                            : static_cast<cudaStream_t>(batch.call->stream);
    T* const gradients = state_ + program_.first_gradient;
    const std::size_t count = program_.parameters.size();
    if (!is_bound_) bind();
    if (batch.rows() > 0) {
      add_up_rows(batch);
    } else {
      clear(gradients, program_.first_gradient);
    }
    if (program_.reverse_uniforms) run_pass(*program_.reverse_uniforms, reverse_uniforms_);

    if (batch.step != nullptr) {
      is_bound_ = false;
      check(Learning::descend(*batch.step, gradients, state_, moments_, count, stream_),
            "taking a step");
    } else if (batch.inputs.memory.is_host()) {
      program_.scatter(fetch(gradients, count).data(), batch.theta_gradient);
    } else {
      clear(batch.theta_gradient.data(), batch.theta_gradient.size());
      check(cuda::Copying<T, Row>::scatter(gradients, theta_places_, batch.theta_gradient.data(),
                                           count, stream_),
            "writing the gradient");
      wait();
    }
  }

  // A slice fills the GPU once, unless that takes much memory.
  [[nodiscard]] std::size_t wanted_tiles(const cuda::Plan& plan, std::size_t rows) const {
    constexpr std::size_t kMostScratch = std::size_t{1} << 30;
    int resident = 2;
    if (plan.kernel == CudaKernel::cached_tile) {
      check(cuda::Kernels<T>::occupancy(plan, resident), "planning a kernel");
    }
    return std::min({(rows * sizeof(T) + plan.tile_bytes - 1) / plan.tile_bytes,
                     static_cast<std::size_t>(std::max(1, resident)) * gpu_.multiprocessors,
                     kMostScratch / plan.value_bytes() + 1});
  }

  // Leaves the gradients that the rows give in the state.
  template <typename Row>
  void add_up_rows(const Batch<Row>& batch) {
    constexpr std::size_t kWarpsPerMultiprocessor = 128;  // Some rounds of those that it holds.
    const Program& program = program_.rows;
    const cuda::Plan plan = plan_for(program, batch.rows(), tuning_);
    const auto tile_rows = static_cast<std::uint32_t>(plan.tile_bytes / sizeof(T));
    std::size_t tiles = wanted_tiles(plan, batch.rows());
    const cuda::Scratch values = cuda::allocate_tiles(gpu_, plan, tiles, stream_);
    const std::size_t slice_rows = std::min(batch.rows(), tiles * tile_rows);
    const cuda::Scratch ends(
        gpu_, slice_rows * (program.input_count + program.outputs.size()) * sizeof(T), stream_);

    const std::uint32_t parts = cuda::part_count(patches_.count, slice_rows * sizeof(T),
                                                 kWarpsPerMultiprocessor * gpu_.multiprocessors);
    const cuda::Scratch sums(gpu_, parts * program_.sum_count() * sizeof(double), stream_);
    const cuda::Totals totals{sums.as<double>(), program_.sum_count(), parts};

    for (std::size_t first = 0; first < batch.rows(); first += slice_rows) {
      if (batch.call->poll) batch.call->poll();
      const auto rows = static_cast<std::uint32_t>(std::min(slice_rows, batch.rows() - first));
      const MatrixView<T> inputs{ends.as<T>(), rows, program.input_count};
      const MatrixView<T> outputs{inputs.data + rows * inputs.columns, rows,
                                  program.outputs.size()};
      stage(batch, first, inputs);
      cuda::queue_slice<T>(plan, program, job_, inputs, outputs, values.as<T>(), stream_);
      check(cuda::add_patches<T>(patches_,
                                 {values.as<T>(), plan.value_bytes() / sizeof(T), tile_rows, rows},
                                 totals, first == 0, stream_),
            "launching a kernel");
      if (outputs.columns > 0) deliver(outputs, batch.input_gradients.slice(first, rows));
    }
    check(Learning::collect(shares_, totals, batch.scale(), state_ + program_.first_gradient,
                            program_.first_gradient, batch.step != nullptr ? loss_ : nullptr,
                            stream_),
          "collecting gradients");
  }

  template <typename Row>
  void stage(const Batch<Row>& batch, std::size_t first, MatrixView<T> staged) {
    if (batch.inputs.memory.is_host()) {
      host_rows_.resize(staged.rows * staged.columns);
      batch.stage(first, MatrixView<T>{host_rows_.data(), staged.rows, staged.columns});
      return send(std::span<const T>(host_rows_), staged.data);
    }
    const cuda::Scratch order(gpu_, batch.order.empty() ? 0 : staged.rows * sizeof(std::size_t),
                              stream_);
    if (!batch.order.empty()) {
      send(batch.order.subspan(first, staged.rows), order.as<std::size_t>());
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
    const std::vector<T> rows = fetch(from.data, from.rows * from.columns);
    copy_rows(MatrixView<const T>{rows.data(), from.rows, from.columns}, to);
  }

  const GradientProgram& program_;
  cuda::Gpu& gpu_;
  Tuning tuning_;
  cuda::Gpu::Lease channel_;
  cudaStream_t stream_ = nullptr;  // That of the latest work.
  bool is_bound_ = false;          // Whether the weights are those of the state.
  std::vector<T> host_rows_;

  // On the device.
  T* state_ = nullptr;
  T* moments_ = nullptr;
  double* loss_ = nullptr;
  T* weights_ = nullptr;
  Job<T> job_{};
  const std::uint32_t* weight_places_ = nullptr;
  const std::uint32_t* theta_places_ = nullptr;
  PatchView patches_{};
  ShareView shares_{};
  PlacedPass compute_uniforms_;
  PlacedPass reverse_uniforms_;
  cuda::Upload upload_;
};

}  // namespace

std::unique_ptr<Learner> make_cuda_learner(const GradientProgram& program, const Options& options,
                                           int ordinal) {
  cuda::Gpu& gpu = cuda::Gpu::get(ordinal);
  const cuda::CurrentGpu current(ordinal);
  if (options.precision == Precision::float64) {
    return std::make_unique<CudaLearner<double>>(program, options, gpu);
  }
  return std::make_unique<CudaLearner<float>>(program, options, gpu);
}

}  // namespace dagmill
