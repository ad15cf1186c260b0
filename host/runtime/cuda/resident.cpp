#include "host/runtime/cuda/resident.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "kernels/cuda/steps.hpp"

namespace dagmill::cuda {
namespace {

// Each checkpoint's weights start where vector loads may.
std::size_t weight_stride(const Program& program) {
  return (program.weight_refs.size() + kEdgeAlignment - 1) / kEdgeAlignment * kEdgeAlignment;
}

}  // namespace

template <typename T>
Resident<T>::Resident(Gpu& gpu, std::span<const Member> members, Tuning tuning)
    : gpu_(gpu),
      members_(members),
      tuning_(std::move(tuning)),
      classes_(classify(members)),
      upload_(gpu, [this](Upload& upload) { place(upload); }) {
  for (const SizeClass& size_class : classes_)
    choose_plan(size_class.profile, {1, 1, sizeof(T)}, gpu_, tuning_);  // Refuses a bad tuning now.
}

template <typename T>
auto Resident<T>::classify(std::span<const Member> members) -> std::vector<SizeClass> {
  constexpr std::uint32_t kSmallestClass =
      128;  // Slots. Fewer would not put more blocks on a multiprocessor.
  std::map<std::uint32_t, SizeClass> by_size;
  for (std::uint32_t index = 0; index < members.size(); ++index) {
    const Program& program = members[index].program();
    SizeClass& size_class = by_size[std::bit_ceil(std::max(kSmallestClass, program.slot_count))];
    size_class.profile.add(program);
    size_class.profile.needs_jobs_form = members.size() > 1;
    size_class.members.push_back(index);
  }
  std::vector<SizeClass> classes;
  classes.reserve(by_size.size());
  for (auto& [size, size_class] : by_size) classes.push_back(std::move(size_class));
  return classes;
}

template <typename T>
void Resident<T>::place(Upload& upload) {
  static const std::vector<T> kNoWeights;
  jobs_.clear();
  for (const Member& member : members_) {
    const auto* weights = std::get_if<std::vector<T>>(&member.weights);
    jobs_.push_back(
        place_job(upload, member.program(), weights != nullptr ? *weights : kNoWeights));
    if (weights == nullptr || weights->empty()) place_binder(upload);
  }
  device_jobs_ = upload.place(jobs_);
  for (SizeClass& size_class : classes_) {
    size_class.device_members = upload.place(size_class.members);
  }
}

template <typename T>
void Resident<T>::place_binder(Upload& upload) {
  const Compiled& compiled = *members_[0].compiled;
  binder_.weight_refs = upload.place(compiled.program.weight_refs);
  binder_.constants = upload.place(
      std::vector<T>(compiled.program.constants.begin(), compiled.program.constants.end()));
  if (!compiled.uniforms) return;
  std::vector<Ref> inputs(compiled.uniforms->parameters.size());
  std::ranges::transform(compiled.uniforms->parameters, inputs.begin(), Ref::parameter);
  binder_.uniform_inputs = upload.place(inputs);
  binder_.uniform_job = place_job(upload, compiled.uniforms->program,
                                  constant_weights<T>(compiled.uniforms->program));
}

template <typename T>
Plan Resident<T>::plan(std::size_t rows) const {
  return choose_plan(classes_[0].profile, {classes_[0].members.size(), rows, sizeof(T)}, gpu_,
                     tuning_);
}

template <typename T>
std::size_t Resident<T>::checkpoint_bytes() const {
  const Compiled& compiled = *members_[0].compiled;
  std::size_t values = weight_stride(compiled.program);
  if (compiled.uniforms) {
    values += compiled.uniforms->parameters.size() + compiled.uniforms->program.outputs.size();
  }
  return values * sizeof(T);
}

// Runs a batch whose jobs all have one program.
template <typename T>
void Resident<T>::queue_shared(const Program& program, const Batch<T>& batch,
                               std::span<const std::uint8_t> active, const Tuning& tuning,
                               cudaStream_t stream) const {
  Profile profile{.needs_jobs_form = batch.weight_stride > 0 || batch.active != nullptr};
  profile.add(program);
  const Plan plan =
      choose_plan(profile, {batch.job_count, batch.inputs.first.rows, sizeof(T)}, gpu_, tuning);
  if (plan.kernel != CudaKernel::wave) return queue_tiles(gpu_, plan, batch, stream);
  for (std::size_t index = 0; index < batch.job_count; ++index) {
    if (active.empty() || active[index] != 0) {
      queue_waves(gpu_, plan, program, batch.shared_job(index), batch.inputs[index],
                  batch.outputs[index], stream);
    }
  }
}

// Uniforms are a program too, whose rows are the checkpoints.
template <typename T>
void Resident<T>::queue_checkpoints(const DeviceWork<T>& work, cudaStream_t stream) const {
  const Compiled& compiled = *members_[0].compiled;
  const MatrixView<const T> theta = *work.checkpoints;
  const Scratch scratch(gpu_, theta.rows * checkpoint_bytes(), stream);
  const MatrixView<T> weights{scratch.as<T>(), theta.rows, compiled.program.weight_refs.size(),
                              weight_stride(compiled.program)};

  MatrixView<T> uniforms;
  if (compiled.uniforms) {
    const Program& program = compiled.uniforms->program;
    uniforms = {weights.data + theta.rows * weights.stride, theta.rows, program.outputs.size()};
    const MatrixView<T> inputs{uniforms.data + theta.rows * uniforms.stride, theta.rows,
                               program.input_count};
    check(look_up<T>(binder_.uniform_inputs, nullptr, theta, {}, inputs, stream),
          "binding checkpoints");
    queue_shared(program,
                 {.shared = binder_.uniform_job, .inputs = {inputs}, .outputs = {uniforms}}, {}, {},
                 stream);
  }
  check(look_up<T>(binder_.weight_refs, binder_.constants, theta, uniforms, weights, stream),
        "binding checkpoints");

  const Batch<T> batch{.job_count = static_cast<std::uint32_t>(theta.rows),
                       .active = work.device_active,
                       .shared = {jobs_[0].program, weights.data, theta.data},
                       .weight_stride = weights.stride,
                       .theta_stride = theta.stride,
                       .inputs = work.inputs,
                       .outputs = work.outputs};
  queue_shared(compiled.program, batch, work.active, tuning_, stream);
}

template <typename T>
void Resident<T>::queue(const DeviceWork<T>& work, cudaStream_t stream) const {
  if (work.checkpoints) return queue_checkpoints(work, stream);
  if (members_.size() == 1) {
    return queue_shared(members_[0].program(),
                        {.active = work.device_active,
                         .shared = jobs_[0],
                         .inputs = work.inputs,
                         .outputs = work.outputs},
                        work.active, tuning_, stream);
  }

  for (const SizeClass& size_class : classes_) {
    const auto first = std::ranges::lower_bound(size_class.members, work.first_job);
    const std::span members(
        first, std::ranges::lower_bound(size_class.members, work.first_job + work.inputs.members));
    if (members.empty()) continue;
    const Plan plan = choose_plan(
        size_class.profile, {members.size(), work.inputs.first.rows, sizeof(T)}, gpu_, tuning_);
    if (plan.kernel != CudaKernel::wave) {
      const Batch<T> batch{
          .selection = size_class.device_members + (first - size_class.members.begin()),
          .first_job = static_cast<std::uint32_t>(work.first_job),
          .job_count = static_cast<std::uint32_t>(members.size()),
          .active = work.device_active,
          .jobs = device_jobs_ + work.first_job,
          .inputs = work.inputs,
          .outputs = work.outputs};
      queue_tiles(gpu_, plan, batch, stream);
      continue;
    }
    for (const std::uint32_t member : members) {
      const std::size_t index = member - work.first_job;
      if (!work.active.empty() && work.active[index] == 0) continue;
      queue_waves(gpu_, plan, members_[member].program(), jobs_[member], work.inputs[index],
                  work.outputs[index], stream);
    }
  }
}

template class Resident<float>;
template class Resident<double>;

}  // namespace dagmill::cuda
