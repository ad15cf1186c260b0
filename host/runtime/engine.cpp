#include "host/runtime/engine.hpp"

#include <atomic>
#include <future>
#include <mutex>

#include "host/graph/classes.hpp"
#include "host/graph/message.hpp"
#include "kernels/loss.hpp"

namespace dagmill {
namespace {

// What `auto` has learnt, over all models. Many middling calls repay starting CUDA as one large one
// does.
std::atomic<double> seconds_forgone{0};
std::atomic<bool> gpu_has_failed{false};

bool is_worth_a_gpu(double seconds_saved) {
  constexpr double kStartSeconds = 0.5;
  return seconds_saved > 0 && !gpu_has_failed &&
         (cuda_has_started() || seconds_forgone + seconds_saved > kStartSeconds) &&
         cuda_device_count() > 0;
}

std::vector<Member> alone(Member member) {
  std::vector<Member> members;
  members.push_back(std::move(member));
  return members;
}

}  // namespace

Engine::Engine(std::vector<Member> members, const Options& options, const Engine* predecessor)
    : members_(std::move(members)), options_(options) {
  if (predecessor != nullptr && predecessor->members_[0].loaded == members_[0].loaded) {
    const std::scoped_lock lock(predecessor->mutex_);
    for (const auto& [ordinal, gpu] : predecessor->gpus_) gpus_[ordinal].shared = gpu.shared;
    const std::shared_ptr<const Engine>& logits = predecessor->for_logits_;
    logits_executable_ = logits ? logits->members_[0].loaded : predecessor->logits_executable_;
  }
  for (const Member& member : members_) {
    has_classifiers_ = has_classifiers_ || member.model.architecture().description().classes;
    mean_edges_ += static_cast<double>(member.executable().edge_count()) /
                   static_cast<double>(members_.size());
  }
  if (options.device.kind == Device::Kind::cuda) {
    for (const int ordinal : options.device.ordinals) cuda(ordinal);
  } else {
    host_ = (options.device.kind == Device::Kind::reference ? make_reference_backend
                                                            : make_cpu_backend)(members_, options_);
  }
}

Engine::Engine(Member member, const Options& options, const Engine* predecessor)
    : Engine(alone(std::move(member)), options, predecessor) {}

const Backend& Engine::cuda(int ordinal) const {
  const std::scoped_lock lock(mutex_);
  auto& [shared, backend] = gpus_[ordinal];
  if (!backend) backend = make_cuda_backend(members_, options_, ordinal, shared);
  return *backend;
}

const Backend& Engine::backend_on(Memory device) const {
  return device.is_host() ? *host_ : cuda(device.cuda_ordinal);
}

// Rough rates suffice: near the break-even point it matters little which side wins.
double Engine::seconds_saved_by_gpu(std::size_t job_rows) const {
  constexpr double kCoreEdgesPerSecond = 6e10;
  constexpr double kGpuEdgesPerSecond = 3e12;
  constexpr double kCopiedValuesPerSecond = 2e9;
  constexpr double kCallSeconds = 2e-4;
  if (options_.device.kind != Device::Kind::automatic) return 0;
  const Model& model = members_[0].model;
  const double per_row =
      mean_edges_ / (kCoreEdgesPerSecond * options_.threads) - mean_edges_ / kGpuEdgesPerSecond -
      static_cast<double>(model.input_count() + model.output_count()) / kCopiedValuesPerSecond;
  return per_row * static_cast<double>(job_rows) - kCallSeconds;
}

template <typename Row>
void Engine::run_host_rows(const Work<Row>& work) const {
  const double saved = seconds_saved_by_gpu(work.jobs() * work.rows());
  if (is_worth_a_gpu(saved)) {
    try {
      return cuda(0).run(work);
    } catch (const DeviceError&) {
      // Nobody asked for this GPU, so one that is too old, full or broken is simply left alone.
      gpu_has_failed = true;
      std::ranges::fill(work.loss_sums, 0);
    }
  } else if (saved > 0) {
    seconds_forgone += saved;
  }
  host_->run(work);
  if (work.call->choice != nullptr) *work.call->choice = {host_->describe(work.rows())};
}

template <typename Row>
void Engine::split_between_gpus(const Work<Row>& work) const {
  const std::vector<int>& ordinals = options_.device.ordinals;
  const std::size_t jobs = work.loss_sums.size();
  std::vector<double> sums(ordinals.size() * jobs);

  // Only the caller polls, and the others stop when it does.
  std::atomic<bool> abandoned{false};
  const Call helper_call{.active = work.call->active, .poll = [&] {
                           if (abandoned) throw Error("the call was abandoned");
                         }};
  const auto run_share = [&](std::size_t index) {
    const std::size_t first = work.rows() * index / ordinals.size();
    Work<Row> share = work.slice(first, work.rows() * (index + 1) / ordinals.size() - first);
    share.loss_sums = std::span(sums).subspan(index * jobs, jobs);
    if (index > 0) share.call = &helper_call;
    if (share.rows() > 0) cuda(ordinals[index]).run(share);
  };
  std::vector<std::future<void>> helpers;
  try {
    for (std::size_t index = 1; index < ordinals.size(); ++index) {
      helpers.push_back(std::async(std::launch::async, run_share, index));
    }
    run_share(0);
    for (std::future<void>& helper : helpers) helper.get();
  } catch (...) {
    abandoned = true;
    throw;
  }
  for (std::size_t i = 0; i < sums.size(); ++i) work.loss_sums[i % jobs] += sums[i];
}

template <typename Row>
void Engine::dispatch(const Work<Row>& work) const {
  if (work.call->choice != nullptr) *work.call->choice = {};
  if (work.rows() == 0 || work.jobs() == 0) return;
  const Memory device = device_for(work.memory(), options_);
  if (device.is_host()) return run_host_rows(work);
  if (work.memory().is_host() && options_.device.ordinals.size() > 1)
    return split_between_gpus(work);
  cuda(device.cuda_ordinal).run(work);
}

std::unique_ptr<GradientState> Engine::make_state(Memory memory) const {
  return static_cast<const GradientBackend&>(backend_on(device_for(memory, options_))).make_state();
}

template <typename Row>
void Engine::differentiate(const Work<Row>& work) const {
  if (work.call->choice != nullptr) *work.call->choice = {};
  backend_on(work.state->device()).run(work);
}

template <typename Row>
void Engine::check_inputs(const Work<Row>& work) const {
  const Architecture& architecture = members_[0].model.architecture();
  const std::size_t jobs = work.checkpoints ? work.checkpoints->rows : members_.size();
  check_rows("inputs", work.inputs, jobs, architecture.input_count(), work.inputs.first);
  if (!work.call->active.empty() && work.call->active.size() != jobs) {
    refuse("the mask has ", work.call->active.size(), " entries, but there are ", jobs,
           " members or checkpoints");
  }
  for (std::size_t job = 0; job < jobs && !architecture.description().integer_inputs.empty();
       ++job) {
    if (!work.is_active(job)) continue;
    check_narrowing(architecture, work.inputs[job], options_);
    if (work.inputs.stride == 0) break;
  }
  if (!work.checkpoints) return;
  if (work.checkpoints->columns != architecture.parameter_count() &&
      work.checkpoints->columns != architecture.short_parameter_count()) {
    refuse("each checkpoint has ", work.checkpoints->columns, " values, but the architecture has ",
           architecture.parameter_count(), " parameters");
  }
  check_memory("checkpoints", work.checkpoints->memory, work.memory());
}

template <typename Row>
void Engine::evaluate(std::optional<MatrixView<const Row>> checkpoints, StackView<const Row> inputs,
                      StackView<Row> outputs, const Call& call) const {
  const Work<Row> work{
      .inputs = inputs, .checkpoints = checkpoints, .outputs = outputs, .call = &call};
  check_inputs(work);
  check_rows("outputs", outputs, work.jobs(), members_[0].model.output_count(), work.inputs.first);
  if (outputs.first.columns > 0) dispatch(work);
}

template <typename Row>
std::vector<double> Engine::loss(Loss loss, std::optional<MatrixView<const Row>> checkpoints,
                                 StackView<const Row> inputs, StackView<const Row> targets,
                                 const Call& call) const {
  Work<Row> work{.inputs = inputs,
                 .checkpoints = checkpoints,
                 .loss = loss,
                 .targets = targets,
                 .call = &call};
  check_inputs(work);
  if (loss == Loss::mse) {
    if (members_[0].model.output_count() == 0)
      refuse("the loss 'mse' needs an output, but the model has 0");
    check_rows("targets", targets, work.jobs(), members_[0].model.output_count(),
               work.inputs.first);
    return mean_losses(work);
  }

  const Precision precision = options_.precision.value_or(Precision::float32);
  const std::vector<double> classes = class_labels(members_[0].model.architecture(), precision);
  for (std::size_t member = 1; has_classifiers_ && member < members_.size(); ++member) {
    if (class_labels(members_[member].model.architecture(), precision) == classes) continue;
    refuse("member ", member, " has other classes than member 0, so they cannot share a loss");
  }
  if (has_classifiers_) work.labels = classes;
  const bool by_label = targets.first.columns == 1;
  check_rows("targets", targets, work.jobs(), by_label ? 1 : classes.size(), work.inputs.first);
  for (std::size_t job = 0; by_label && work.memory().is_host() && job < work.jobs(); ++job) {
    check_labels(targets[job], members_[0].model.architecture(), classes, true);
    if (targets.stride == 0) break;
  }
  if (!has_classifiers_) return mean_losses(work);
  return for_logits(checkpoints ? std::optional(checkpoints->columns) : std::nullopt)
      .mean_losses(work);
}

const Engine& Engine::for_logits(std::optional<std::size_t> theta_width) const {
  const std::scoped_lock lock(mutex_);
  if (for_logits_) return *for_logits_;
  std::vector<Member> members;
  for (const Member& member : members_) {
    const Architecture architecture = with_logits_as_outputs(member.model.architecture());
    if (theta_width) {
      members.push_back(compile_for_any_checkpoint(architecture, *theta_width, options_));
      continue;
    }
    const Model model(architecture, member.model.checkpoint());
    std::optional<Member> bound;
    if (logits_executable_) bound = rebind(logits_executable_, model, options_);
    members.push_back(bound ? std::move(*bound) : compile(model, options_));
  }
  for_logits_ = std::make_shared<const Engine>(std::move(members), options_);
  return *for_logits_;
}

template <typename Row>
std::vector<double> Engine::mean_losses(Work<Row> work) const {
  if (work.rows() == 0) refuse("a loss is a mean over rows, and there are none");
  std::vector<double> losses(work.jobs());
  work.loss_sums = losses;
  dispatch(work);
  for (std::size_t job = 0; job < losses.size(); ++job) {
    losses[job] = work.is_active(job) ? losses[job] / static_cast<double>(work.rows()) : NAN;
  }
  return losses;
}

Summary Engine::summary() const {
  Summary summary{.compilations = 1};
  for (const Member& member : members_)
    member.summarize(summary, options_.precision.value_or(Precision::float32));
  return summary;
}

std::string Engine::describe(std::size_t rows) const {
  if (!host_) return cuda(options_.device.ordinals[0]).describe(rows);
  try {
    if (is_worth_a_gpu(seconds_saved_by_gpu(members_.size() * rows))) return cuda(0).describe(rows);
  } catch (const DeviceError&) {
    gpu_has_failed = true;
  }
  return host_->describe(rows);
}

#define DAGMILL_INSTANTIATE(Row)                                                             \
  template void Engine::evaluate(std::optional<MatrixView<const Row>>, StackView<const Row>, \
                                 StackView<Row>, const Call&) const;                         \
  template std::vector<double> Engine::loss(Loss, std::optional<MatrixView<const Row>>,      \
                                            StackView<const Row>, StackView<const Row>,      \
                                            const Call&) const;                              \
  template void Engine::differentiate(const Work<Row>&) const;
DAGMILL_INSTANTIATE(float)
DAGMILL_INSTANTIATE(double)
#undef DAGMILL_INSTANTIATE

}  // namespace dagmill
