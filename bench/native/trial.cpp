#include "bench/native/trial.hpp"

#include <chrono>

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

void Trial::run(const Batch& batch) const {
  const bool on_gpu = !batch.memory().is_host();
  const Call call{.stream = on_gpu ? gpu::stream() : nullptr};
  if (population_) {
    population_->evaluate(batch.inputs(), batch.outputs(), call);
  } else if (batch.checkpoints().rows > 0) {
    evaluator_->evaluate(batch.checkpoints(), batch.inputs(), batch.outputs(), call);
  } else {
    evaluator_->evaluate(batch.inputs().first, batch.outputs().first, call);
  }
  if (on_gpu) gpu::wait();
}

double Trial::run_checked(const Batch& batch, const Expectation& expectation) const {
  batch.poison(expectation);
  const double taken = seconds(batch);
  batch.check(expectation);
  return taken;
}

double Trial::seconds(const Batch& batch) const {
  const auto start = std::chrono::steady_clock::now();
  run(batch);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double Trial::edges_evaluated() const {
  return static_cast<double>(population_ ? population_->summary().edges_kept
                                         : evaluator_->summary().edges_kept * members_);
}

std::string Trial::describe(std::size_t rows) const {
  return population_ ? "" : evaluator_->describe_kernel(rows);
}

}  // namespace dagmill::bench
