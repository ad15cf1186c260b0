#include "bench/native/gradient.hpp"

#include <cmath>
#include <numeric>

#include "bench/native/gpu.hpp"
#include "bench/native/trial.hpp"
#include "dagmill/reference.hpp"

namespace dagmill::bench {
namespace {

double squared_length(std::span<const double> values) {
  return std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
}

}  // namespace

GradientTrial::GradientTrial(const Workload& workload, Options options, Memory memory)
    : batch_(workload, workload.large_batch(!memory.is_host()), memory),
      backpropagator_(workload.members[0],
                      {options.device, Precision::float32, options.threads, options.tuning}),
      parameters_(workload.members[0].theta().size()),
      gradient_(memory.is_host() ? std::make_shared<float[]>(parameters_)
                                 : gpu::allocate(parameters_)) {
  options.tuning.racing = Racing::off;
  Trial(workload, std::move(options)).run(batch_);
  check(workload);
}

void GradientTrial::run(std::size_t rows, Choice* choice) const {
  backpropagator_.gradient(
      batch_.inputs().first.slice(0, rows), batch_.outputs().first.slice(0, rows),
      std::span(gradient_.get(), parameters_), {},
      {.stream = batch_.memory().is_host() ? nullptr : gpu::stream(), .choice = choice});
}

// Along the gradient, the objective rises at the rate of its length.
void GradientTrial::check(const Workload& workload) const {
  constexpr std::size_t kRows = 2;
  constexpr double kStep = 1e-7;
  run(kRows);
  std::vector<float> fetched(parameters_);
  if (batch_.memory().is_host()) {
    std::copy_n(gradient_.get(), parameters_, fetched.data());
  } else {
    gpu::copy(fetched.data(), gradient_.get(), parameters_);
  }
  const std::vector<double> gradient(fetched.begin(), fetched.end());
  const double length = std::sqrt(squared_length(gradient));

  const Model& model = workload.members[0];
  const auto objective = [&](double step) {
    std::vector<double> theta(model.theta().begin(), model.theta().end());
    for (std::size_t i = 0; i < theta.size(); ++i) theta[i] += step * gradient[i] / length;
    Matrix<double> outputs(kRows, model.output_count());
    evaluate_reference({model.architecture(), Checkpoint(std::move(theta))},
                       Matrix<double>(workload.pattern.view().slice(0, kRows)), outputs);
    return squared_length(outputs.values()) / 2;
  };
  const double ratio = (objective(kStep) - objective(-kStep)) / (2 * kStep) / length;
  if (std::isnan(ratio) || std::abs(ratio - 1) > 1e-3) {
    throw Error("wrong gradient: the slope along it is " + std::to_string(ratio) +
                " of its length");
  }
}

}  // namespace dagmill::bench
