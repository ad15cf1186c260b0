#pragma once

#include <map>
#include <memory>
#include <vector>

#include "bench/native/workloads.hpp"
#include "dagmill/verify.hpp"

namespace dagmill::bench {

/// The reference's outputs for the first rows of a workload's pattern, by member. Of many members,
/// some stand for all.
using Expectation = std::map<std::size_t, Verifier<float>>;
Expectation expect(const Workload& workload, Math math);

/// The arrays of one call, on the host or on the GPU.
class Batch {
 public:
  Batch(const Workload& workload, std::size_t rows, Memory memory);

  [[nodiscard]] MatrixView<const float> checkpoints() const { return checkpoints_; }
  [[nodiscard]] StackView<const float> inputs() const { return inputs_; }
  [[nodiscard]] StackView<float> outputs() const { return outputs_; }
  [[nodiscard]] std::size_t rows() const { return inputs_.first.rows; }
  [[nodiscard]] Memory memory() const { return memory_; }

  /// Fills the outputs that `check` reads with NaN, so that a stale result cannot pass.
  void poison(const Expectation& expectation) const;
  /// Judges rows at the start, the middle and the end. Throws Error, naming the kernel, if they are
  /// wrong.
  void check(const Expectation& expectation, const std::string& kernel) const;

 private:
  MatrixView<float> allocate(std::size_t rows, std::size_t columns);
  void copy(MatrixView<const float> from, MatrixView<float> to) const;

  Memory memory_;
  std::size_t checked_rows_;
  std::vector<std::size_t> checked_starts_;
  std::vector<std::shared_ptr<float[]>> storage_;
  MatrixView<float> checkpoints_;
  StackView<float> inputs_;
  StackView<float> outputs_;
};

}  // namespace dagmill::bench
