// Backpropagator and Trainer.

#include "dagmill/training.hpp"

#include "host/python/binding/call.hpp"
#include "host/python/binding/view.hpp"

namespace dagmill::python {
namespace {

// `theta_gradient` is one row.
void gradient(const Backpropagator& backpropagator, const View& inputs,
              const View& output_gradients, const View& theta_gradient, const View* input_gradients,
              std::uintptr_t stream) {
  inputs.with_type([&]<typename T>(T) {
    backpropagator.gradient(
        inputs.matrix<const T>(), output_gradients.matrix<const T>(),
        theta_gradient.matrix<T>().row(0),
        input_gradients != nullptr ? std::optional(input_gradients->matrix<T>()) : std::nullopt,
        make_call(stream));
  });
}

Optimizer parse_optimizer(std::string_view name) {
  if (name == "adam") return Optimizer::adam;
  return known(name == "sgd" ? std::optional(Optimizer::sgd) : std::nullopt, name,
               "an optimizer; use adam or sgd");
}

void construct_trainer(Trainer* self, const Model& model, const Options& options,
                       std::string_view loss, std::string_view optimizer, double learning_rate,
                       double momentum, double beta2, double epsilon, std::size_t batch_size,
                       bool shuffle, std::uint64_t seed, std::vector<std::string> freeze) {
  new (self) Trainer(model,
                     {.loss = parse_loss(loss),
                      .optimizer = parse_optimizer(optimizer),
                      .learning_rate = learning_rate,
                      .momentum = momentum,
                      .beta2 = beta2,
                      .epsilon = epsilon,
                      .batch_size = batch_size,
                      .shuffle = shuffle,
                      .seed = seed,
                      .freeze = std::move(freeze)},
                     options);
}

double run_epoch(Trainer& trainer, const View& inputs, const View& targets, std::uintptr_t stream) {
  return inputs.with_type([&]<typename T>(T) {
    return trainer.run_epoch(inputs.matrix<const T>(), targets.matrix<const T>(),
                             make_call(stream));
  });
}

// `fetch` takes the rows' numbers, and returns views of their inputs and targets.
template <typename T>
double run_epoch_as(Trainer& trainer, std::size_t count, const nb::callable& fetch) {
  std::optional<std::pair<View, View>> held;
  const auto fetch_rows = [&](std::span<const std::size_t> numbers) {
    const nb::gil_scoped_acquire gil;
    held.reset();
    held = nb::cast<std::pair<View, View>>(fetch(std::vector(numbers.begin(), numbers.end())));
    return
        typename RowSupply<T>::Rows{held->first.matrix<const T>(), held->second.matrix<const T>()};
  };
  const ReleasedGil released;
  return trainer.run_epoch(RowSupply<T>{count, fetch_rows}, make_call());
}

double run_fetched_epoch(Trainer& trainer, std::size_t count, std::string_view precision,
                         const nb::callable& fetch) {
  const bool is_double = parse_precision(precision) == Precision::float64;
  return (is_double ? run_epoch_as<double> : run_epoch_as<float>)(trainer, count, fetch);
}

}  // namespace

void bind_training(nb::module_& module) {
  module.def("initial_checkpoint", initial_checkpoint, "architecture"_a, "seed"_a, WithoutGil());
  module.def("with_keep_zeros", with_keep_zeros, "model"_a, "keep_zeros"_a, WithoutGil());

  nb::class_<Backpropagator>(module, "Backpropagator")
      .def(nb::init<const Model&, Options>(), "model"_a, "options"_a)
      .def("gradient", gradient, "inputs"_a, "output_gradients"_a, "theta_gradient"_a,
           "input_gradients"_a.none(), "stream"_a, WithoutGil())
      .def("set_checkpoint", &Backpropagator::set_checkpoint, "checkpoint"_a, WithoutGil());

  nb::class_<Trainer>(module, "Trainer")
      .def("__init__", construct_trainer, "model"_a, "options"_a, "loss"_a, "optimizer"_a,
           "learning_rate"_a, "momentum"_a, "beta2"_a, "epsilon"_a, "batch_size"_a, "shuffle"_a,
           "seed"_a, "freeze"_a, WithoutGil())
      .def("run_epoch", run_epoch, "inputs"_a, "targets"_a, "stream"_a, WithoutGil())
      .def("run_fetched_epoch", run_fetched_epoch, "count"_a, "precision"_a, "fetch"_a)
      .def_prop_ro("model", &Trainer::model);
}

}  // namespace dagmill::python
