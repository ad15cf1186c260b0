#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>

#include "dagmill/training.hpp"
#include "host/generate/draft.hpp"
#include "host/graph/classes.hpp"
#include "host/graph/message.hpp"
#include "host/runtime/engine.hpp"
#include "host/train/frozen.hpp"

namespace dagmill {
namespace {

// A report waits for the device, so reports are kept this far apart.
constexpr std::chrono::milliseconds kReportInterval{100};

void check(const FitOptions& options) {
  if (options.loss == Loss::accuracy) {
    refuse("accuracy has no gradient; train on cross_entropy instead");
  }
  if (options.batch_size == 0) refuse("the batch size is 0, but must be at least 1");
  for (const auto& [name, value] :
       {std::pair{"the learning rate", options.learning_rate}, {"epsilon", options.epsilon}}) {
    if (!std::isfinite(value) || value <= 0) {
      refuse(name, " is ", value, ", but must be a positive number");
    }
  }
  for (const auto& [name, value] :
       {std::pair{"the momentum", options.momentum}, {"beta2", options.beta2}}) {
    if (std::isnan(value) || value < 0 || value >= 1) {
      refuse(name, " is ", value, ", but must be at least 0 and below 1");
    }
  }
}

// `count` is this step's number, from 1.
Step make_step(const FitOptions& options, std::size_t count) {
  Step step{options.optimizer == Optimizer::adam, options.learning_rate, options.momentum,
            options.beta2, options.epsilon};
  if (step.adam) {
    const double correction = std::sqrt(1 - std::pow(options.beta2, count));
    step.rate *= correction / (1 - std::pow(options.momentum, count));
    step.epsilon *= correction;
  }
  return step;
}

template <typename Row>
Fitted fit_rows(const Model& model, MatrixView<const Row> inputs, MatrixView<const Row> targets,
                const FitOptions& fit_options, const Options& options, const Call& call) {
  Trainer trainer(model, fit_options, options);
  std::vector<double> losses;
  while (losses.size() < fit_options.epochs) {
    losses.push_back(trainer.run_epoch(inputs, targets, call));
  }
  return {trainer.model(), std::move(losses)};
}

}  // namespace

class Trainer::Impl {
 public:
  Impl(const Model& model, FitOptions fit_options, Options options)
      : fit_(std::move(fit_options)),
        options_(complete_for_gradients(std::move(options), model)),
        start_(model.has_checkpoint() ? model
                                      : Model(model.architecture(),
                                              initial_checkpoint(model.architecture(), fit_.seed))),
        frozen_(find_frozen(model.architecture().parameters(), fit_.freeze)) {
    check(fit_);
    if (fit_.loss == Loss::cross_entropy) {
      classes_ =
          class_labels(model.architecture(), options_.precision.value_or(Precision::float32));
    }
    compile(!classes_.empty());
    if (layout().parameters.empty()) {
      refuse("there is nothing to train: ",
             start_.theta().empty()
                 ? "the model has no parameters"
                 : "each parameter is fixed, frozen, a zero that is kept, or reaches no output");
    }
  }

  template <typename Row>
  double run_epoch(MatrixView<const Row> inputs, MatrixView<const Row> targets, const Call& call) {
    prepare(inputs, targets, {});
    return descend(inputs.rows, call, [&](std::size_t first, std::size_t count, Order order) {
      if (!order.empty()) {
        return Work<Row>{
            .inputs = {inputs}, .targets = {targets}, .order = order.subspan(first, count)};
      }
      return Work<Row>{.inputs = {inputs.slice(first, count)},
                       .targets = {targets.slice(first, count)}};
    });
  }

  template <typename Row>
  double run_epoch(const RowSupply<Row>& supply, const Call& call) {
    std::vector<std::size_t> numbers;
    return descend(supply.count, call, [&](std::size_t first, std::size_t count, Order order) {
      numbers.resize(count);
      for (std::size_t i = 0; i < count; ++i)
        numbers[i] = order.empty() ? first + i : order[first + i];
      const auto [inputs, targets] = supply.fetch(numbers);
      if (inputs.rows != count || !inputs.memory.is_host()) {
        refuse("a supply of rows has to give the ", count, " that it is asked for, on the host");
      }
      if (first == 0) {
        prepare(inputs, targets, numbers);
      } else {
        check_fit(inputs, targets, by_label_, numbers);
      }
      return Work<Row>{.inputs = {inputs}, .targets = {targets}};
    });
  }

  [[nodiscard]] Model model() const {
    if (epoch_ == 0) return start_;
    std::vector<double> theta(start_.theta().begin(), start_.theta().end());
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      theta[layout().parameters[i]] = parameters_[i];
    }
    return {start_.architecture(), Checkpoint(std::move(theta), start_.checkpoint().metadata())};
  }

  [[nodiscard]] std::size_t trained_count() const { return parameters_.size(); }

 private:
  using Order = std::span<const std::size_t>;  // Numbers of rows, or none for 0, 1, ...

  template <typename Row>
  void check_fit(MatrixView<const Row> inputs, MatrixView<const Row> targets, bool by_label,
                 Order numbers) const {
    const Architecture& architecture = start_.architecture();
    check_rows("inputs", StackView<const Row>{inputs}, 1, start_.input_count(), inputs);
    const std::size_t width = classes_.empty() ? start_.output_count() : classes_.size();
    check_rows("targets", StackView<const Row>{targets}, 1, by_label ? 1 : width, inputs);
    if (!inputs.memory.is_host()) return;
    const bool has_integers = !architecture.description().integer_inputs.empty();
    for (std::size_t row = 0; has_integers && row < inputs.rows; ++row) {
      check_narrowing(architecture, inputs.slice(row, 1), options_,
                      numbers.empty() ? row : numbers[row]);
    }
    if (by_label) check_labels(targets, architecture, classes_, false, numbers);
  }

  [[nodiscard]] const GradientLayout& layout() const {
    return *engine_->members()[0].executable().gradient;
  }

  void compile(bool by_label) {
    const Objective objective{fit_.loss, by_label ? classes_ : std::vector<double>()};
    engine_ = std::make_unique<const Engine>(compile_gradient(start_, objective, frozen_, options_),
                                             options_);
    by_label_ = by_label;
    parameters_ = layout().select(start_.theta());
  }

  // Checks the rows, and makes a state for their kind of targets and their memory.
  template <typename Row>
  void prepare(MatrixView<const Row> inputs, MatrixView<const Row> targets, Order numbers) {
    const bool by_label = fit_.loss != Loss::mse && targets.columns == 1;
    check_fit(inputs, targets, by_label, numbers);
    const Memory device = device_for(inputs.memory, options_);
    if (by_label != by_label_) {
      state_.reset();
      start_ = model();
      compile(by_label);
    }
    if (state_ && state_->device() == device) return;
    std::unique_ptr<GradientState> state = engine_->make_state(device);
    state->set_parameters(parameters_);
    state_ = std::move(state);
    steps_ = 0;
  }

  // An epoch. `batch_of(first, count, order)` gives the rows of a step, and leaves a state ready.
  template <typename BatchOf>
  double descend(std::size_t rows, const Call& call, BatchOf batch_of) {
    if (rows == 0) refuse("there are no rows to train on");
    try {
      const double loss = take_steps(rows, call, batch_of);
      std::vector<double> parameters = state_->parameters();
      if (!std::ranges::all_of(parameters, [](double value) { return std::isfinite(value); })) {
        diverge("a parameter");
      }
      parameters_ = std::move(parameters);
      ++epoch_;
      return loss;
    } catch (...) {
      state_.reset();  // With it goes the epoch that did not finish.
      throw;
    }
  }

  template <typename BatchOf>
  double take_steps(std::size_t rows, const Call& call, BatchOf batch_of) {
    std::vector<std::size_t> order;
    if (fit_.shuffle && fit_.batch_size < rows) {
      order.resize(rows);
      std::iota(order.begin(), order.end(), 0);
      Random(Random(fit_.seed).next() + epoch_).shuffle(order);
    }

    FitProgress progress{.epoch = epoch_};
    auto last_report = std::chrono::steady_clock::now();
    while (progress.rows < rows) {
      const std::size_t count = std::min(fit_.batch_size, rows - progress.rows);
      auto work = batch_of(progress.rows, count, order);
      const Step step = make_step(fit_, ++steps_);
      work.state = state_.get();
      work.step = &step;
      work.call = &call;
      engine_->differentiate(work);
      progress.rows += count;

      const auto now = std::chrono::steady_clock::now();
      if (progress.rows < rows && now - last_report < kReportInterval) continue;
      last_report = now;
      progress.loss = state_->loss_sum(progress.rows == rows) / static_cast<double>(progress.rows);
      if (!std::isfinite(progress.loss)) diverge("the loss");
      if (fit_.progress) fit_.progress(progress);
    }
    return progress.loss;
  }

  [[noreturn]] void diverge(const char* what) const {
    throw DivergenceError(concat(what, " became infinite or NaN in epoch ", epoch_ + 1,
                                 "; lower the learning rate, or look for values in the inputs and "
                                 "targets that are huge or not finite"));
  }

  FitOptions fit_;
  Options options_;
  Model start_;
  std::vector<bool> frozen_;
  std::vector<double> classes_;  // Their labels, for cross-entropy.
  bool by_label_ = false;        // Whether the program takes one column of them as targets.
  std::unique_ptr<const Engine> engine_;

  std::vector<double> parameters_;  // As of the last epoch that finished.
  std::size_t epoch_ = 0;
  std::unique_ptr<GradientState> state_;
  std::size_t steps_ = 0;  // That have been taken with this state.
};

Trainer::Trainer(const Model& model, FitOptions fit_options, Options options)
    : impl_(std::make_unique<Impl>(model, std::move(fit_options), std::move(options))) {}
Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

double Trainer::run_epoch(MatrixView<const float> inputs, MatrixView<const float> targets,
                          const Call& call) {
  return impl_->run_epoch(inputs, targets, call);
}

double Trainer::run_epoch(MatrixView<const double> inputs, MatrixView<const double> targets,
                          const Call& call) {
  return impl_->run_epoch(inputs, targets, call);
}

double Trainer::run_epoch(const RowSupply<float>& rows, const Call& call) {
  return impl_->run_epoch(rows, call);
}

double Trainer::run_epoch(const RowSupply<double>& rows, const Call& call) {
  return impl_->run_epoch(rows, call);
}

Model Trainer::model() const { return impl_->model(); }

std::size_t Trainer::trained_count() const { return impl_->trained_count(); }

Model with_keep_zeros(const Model& model, bool keep_zeros) {
  if (model.architecture().description().keep_zeros == keep_zeros) return model;
  Architecture::Data data = model.architecture().data();
  data.description.keep_zeros = keep_zeros;
  const Architecture architecture(std::move(data));
  return model.has_checkpoint() ? Model(architecture, model.checkpoint()) : Model(architecture);
}

Fitted fit(const Model& model, MatrixView<const float> inputs, MatrixView<const float> targets,
           const FitOptions& fit_options, const Options& options, const Call& call) {
  return fit_rows(model, inputs, targets, fit_options, options, call);
}

Fitted fit(const Model& model, MatrixView<const double> inputs, MatrixView<const double> targets,
           const FitOptions& fit_options, const Options& options, const Call& call) {
  return fit_rows(model, inputs, targets, fit_options, options, call);
}

}  // namespace dagmill
