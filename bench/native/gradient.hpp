#pragma once

#include "bench/native/batch.hpp"
#include "dagmill/training.hpp"

namespace dagmill::bench {

/// Forward and backward for a workload's large batch, in float32.
class GradientTrial {
 public:
  /// Throws Error unless the first rows' gradient agrees with central differences of the reference.
  GradientTrial(const Workload& workload, Options options, Memory memory);

  /// For the first so many rows.
  void run(std::size_t rows, Choice* choice = nullptr) const;
  [[nodiscard]] std::size_t rows() const { return batch_.rows(); }

 private:
  void check(const Workload& workload) const;

  Batch batch_;  // Its outputs serve as their own gradients, which are those of half their squares.
  Backpropagator backpropagator_;
  std::size_t parameters_;
  std::shared_ptr<float[]> gradient_;
};

}  // namespace dagmill::bench
