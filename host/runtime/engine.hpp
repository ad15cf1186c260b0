#pragma once

#include <map>
#include <vector>

#include "host/runtime/backend.hpp"
#include "host/runtime/fork_safe_mutex.hpp"

namespace dagmill {

/// `options` with the precision and the threads filled in. Throws InputError for one out of range.
Options complete(Options options, Precision fallback);

/// Members with the same numbers of inputs and outputs, and their back ends. It checks each call
/// and sends it to a device. Immutable, but for the GPUs that it sets up when they are first used.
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
};

}  // namespace dagmill
