#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "dagmill/matrix.hpp"
#include "host/runtime/member.hpp"

namespace dagmill {

/// Rows to go forward and backward, and what becomes of their gradient.
template <typename Row>
struct Batch {
  MatrixView<const Row> inputs;
  MatrixView<const Row> objective;  ///< The targets, or the gradients for the outputs.
  /// The rows to take, on the host; none for all.
  std::span<const std::size_t> order{};

  /// With a step the parameters descend, and the loss is added to the running sum. Without one the
  /// gradients are written.
  const Step* step = nullptr;
  std::span<Row> theta_gradient{};
  MatrixView<Row> input_gradients{};

  const Call* call;

  [[nodiscard]] std::size_t rows() const { return order.empty() ? inputs.rows : order.size(); }
  /// A loss is a mean over the rows.
  [[nodiscard]] double scale() const {
    return step != nullptr ? 1 / static_cast<double>(rows()) : 1;
  }

  /// Joins host rows from `first` on, as a gradient's program takes them.
  template <typename T>
  void stage(std::size_t first, MatrixView<T> staged) const {
    for (std::size_t i = 0; i < staged.rows; ++i) {
      const std::size_t row = order.empty() ? first + i : order[first + i];
      std::ranges::copy(objective.row(row),
                        std::ranges::copy(inputs.row(row), staged.row(i).begin()).out);
    }
  }
};

/// A gradient's program, its state and an optimizer's on one device. The program outlives it.
class Learner {
 public:
  virtual ~Learner() = default;

  /// One for each of the program's. It also clears the optimizer's state and the sum of losses.
  virtual void set_parameters(std::span<const double> values) = 0;
  [[nodiscard]] virtual std::vector<double> parameters() = 0;
  /// Shapes have been checked. A step may still be running on return.
  virtual void run(const Batch<float>& batch) = 0;
  virtual void run(const Batch<double>& batch) = 0;
  /// The running sum of the rows' losses, which `restart` then clears. It waits for every step.
  virtual double loss_sum(bool restart) = 0;
};

/// `options` completed for a model. Throws InputError if they name the reference.
Options learning_options(const Model& model, Options options);

/// Where rows that lie in `memory` are learned from. Throws InputError if the options forbid it.
Memory learning_device(const Options& options, Memory memory);

std::unique_ptr<Learner> make_learner(const Executable& executable, const Options& options,
                                      Memory device);
std::unique_ptr<Learner> make_cpu_learner(const Executable& executable, const Options& options);
std::unique_ptr<Learner> make_cuda_learner(const Executable& executable, const Options& options,
                                           int ordinal);

/// Throws InputError unless `matrix` has `columns` columns, and the rows and memory of `inputs`.
template <typename Row>
void check_rows(const char* name, MatrixView<const Row> matrix, std::size_t columns,
                MatrixView<const Row> inputs);

}  // namespace dagmill
