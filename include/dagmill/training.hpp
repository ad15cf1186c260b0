#pragma once

// Gradients and gradient descent.
//
// A parameter is trained unless it is fixed, or the architecture keeps zeros and it is a weight
// that is exactly zero, in a tensor that is not all zeros. The others have a gradient of 0. Results
// have the same bits from run to run, whatever the number of threads, and scratch memory does not
// grow with the batch.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dagmill/errors.hpp"
#include "dagmill/matrix.hpp"
#include "dagmill/model.hpp"
#include "dagmill/options.hpp"

namespace dagmill {

/// Training has made the loss or a parameter infinite or NaN.
class DivergenceError : public Error {
 public:
  using Error::Error;
};

/// Seeded values to start training from: weights are uniform and scaled by their node's fan-in.
/// A parameter with defaults has those.
Checkpoint initial_checkpoint(const Architecture& architecture, std::uint64_t seed = 0);

/// The same model, with `Description::keep_zeros` set as given.
Model with_keep_zeros(const Model& model, bool keep_zeros);

/// A model's gradients, in reverse mode. It compiles on first use.
///
/// Work runs where the rows lie, and host rows on the CPU unless the options name a GPU; of several
/// it takes the first. Calls from several threads take turns, and each returns when it is done.
class Backpropagator {
 public:
  /// Throws InputError for the reference. Hardware that is absent is a DeviceError on first use.
  explicit Backpropagator(const Model& model, Options options = {});
  Backpropagator(Backpropagator&&) noexcept;
  Backpropagator& operator=(Backpropagator&&) noexcept;
  ~Backpropagator();

  /// The gradient of the sum, over all rows, of `output_gradients * outputs`: for θ and, if there
  /// is room for it, for each row's inputs. All arrays lie in the same memory. Throws InputError if
  /// a shape does not fit the model.
  void gradient(MatrixView<const float> inputs, MatrixView<const float> output_gradients,
                std::span<float> theta_gradient,
                std::optional<MatrixView<float>> input_gradients = {}, const Call& call = {}) const;
  void gradient(MatrixView<const double> inputs, MatrixView<const double> output_gradients,
                std::span<double> theta_gradient,
                std::optional<MatrixView<double>> input_gradients = {},
                const Call& call = {}) const;

  /// Compiles again only if a parameter that is not trained has changed, or the zeros to be kept
  /// have.
  void set_checkpoint(const Checkpoint& checkpoint);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

enum class Optimizer : std::uint8_t { sgd, adam };

/// Where training stands.
struct FitProgress {
  std::size_t epoch = 0;  ///< Counting from 0.
  std::size_t rows = 0;   ///< Those of this epoch that are done.
  double loss = 0;        ///< Their mean, each as it was before its step.
};

struct FitOptions {
  Loss loss = Loss::mse;  ///< `mse` or `cross_entropy`.
  Optimizer optimizer = Optimizer::adam;
  double learning_rate = 1e-3;
  double momentum = 0.9;  ///< For Adam, β₁.
  double beta2 = 0.999;   ///< Adam's alone, like `epsilon`.
  double epsilon = 1e-8;
  std::size_t epochs = 10;  ///< For `fit`; a Trainer runs as many as it is asked to.
  std::size_t batch_size = 64;
  bool shuffle = true;
  std::uint64_t seed = 0;  ///< Of the rows' order, and of the weights of a model without any.
  /// Names of parameters to leave as they are. `*` stands for any text.
  std::vector<std::string> freeze{};
  /// Called some times a second and after each epoch's last step. What it throws ends the epoch.
  std::function<void(const FitProgress&)> progress{};
};

/// Rows that are never all in memory at once, such as sparse ones.
template <typename T>
struct RowSupply {
  struct Rows {
    MatrixView<const T> inputs;
    MatrixView<const T> targets;
  };

  std::size_t count = 0;
  /// Gives the rows with these numbers, on the host. They stay valid until it is called again.
  std::function<Rows(std::span<const std::size_t>)> fetch;
};

/// Gradient descent, an epoch at a time. Devices are as for Backpropagator. For one thread at a
/// time.
class Trainer {
 public:
  /// Throws InputError for an option out of range, or if no parameter is left to train.
  Trainer(const Model& model, FitOptions fit_options, Options options = {});
  Trainer(Trainer&&) noexcept;
  Trainer& operator=(Trainer&&) noexcept;
  ~Trainer();

  /// Takes a step for each mini-batch, and returns the mean loss. Targets are as for `Loss`.
  /// If it throws, a DivergenceError or anything else, the parameters are those of the last epoch
  /// that finished, and the optimizer starts afresh.
  double run_epoch(MatrixView<const float> inputs, MatrixView<const float> targets,
                   const Call& call = {});
  double run_epoch(MatrixView<const double> inputs, MatrixView<const double> targets,
                   const Call& call = {});
  /// The same steps, on rows that are fetched a mini-batch at a time.
  double run_epoch(const RowSupply<float>& rows, const Call& call = {});
  double run_epoch(const RowSupply<double>& rows, const Call& call = {});

  /// As of the last epoch that finished.
  [[nodiscard]] Model model() const;
  /// The elements of θ that are trained and reach an output.
  [[nodiscard]] std::size_t trained_count() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

struct Fitted {
  Model model;
  std::vector<double> losses;  ///< One for each epoch.
};

/// Trains for `fit_options.epochs` epochs.
Fitted fit(const Model& model, MatrixView<const float> inputs, MatrixView<const float> targets,
           const FitOptions& fit_options = {}, const Options& options = {}, const Call& call = {});
Fitted fit(const Model& model, MatrixView<const double> inputs, MatrixView<const double> targets,
           const FitOptions& fit_options = {}, const Options& options = {}, const Call& call = {});

}  // namespace dagmill
