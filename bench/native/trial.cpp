#include "bench/native/trial.hpp"

#include "bench/native/gpu.hpp"

namespace dagmill::bench {

Trial::Trial(const Workload& workload, Options options) : members_(workload.members.size()) {
  options.precision = options.precision.value_or(Precision::float32);
  if (workload.form == Workload::Form::population) {
    population_.emplace(workload.members, options);
  } else {
    evaluator_.emplace(workload.members.front(), options);
  }
}

void Trial::run(const Batch& batch, Choice* choice) const {
  const bool on_gpu = !batch.memory().is_host();
  const Call call{.stream = on_gpu ? gpu::stream() : nullptr, .choice = choice};
  if (population_) {
    population_->evaluate(batch.inputs(), batch.outputs(), call);
  } else if (batch.checkpoints().rows > 0) {
    evaluator_->evaluate(batch.checkpoints(), batch.inputs(), batch.outputs(), call);
  } else {
    evaluator_->evaluate(batch.inputs().first, batch.outputs().first, call);
  }
  if (on_gpu) gpu::wait();
}

std::string Trial::warm_up(const Batch& batch, const Expectation& expectation) const {
  Choice choice;
  do {
    run(batch, &choice);
  } while (!choice.settled);
  batch.poison(expectation);
  run(batch, &choice);
  batch.check(expectation, choice.kernel);
  return choice.kernel;
}

double Trial::edges_evaluated() const {
  return static_cast<double>(population_ ? population_->summary().edges_kept
                                         : evaluator_->summary().edges_kept * members_);
}

}  // namespace dagmill::bench
