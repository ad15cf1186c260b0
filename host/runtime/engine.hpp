#pragma once

#include <map>
#include <vector>

#include "host/runtime/backend.hpp"
#include "host/runtime/checks.hpp"
#include "host/runtime/fork_safe_mutex.hpp"

namespace dagmill {

/// Members with the same numbers of inputs and outputs, and their back ends. It checks each call
/// and sends it to a device. Immutable, but for what it sets up at its first use: GPUs, logits.
class Engine {
 public:
  /// `options` is complete. Throws DeviceError if it names hardware that is absent. If a
  /// `predecessor` has the same program, what the GPUs hold and have learnt of that carries over.
  Engine(std::vector<Member> members, const Options& options, const Engine* predecessor = nullptr);
  Engine(Member member, const Options& options, const Engine* predecessor = nullptr);

  template <typename Row>
  void evaluate(std::optional<MatrixView<const Row>> checkpoints, StackView<const Row> inputs,
                StackView<Row> outputs, const Call& call) const;

  template <typename Row>
  std::vector<double> loss(Loss loss, std::optional<MatrixView<const Row>> checkpoints,
                           StackView<const Row> inputs, StackView<const Row> targets,
                           const Call& call) const;

  /// For a member that was compiled for gradients: a state for rows that lie in `memory`.
  [[nodiscard]] std::unique_ptr<GradientState> make_state(Memory memory) const;
  /// Runs work that has a state of this engine's. Its rows have been checked, since their shapes
  /// decide what is compiled.
  template <typename Row>
  void differentiate(const Work<Row>& work) const;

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
  const Backend& backend_on(Memory device) const;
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
