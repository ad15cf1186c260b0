#include <array>
#include <map>
#include <mutex>

#include "dagmill/training.hpp"
#include "host/graph/message.hpp"
#include "host/runtime/engine.hpp"
#include "host/runtime/fork_safe_mutex.hpp"
#include "host/train/learner.hpp"

namespace dagmill {

class Backpropagator::Impl {
 public:
  Impl(const Model& model, Options options)
      : options_(learning_options(model, std::move(options))),
        model_(model.architecture(), model.checkpoint()) {}

  template <typename Row>
  void gradient(MatrixView<const Row> inputs, MatrixView<const Row> output_gradients,
                std::span<Row> theta_gradient, std::optional<MatrixView<Row>> input_gradients,
                const Call& call) {
    const std::scoped_lock lock(mutex_);
    check_rows("inputs", inputs, model_.input_count(), inputs);
    check_narrowing(model_.architecture(), inputs, options_);
    check_rows("output gradients", output_gradients, model_.output_count(), inputs);
    if (input_gradients) {
      check_rows<Row>("input gradients", *input_gradients, inputs.columns, inputs);
    }
    if (theta_gradient.size() != model_.theta().size()) {
      refuse("the gradient has room for ", theta_gradient.size(),
             " values, but the architecture has ", model_.theta().size(), " parameters");
    }
    if (call.choice != nullptr) *call.choice = {};
    Placed& placed = prepare(input_gradients.has_value(), learning_device(options_, inputs.memory));
    // A call that is cut short, by an exception or a fork, takes its learner with it.
    std::unique_ptr<Learner> learner = std::move(placed.learner);
    learner->run(Batch<Row>{.inputs = inputs,
                            .objective = output_gradients,
                            .theta_gradient = theta_gradient,
                            .input_gradients = input_gradients.value_or(MatrixView<Row>{}),
                            .call = &call});
    placed.learner = std::move(learner);
  }

  void set_checkpoint(const Checkpoint& checkpoint) {
    const std::scoped_lock lock(mutex_);
    const Model old = std::exchange(model_, Model(model_.architecture(), checkpoint));
    for (std::unique_ptr<Variant>& variant : variants_) {
      if (variant && !still_serves(*variant->member.executable().gradient, old.theta()))
        variant.reset();
      if (!variant) continue;
      for (auto& [ordinal, placed] : variant->learners) placed.is_current = false;
    }
  }

 private:
  struct Placed {
    std::unique_ptr<Learner> learner;
    bool is_current = false;
  };
  struct Variant {
    Member member;
    std::map<int, Placed> learners;  // By `Memory::cuda_ordinal`.
  };

  Placed& prepare(bool for_inputs, Memory device) {
    std::unique_ptr<Variant>& variant = variants_[for_inputs ? 1 : 0];
    if (!variant) {
      variant = std::make_unique<Variant>(
          Variant{compile_gradient(model_, {.for_inputs = for_inputs}, {}, options_)});
    }
    Placed& placed = variant->learners[device.cuda_ordinal];
    if (!placed.learner) {
      placed.is_current = false;
      placed.learner = make_learner(variant->member.executable(), options_, device);
    }
    if (!placed.is_current)
      placed.learner->set_parameters(variant->member.executable().gradient->select(model_.theta()));
    placed.is_current = true;
    return placed;
  }

  [[nodiscard]] bool still_serves(const GradientLayout& program,
                                  std::span<const double> old) const {
    const bool keeps_zeros = model_.architecture().description().keep_zeros;
    const std::span<const double> theta = model_.theta();
    for (std::size_t i = 0; i < theta.size(); ++i) {
      if (theta[i] != old[i] &&
          (!program.trainable[i] || (keeps_zeros && (theta[i] == 0 || old[i] == 0)))) {
        return false;
      }
    }
    return true;
  }

  Options options_;
  ForkSafeMutex mutex_;
  Model model_;
  std::array<std::unique_ptr<Variant>, 2> variants_;  // Without and with the inputs' gradients.
};

Backpropagator::Backpropagator(const Model& model, Options options)
    : impl_(std::make_unique<Impl>(model, std::move(options))) {}
Backpropagator::Backpropagator(Backpropagator&&) noexcept = default;
Backpropagator& Backpropagator::operator=(Backpropagator&&) noexcept = default;
Backpropagator::~Backpropagator() = default;

void Backpropagator::gradient(MatrixView<const float> inputs,
                              MatrixView<const float> output_gradients,
                              std::span<float> theta_gradient,
                              std::optional<MatrixView<float>> input_gradients,
                              const Call& call) const {
  impl_->gradient(inputs, output_gradients, theta_gradient, input_gradients, call);
}

void Backpropagator::gradient(MatrixView<const double> inputs,
                              MatrixView<const double> output_gradients,
                              std::span<double> theta_gradient,
                              std::optional<MatrixView<double>> input_gradients,
                              const Call& call) const {
  impl_->gradient(inputs, output_gradients, theta_gradient, input_gradients, call);
}

void Backpropagator::set_checkpoint(const Checkpoint& checkpoint) {
  impl_->set_checkpoint(checkpoint);
}

Model with_keep_zeros(const Model& model, bool keep_zeros) {
  if (model.architecture().description().keep_zeros == keep_zeros) return model;
  Architecture::Data data = model.architecture().data();
  data.description.keep_zeros = keep_zeros;
  const Architecture architecture(std::move(data));
  return model.has_checkpoint() ? Model(architecture, model.checkpoint()) : Model(architecture);
}

}  // namespace dagmill
