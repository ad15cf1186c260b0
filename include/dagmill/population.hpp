#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "dagmill/evaluator.hpp"

namespace dagmill {

/// The same models, with their columns in one order: that of the first member that names them.
/// Inputs and output tensors are matched as by `match_columns`. A member that shares no name keeps
/// its order, and `notice` is told where that may be a mistake.
/// Throws InputError if members differ in their numbers of columns, or share only some names.
std::vector<Model> align_members(std::vector<Model> members,
                                 const std::function<void(std::string_view)>& notice = {});

/// Many models of different architectures, evaluated in one call and without padding. Each member
/// gives the bits that it gives alone. Threads, types and memory are as for Evaluator.
class Population {
 public:
  /// Aligns the members, which may throw InputError, and compiles them in parallel. The default
  /// precision is the highest of theirs.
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

  /// Aligned, so that each takes the population's rows.
  [[nodiscard]] std::span<const Model> members() const;
  [[nodiscard]] const Options& options() const;
  /// Sums over the members; for waves and live values, the largest.
  [[nodiscard]] Summary summary() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace dagmill
