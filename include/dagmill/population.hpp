#pragma once

#include <memory>
#include <span>
#include <vector>

#include "dagmill/evaluator.hpp"

namespace dagmill {

/// Many models of different architectures, evaluated in one call and without padding. Each member
/// gives the bits that it gives alone. Threads, types and memory are as for Evaluator.
class Population {
 public:
  /// Compiles the members in parallel. They need the same numbers of inputs and of outputs, or it
  /// throws InputError. The default precision is the highest of theirs.
  explicit Population(std::vector<Model> members, Options options = {});
  Population(Population&&) noexcept;
  Population& operator=(Population&&) noexcept;
  ~Population();

  /// Maps each member's rows of `inputs` to its rows of `outputs`.
  void evaluate(StackView<const float> inputs, StackView<float> outputs,
                const Call& call = {}) const;
  void evaluate(StackView<const double> inputs, StackView<double> outputs,
                const Call& call = {}) const;

  /// Each member's loss; NaN flags a member with an output that is not finite.
  [[nodiscard]] std::vector<double> loss(Loss loss, StackView<const float> inputs,
                                         StackView<const float> targets,
                                         const Call& call = {}) const;
  [[nodiscard]] std::vector<double> loss(Loss loss, StackView<const double> inputs,
                                         StackView<const double> targets,
                                         const Call& call = {}) const;

  [[nodiscard]] std::span<const Model> members() const;
  [[nodiscard]] const Options& options() const;
  /// Sums over the members; for waves and live values, the largest.
  [[nodiscard]] Summary summary() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace dagmill
