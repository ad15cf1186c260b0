#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "dagmill/matrix.hpp"
#include "dagmill/options.hpp"
#include "host/runtime/member.hpp"
#include "kernels/loss.hpp"
#include "kernels/optimizer.hpp"

namespace dagmill {

/// What stands in for Weights in a member that was compiled for gradients: the parameters as they
/// change, their gradients and an optimizer's moments, on one device. It takes one call at a time.
class GradientState {
 public:
  explicit GradientState(Memory device) : device_(device) {}
  virtual ~GradientState() = default;

  [[nodiscard]] Memory device() const { return device_; }
  /// One for each of the layout's. It also clears the moments and the sum of losses.
  virtual void set_parameters(std::span<const double> values) = 0;
  [[nodiscard]] virtual std::vector<double> parameters() = 0;
  /// The running sum of the rows' losses, which `restart` then clears. It waits for every step.
  virtual double loss_sum(bool restart) = 0;

 private:
  Memory device_;
};

/// One call, with arrays of type `Row`. It has a job for each member of `inputs`: the back end's
/// members in order, or its only member with each row of `checkpoints`.
template <typename Row>
struct Work {
  StackView<const Row> inputs;
  std::optional<MatrixView<const Row>> checkpoints{};

  /// Without a loss, where the outputs go.
  StackView<Row> outputs{};
  /// With one, each job's loss is added up over its rows into `loss_sums`, which start at zero.
  std::optional<Loss> loss{};
  StackView<const Row> targets{};
  std::span<const double> labels{};  ///< Of the outputs, or none for 0, 1, ...
  std::span<double> loss_sums{};

  /// With a state, the one job goes forward and backward. `targets` are then the objective's
  /// columns, and `outputs` the inputs' gradients if they are wanted.
  GradientState* state = nullptr;
  std::span<const std::size_t> order{};  ///< The rows to take, on the host; none for all.
  /// With a step the parameters descend, and the loss is added to the state's sum. Without one the
  /// gradient is written to `theta_gradient`.
  const Step* step = nullptr;
  std::span<Row> theta_gradient{};

  const Call* call;

  [[nodiscard]] std::size_t jobs() const { return inputs.members; }
  [[nodiscard]] std::size_t rows() const {
    return order.empty() ? inputs.first.rows : order.size();
  }
  [[nodiscard]] Memory memory() const { return inputs.first.memory; }
  [[nodiscard]] bool is_active(std::size_t job) const {
    return call->active.empty() || call->active[job] != 0;
  }
  [[nodiscard]] std::size_t member_of(std::size_t job) const { return checkpoints ? 0 : job; }
  template <typename T>
  [[nodiscard]] double loss_of_row(std::size_t job, std::size_t row, std::span<T> results) const {
    return row_loss(*loss, results.data(), targets[job].row(row).data(), results.size(),
                    targets.first.columns != results.size(),
                    labels.empty() ? nullptr : labels.data());
  }

  /// A step follows the mean of the rows' gradients.
  [[nodiscard]] double gradient_scale() const {
    return step != nullptr ? 1 / static_cast<double>(rows()) : 1;
  }
  /// Joins host inputs and targets from row `first` on, as a gradient's program takes them.
  template <typename T>
  void join_rows(std::size_t first, MatrixView<T> joined) const {
    for (std::size_t i = 0; i < joined.rows; ++i) {
      const std::size_t row = order.empty() ? first + i : order[first + i];
      std::ranges::copy(targets.first.row(row),
                        std::ranges::copy(inputs.first.row(row), joined.row(i).begin()).out);
    }
  }

  /// The same work, which has no state, on a range of its rows.
  [[nodiscard]] Work slice(std::size_t first_row, std::size_t count) const {
    Work part = *this;
    part.inputs = inputs.slice(first_row, count);
    if (loss) {
      part.targets = targets.slice(first_row, count);
    } else {
      part.outputs = outputs.slice(first_row, count);
    }
    return part;
  }
};

/// Members on one device. The members outlive it. Shapes have been checked, and only a gradient
/// may have no rows.
class Backend {
 public:
  virtual ~Backend() = default;
  virtual void run(const Work<float>& work) const = 0;
  virtual void run(const Work<double>& work) const = 0;
  [[nodiscard]] virtual std::string describe(std::size_t rows) const = 0;
};

/// For one member that was compiled for gradients. A step may still be running after `run`.
class GradientBackend : public Backend {
 public:
  /// It has no parameters until they are set.
  [[nodiscard]] virtual std::unique_ptr<GradientState> make_state() const = 0;
};

/// Gives both of Backend's `run`s to one template, `Derived::run_work`.
template <typename Derived, typename Base = Backend>
class BackendOf : public Base {
 public:
  void run(const Work<float>& work) const final {
    static_cast<const Derived*>(this)->run_work(work);
  }
  void run(const Work<double>& work) const final {
    static_cast<const Derived*>(this)->run_work(work);
  }
};

/// Makes `Typed<float>` or `Typed<double>`, by the precision in `options`.
template <template <typename> class Typed, typename... More>
std::unique_ptr<Backend> make_backend(std::span<const Member> members, const Options& options,
                                      More... more) {
  if (options.precision == Precision::float64) {
    return std::make_unique<Typed<double>>(members, options, more...);
  }
  return std::make_unique<Typed<float>>(members, options, more...);
}

std::unique_ptr<Backend> make_reference_backend(std::span<const Member> members,
                                                const Options& options);
std::unique_ptr<Backend> make_cpu_backend(std::span<const Member> members, const Options& options);
/// Throws DeviceError if the GPU is absent. It leaves in `shared` what a back end for the same
/// program, options and GPU can use again under another checkpoint, and uses what it finds there.
std::unique_ptr<Backend> make_cuda_backend(std::span<const Member> members, const Options& options,
                                           int ordinal, std::shared_ptr<void>& shared);
/// The member's generated code, with its weights built in. Needs no GPU.
std::string print_ptx(const Member& member);

/// The number of GPUs that this process can use. Starts CUDA.
int cuda_device_count();
/// Whether dagmill has started CUDA in this process. Does not start it.
bool cuda_has_started();

/// Copies host rows, converting their type.
template <typename From, typename To>
void copy_rows(MatrixView<From> from, MatrixView<To> to) {
  if (from.stride == from.columns && to.stride == to.columns) {
    std::copy_n(from.data, from.rows * from.columns, to.data);
    return;
  }
  for (std::size_t row = 0; row < from.rows; ++row) {
    std::ranges::copy(from.row(row), to.row(row).begin());
  }
}

}  // namespace dagmill
