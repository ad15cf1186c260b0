#pragma once

#include "tests/conformance/backend.hpp"
#include "tests/conformance/device_memory.hpp"

namespace dagmill::conformance {

/// Rows and room for outputs that stay on the GPU.
class DeviceRows {
 public:
  DeviceRows(const Rows& inputs, std::size_t members, std::size_t outputs)
      : result_(members * inputs.rows(), outputs),
        from_(upload(inputs.values().data(), inputs.values().size_bytes())),
        to_(upload(result_.values().data(), result_.values().size_bytes())),
        inputs{{static_cast<double*>(from_.get()), inputs.rows(), inputs.columns(),
                inputs.columns(), Memory::cuda()},
               members,
               0},
        outputs{{static_cast<double*>(to_.get()), inputs.rows(), outputs, outputs, Memory::cuda()},
                members} {
    fetch();
  }

  const Rows& fetch() {
    download(result_.values().data(), to_.get(), result_.values().size_bytes());
    return result_;
  }

 private:
  Rows result_;
  std::shared_ptr<void> from_;
  std::shared_ptr<void> to_;

 public:
  StackView<const double> inputs;
  StackView<double> outputs;
};

/// The outputs of a captured call that is replayed after its weights were changed, its evaluator
/// has gone, and another has had the chance to take their memory.
inline Rows replay_without_evaluator(const Model& model, const Rows& inputs,
                                     const Options& options) {
  DeviceRows rows(inputs, 1, model.output_count());
  auto evaluator = std::make_unique<Evaluator>(model, options);
  const std::function<void()> replay = capture([&] {
    evaluator->evaluate(rows.inputs.first, rows.outputs.first, {.stream = thread_stream()});
    evaluator->set_checkpoint(perturbed(model, 1));
    evaluator.reset();
  });
  const Evaluator other(Model(model.architecture(), perturbed(model, 2)), options);
  replay();
  return rows.fetch();
}

}  // namespace dagmill::conformance
