#pragma once

#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "dagmill/options.hpp"
#include "host/compile/gradient_layout.hpp"
#include "host/compile/program.hpp"
#include "host/compile/staged.hpp"

namespace dagmill {

/// An architecture, compiled for any device. It serves every checkpoint for which its assumptions
/// hold, and holds none of their weights.
struct Executable {
  /// For gradients, its inputs are the model's and then the objective's, and its outputs are the
  /// inputs' gradients if they are wanted.
  Program program;
  std::optional<UniformProgram> uniforms;
  Assumptions assumptions;
  std::optional<GradientLayout> gradient;
  /// With stages, all the above is empty.
  std::optional<Staged> staged;

  /// Those that are evaluated for each row.
  [[nodiscard]] std::uint64_t edge_count() const {
    return staged ? staged->edge_count() : program.edge_count;
  }
};

/// One checkpoint, bound to an Executable.
struct Weights {
  /// One for each of the program's `weight_refs`, in the precision of the evaluator.
  std::variant<std::vector<float>, std::vector<double>> packed;
  std::vector<double> uniforms;          ///< For binding the weights of another schedule.
  std::optional<StageWeights> stages{};  ///< In place of those two.

  [[nodiscard]] bool empty() const {
    return !stages && std::visit([](const auto& values) { return values.empty(); }, packed);
  }
  template <typename T>
  [[nodiscard]] const std::vector<T>& as() const {
    return std::get<std::vector<T>>(packed);
  }
};

}  // namespace dagmill
