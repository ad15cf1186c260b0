#include <array>
#include <map>
#include <mutex>

#include "dagmill/training.hpp"
#include "host/graph/message.hpp"
#include "host/runtime/engine.hpp"
#include "host/runtime/fork_safe_mutex.hpp"

namespace dagmill {

class Backpropagator::Impl {
 public:
  Impl(const Model& model, Options options)
      : options_(complete_for_gradients(std::move(options), model)),
        model_(model.architecture(), model.checkpoint()) {}

  template <typename Row>
  void gradient(MatrixView<const Row> inputs, MatrixView<const Row> output_gradients,
                std::span<Row> theta_gradient, std::optional<MatrixView<Row>> input_gradients,
                const Call& call) {
    const std::scoped_lock lock(mutex_);
    check_rows("inputs", StackView<const Row>{inputs}, 1, model_.input_count(), inputs);
    check_narrowing(model_.architecture(), inputs, options_);
    check_rows("output gradients", StackView<const Row>{output_gradients}, 1, model_.output_count(),
               inputs);
    const StackView<Row> outputs{input_gradients.value_or(MatrixView<Row>{})};
    if (input_gradients) check_rows("input gradients", outputs, 1, inputs.columns, inputs);
    if (theta_gradient.size() != model_.theta().size()) {
      refuse("the gradient has room for ", theta_gradient.size(),
             " values, but the architecture has ", model_.theta().size(), " parameters");
    }
    const Memory device = device_for(inputs.memory, options_);
    Variant& variant = variant_for(input_gradients.has_value());
    Placed& placed = variant.states[device.cuda_ordinal];
    // A call that is cut short, by an exception or a fork, takes its state with it.
    std::unique_ptr<GradientState> state = std::move(placed.state);
    if (!state) {
      placed.is_current = false;
      state = variant.engine.make_state(device);
    }
    if (!placed.is_current) state->set_parameters(variant.layout().select(model_.theta()));
    placed.is_current = true;
    variant.engine.differentiate(Work<Row>{.inputs = {inputs},
                                           .outputs = outputs,
                                           .targets = {output_gradients},
                                           .state = state.get(),
                                           .theta_gradient = theta_gradient,
                                           .call = &call});
    placed.state = std::move(state);
  }

  void set_checkpoint(const Checkpoint& checkpoint) {
    const std::scoped_lock lock(mutex_);
    const Model old = std::exchange(model_, Model(model_.architecture(), checkpoint));
    for (std::unique_ptr<Variant>& variant : variants_) {
      if (variant && !still_serves(variant->layout(), old.theta())) variant.reset();
      if (!variant) continue;
      for (auto& [ordinal, placed] : variant->states) placed.is_current = false;
    }
  }

 private:
  struct Placed {
    std::unique_ptr<GradientState> state;
    bool is_current = false;
  };
  struct Variant {
    Variant(Member member, const Options& options) : engine(std::move(member), options) {}
    [[nodiscard]] const GradientLayout& layout() const {
      return *engine.members()[0].executable().gradient;
    }

    Engine engine;
    std::map<int, Placed> states;  // By `Memory::cuda_ordinal`.
  };

  Variant& variant_for(bool for_inputs) {
    std::unique_ptr<Variant>& variant = variants_[for_inputs ? 1 : 0];
    if (!variant) {
      variant = std::make_unique<Variant>(
          compile_gradient(model_, {.for_inputs = for_inputs}, {}, options_), options_);
    }
    return *variant;
  }

  [[nodiscard]] bool still_serves(const GradientLayout& layout, std::span<const double> old) const {
    const bool keeps_zeros = model_.architecture().description().keep_zeros;
    const std::span<const double> theta = model_.theta();
    for (std::size_t i = 0; i < theta.size(); ++i) {
      if (theta[i] != old[i] &&
          (!layout.trainable[i] || (keeps_zeros && (theta[i] == 0 || old[i] == 0)))) {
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

}  // namespace dagmill
