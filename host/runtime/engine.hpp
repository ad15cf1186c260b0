#pragma once

#include <map>
#include <vector>

#include "dagmill/rows.hpp"
#include "host/runtime/backend.hpp"
#include "host/runtime/fork_safe_mutex.hpp"

namespace dagmill {

/// `options` with the precision and the threads filled in. Throws InputError for one out of range.
Options complete(Options options, Precision fallback);

/// Throws InputError if narrowing host rows to the precision of `options` would round an integer
/// input. `first_row` is the number of their first.
template <typename Row>
void check_narrowing(const Architecture& architecture, MatrixView<const Row> inputs,
                     const Options& options, std::size_t first_row = 0) {
  if constexpr (std::is_same_v<Row, double>) {
    if (options.precision == Precision::float32 && inputs.memory.is_host()) {
      check_integer_inputs(architecture, inputs, Precision::float32, first_row);
    }
  }
}

/// Members with the same numbers of inputs and outputs, and their back ends. It checks each call
/// and sends it to a device. Immutable, but for what it sets up at its first use: GPUs, logits.
class Engine {
 public:
  /// `options` is complete. Throws DeviceError if it names hardware that is absent. If a
  /// `predecessor` has the same program, what the GPUs hold and have learnt of that carries over.
  Engine(std::vector<Member> members, const Options& options, const Engine* predecessor = nullptr);

  template <typename Row>
  void evaluate(std::optional<MatrixView<const Row>> checkpoints, StackView<const Row> inputs,
                StackView<Row> outputs, const Call& call) const;

  template <typename Row>
  std::vector<double> loss(Loss loss, std::optional<MatrixView<const Row>> checkpoints,
                           StackView<const Row> inputs, StackView<const Row> targets,
                           const Call& call) const;

  [[nodiscard]] std::span<const Member> members() const { return members_; }
  [[nodiscard]] Summary summary() const;
  [[nodiscard]] std::string describe(std::size_t rows) const;

 private:
  template <typename Row>
  std::vector<double> mean_losses(Work<Row> work) const;
  const Engine& for_logits(std::optional<std::size_t> theta_width) const;
  template <typename Row>
  void check_inputs(const Work<Row>& work) const;
  template <typename Row>
  void dispatch(const Work<Row>& work) const;
  template <typename Row>
  void split_between_gpus(const Work<Row>& work) const;
  template <typename Row>
  void run_host_rows(const Work<Row>& work) const;
  const Backend& cuda(int ordinal) const;
  double seconds_saved_by_gpu(std::size_t job_rows) const;

  std::vector<Member> members_;
  Options options_;
  double mean_edges_ = 0;
  std::unique_ptr<Backend> host_;  // The CPU or the reference, unless a GPU was named.
  mutable ForkSafeMutex mutex_;
  struct OnGpu {
    std::shared_ptr<void> shared;
    std::unique_ptr<Backend> backend;
  };
  mutable std::map<int, OnGpu> gpus_;
  bool has_classifiers_ = false;  // Whether the logits of some member are not its outputs.
  mutable std::shared_ptr<const Engine> for_logits_;
  std::shared_ptr<const LoadedExecutable>
      logits_executable_;  // The predecessor's, which may still serve.
};

}  // namespace dagmill
