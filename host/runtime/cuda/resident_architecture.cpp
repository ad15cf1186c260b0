// One program for many checkpoints, which are bound on the device.

#include <algorithm>

#include "host/compile/reschedule.hpp"
#include "host/runtime/cuda/contest.hpp"
#include "host/runtime/cuda/launcher.hpp"
#include "host/runtime/cuda/resident.hpp"
#include "kernels/cuda/steps.hpp"

namespace dagmill::cuda {
namespace {

// Each checkpoint's weights start where vector loads may.
std::size_t weight_stride(const Program& program) {
  return (program.weight_refs.size() + kEdgeAlignment - 1) / kEdgeAlignment * kEdgeAlignment;
}

template <typename T>
class ResidentArchitecture final : public Resident<T> {
 public:
  ResidentArchitecture(Gpu& gpu, const Member& member, Tuning tuning)
      : gpu_(gpu), tuning_(std::move(tuning)) {
    add_tape(member.share(member.program()));
    // Packed weights are faster to read than θ in place, if a block can pack them for itself.
    const Program& program = member.program();
    if (profiles_[0].reads_theta && program.edge_count * sizeof(T) < gpu.block_shared_bytes) {
      add_tape(std::make_shared<const Program>(reschedule(program, {})));
    }
    if (const std::optional<UniformProgram>& uniforms = member.executable().uniforms) {
      uniform_tape_.emplace(member.share(uniforms->program));
      uniform_profile_.add(*uniform_tape_);
    }
    make_plans(profiles_, {Purpose::checkpoints, 1, 1, sizeof(T)}, gpu_, tuning_);
    upload_ = Upload(gpu, [&](Upload& upload) { place(upload, member.executable()); });
  }

  [[nodiscard]] std::size_t checkpoint_bytes() const override {
    return (weight_stride(*tapes_.back().program) + uniform_scratch()) * sizeof(T);
  }

  void queue(const DeviceWork<T>& work, cudaStream_t stream) const override {
    const MatrixView<const T> theta = *work.checkpoints;
    const Scratch scratch(gpu_, theta.rows * uniform_scratch() * sizeof(T), stream);
    const MatrixView<const T> uniforms = compute_uniforms(theta, scratch.as<T>(), stream);
    const CallSize call_size{Purpose::checkpoints, theta.rows, work.inputs.first.rows, sizeof(T)};
    contests_
        .find(0, call_size, gpu_, tuning_.racing,
              [&] { return make_plans(profiles_, call_size, gpu_, tuning_); })
        .run(call_size, stream, nullptr, work.choice,
             [&](const Plan& plan) { queue_plan(plan, work, uniforms, stream); });
  }

 private:
  void add_tape(std::shared_ptr<const Program> program) {
    profiles_.emplace_back().add(tapes_.emplace_back(std::move(program)));
  }

  void place(Upload& upload, const Executable& executable) {
    bindings_.clear();
    for (Tape& tape : tapes_) {
      tape.place(upload);
      const std::vector<double>& constants = tape.program->constants;
      bindings_.push_back({upload.place(tape.program->weight_refs),
                           upload.place(std::vector<T>(constants.begin(), constants.end()))});
    }
    if (!uniform_tape_) return;
    uniform_tape_->place(upload);
    uniform_job_ = {uniform_tape_->view,
                    upload.place(constant_weights<T>(*uniform_tape_->program))};
    std::vector<Ref> inputs(executable.uniforms->parameters.size());
    std::ranges::transform(executable.uniforms->parameters, inputs.begin(), Ref::parameter);
    uniform_inputs_ = upload.place(inputs);
  }

  // The inputs and outputs of the uniforms' program, for one checkpoint.
  [[nodiscard]] std::size_t uniform_scratch() const {
    return std::size_t{uniform_job_.program.input_count} + uniform_job_.program.output_count;
  }

  // They are a program too, whose rows are the checkpoints.
  MatrixView<const T> compute_uniforms(MatrixView<const T> theta, T* scratch,
                                       cudaStream_t stream) const {
    if (!uniform_tape_) return {};
    const MatrixView<T> inputs{scratch, theta.rows, uniform_job_.program.input_count};
    const MatrixView<T> uniforms{scratch + theta.rows * inputs.columns, theta.rows,
                                 uniform_job_.program.output_count};
    check(look_up<T>({.refs = uniform_inputs_, .theta = theta}, inputs, stream),
          "binding checkpoints");
    const Plan plan = make_plans({&uniform_profile_, 1}, {Purpose::model, 1, theta.rows, sizeof(T)},
                                 gpu_, {.racing = Racing::off})[0];
    queue_job(gpu_, plan, *uniform_tape_,
              Batch<T>{.shared = uniform_job_}.with_rows(inputs, uniforms), nullptr, stream);
    return uniforms;
  }

  void queue_plan(const Plan& plan, const DeviceWork<T>& work, MatrixView<const T> uniforms,
                  cudaStream_t stream) const {
    const Tape& tape = tapes_[plan.tape];
    const std::size_t jobs = work.checkpoints->rows;
    Batch<T> batch{.job_count = static_cast<std::uint32_t>(jobs),
                   .active = work.device_active,
                   .shared = {tape.view},
                   .binding = bindings_[plan.tape],
                   .inputs = work.inputs,
                   .outputs = work.outputs};
    batch.binding.theta = *work.checkpoints;
    batch.binding.uniforms = uniforms;
    if (plan.form == Form::bound_jobs) return queue_tiles(gpu_, plan, batch, stream);

    batch.weight_stride = weight_stride(*tape.program);
    const Scratch weights(gpu_, jobs * batch.weight_stride * sizeof(T), stream);
    batch.shared.weights = weights.as<T>();
    check(look_up<T>(batch.binding,
                     {weights.as<T>(), jobs, tape.view.weight_count, batch.weight_stride}, stream),
          "binding checkpoints");
    if (plan.kernel != CudaKernel::wave) return queue_tiles(gpu_, plan, batch, stream);
    for (std::size_t job = 0; job < jobs; ++job) {
      if (!work.is_active(job)) continue;
      queue_waves(
          gpu_, plan, tape,
          Batch<T>{.shared = batch.shared_job(job)}.with_rows(work.inputs[job], work.outputs[job]),
          nullptr, stream);
    }
  }

  Gpu& gpu_;
  Tuning tuning_;
  std::vector<Tape> tapes_;
  std::vector<Profile> profiles_;
  std::vector<Binding<T>> bindings_;

  std::optional<Tape> uniform_tape_;
  Profile uniform_profile_;
  Job<T> uniform_job_{};
  const Ref* uniform_inputs_ = nullptr;

  Upload upload_;
  mutable Contests contests_;
};

}  // namespace

template <typename T>
std::shared_ptr<const Resident<T>> place_architecture(Gpu& gpu, const Member& member,
                                                      const Tuning& tuning) {
  return std::make_shared<ResidentArchitecture<T>>(gpu, member, tuning);
}

template std::shared_ptr<const Resident<float>> place_architecture(Gpu&, const Member&,
                                                                   const Tuning&);
template std::shared_ptr<const Resident<double>> place_architecture(Gpu&, const Member&,
                                                                    const Tuning&);

}  // namespace dagmill::cuda
