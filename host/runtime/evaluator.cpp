#include "dagmill/evaluator.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>

#include "host/compile/layer_report.hpp"
#include "host/compile/print.hpp"
#include "host/graph/message.hpp"
#include "host/runtime/engine.hpp"
#include "host/runtime/fork_safe_mutex.hpp"
#include "host/runtime/recent_programs.hpp"

namespace dagmill {
namespace {

template <typename Row>
bool end_in_defaults(MatrixView<const Row> checkpoints, const Architecture& architecture) {
  if (!checkpoints.memory.is_host() || checkpoints.columns != architecture.parameter_count())
    return false;
  std::size_t column = architecture.short_parameter_count();
  for (const Parameter& parameter : architecture.optional_parameters()) {
    for (std::size_t row = 0; row < checkpoints.rows; ++row) {
      const Row* given = checkpoints.row(row).data() + column;
      if (!std::equal(parameter.defaults.begin(), parameter.defaults.end(), given)) return false;
    }
    column += parameter.defaults.size();
  }
  return true;
}

}  // namespace

class Evaluator::Impl {
 public:
  Impl(const Model& model, const Options& options)
      : options_(complete(options, model.architecture().description().precision)),
        engine_(make_engine(compile(model, options_))) {}

  [[nodiscard]] const Options& options() const { return options_; }

  // A call holds its engine, so a new checkpoint never alters work in flight.
  [[nodiscard]] std::shared_ptr<const Engine> engine() const {
    const std::scoped_lock lock(engine_mutex_);
    return engine_;
  }

  // Narrows `checkpoints` to a short θ if it can, since masks that are built in take edges away.
  template <typename Row>
  const Engine& engine_for(MatrixView<const Row>& checkpoints) {
    const Architecture architecture = engine()->members()[0].model.architecture();
    const std::size_t short_width = architecture.short_parameter_count();
    if (end_in_defaults(checkpoints, architecture)) checkpoints.columns = short_width;
    const bool is_short = checkpoints.columns == short_width;
    const std::scoped_lock lock(compile_mutex_);
    std::shared_ptr<const Engine>& engine = any_checkpoint_[is_short ? 1 : 0];
    if (!engine) {
      engine = make_engine(compile_for_any_checkpoint(
          architecture, is_short ? short_width : architecture.parameter_count(), options_));
    }
    return *engine;
  }

  void set_checkpoint(const Checkpoint& checkpoint) {
    const std::scoped_lock lock(compile_mutex_);
    const std::shared_ptr<const Engine> old = engine();
    const Member& current = old->members()[0];
    auto programs = std::make_unique<RecentPrograms>(*programs_);
    std::shared_ptr<const Engine> fresh = make_engine(
        programs->bind(current, Model(current.model.architecture(), checkpoint), options_),
        old.get());
    compilations_ = programs->compilations();
    programs_.swap(programs);
    const std::scoped_lock swap_lock(engine_mutex_);
    engine_.swap(fresh);  // Frees nothing, so a fork at any point finds an engine that is alive.
  }

  [[nodiscard]] Summary summary() const {
    Summary summary = engine()->summary();
    summary.compilations = compilations_;
    return summary;
  }

 private:
  [[nodiscard]] std::shared_ptr<const Engine> make_engine(
      Member member, const Engine* predecessor = nullptr) const {
    return std::make_shared<const Engine>(std::move(member), options_, predecessor);
  }

  Options options_;
  mutable ForkSafeMutex engine_mutex_;
  std::shared_ptr<const Engine> engine_;
  ForkSafeMutex compile_mutex_;
  std::array<std::shared_ptr<const Engine>, 2> any_checkpoint_;  // For a whole and a short θ.
  std::unique_ptr<RecentPrograms> programs_ = std::make_unique<RecentPrograms>();
  std::atomic<std::uint64_t> compilations_{1};
};

Evaluator::Evaluator(const Model& model, Options options)
    : impl_(std::make_unique<Impl>(model, std::move(options))) {}
Evaluator::Evaluator(Evaluator&&) noexcept = default;
Evaluator& Evaluator::operator=(Evaluator&&) noexcept = default;
Evaluator::~Evaluator() = default;

void Evaluator::evaluate(MatrixView<const float> inputs, MatrixView<float> outputs,
                         const Call& call) const {
  impl_->engine()->evaluate<float>({}, {inputs}, {outputs}, call);
}

void Evaluator::evaluate(MatrixView<const double> inputs, MatrixView<double> outputs,
                         const Call& call) const {
  impl_->engine()->evaluate<double>({}, {inputs}, {outputs}, call);
}

void Evaluator::evaluate(MatrixView<const float> checkpoints, StackView<const float> inputs,
                         StackView<float> outputs, const Call& call) const {
  const Engine& engine = impl_->engine_for(checkpoints);
  engine.evaluate<float>(checkpoints, inputs, outputs, call);
}

void Evaluator::evaluate(MatrixView<const double> checkpoints, StackView<const double> inputs,
                         StackView<double> outputs, const Call& call) const {
  const Engine& engine = impl_->engine_for(checkpoints);
  engine.evaluate<double>(checkpoints, inputs, outputs, call);
}

double Evaluator::loss(Loss loss, MatrixView<const float> inputs, MatrixView<const float> targets,
                       const Call& call) const {
  return impl_->engine()->loss<float>(loss, {}, {inputs}, {targets}, call)[0];
}

double Evaluator::loss(Loss loss, MatrixView<const double> inputs, MatrixView<const double> targets,
                       const Call& call) const {
  return impl_->engine()->loss<double>(loss, {}, {inputs}, {targets}, call)[0];
}

std::vector<double> Evaluator::loss(Loss loss, MatrixView<const float> checkpoints,
                                    StackView<const float> inputs, StackView<const float> targets,
                                    const Call& call) const {
  const Engine& engine = impl_->engine_for(checkpoints);
  return engine.loss<float>(loss, checkpoints, inputs, targets, call);
}

std::vector<double> Evaluator::loss(Loss loss, MatrixView<const double> checkpoints,
                                    StackView<const double> inputs, StackView<const double> targets,
                                    const Call& call) const {
  const Engine& engine = impl_->engine_for(checkpoints);
  return engine.loss<double>(loss, checkpoints, inputs, targets, call);
}

void Evaluator::set_checkpoint(const Checkpoint& checkpoint) { impl_->set_checkpoint(checkpoint); }

Model Evaluator::model() const { return impl_->engine()->members()[0].model; }

const Options& Evaluator::options() const { return impl_->options(); }

Summary Evaluator::summary() const { return impl_->summary(); }

std::vector<LayerSummary> Evaluator::layers() const {
  const std::shared_ptr<const Engine> engine = impl_->engine();
  const Member& member = engine->members()[0];
  return report_layers(member.model, member.executable(), member.weights, options());
}

std::string Evaluator::describe_kernel(std::size_t rows) const {
  return impl_->engine()->describe(rows);
}

std::string Evaluator::listing(CompiledForm form) const {
  const std::shared_ptr<const Engine> engine = impl_->engine();
  const Member& member = engine->members()[0];
  const Executable& executable = member.executable();
  if (form == CompiledForm::plan) return print_plan(executable);
  if (form == CompiledForm::program) return print_programs(executable);
  if (executable.staged) refuse("the model runs in stages, which have no generated code");
  return print_ptx(member);
}

}  // namespace dagmill
