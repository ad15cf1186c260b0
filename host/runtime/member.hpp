#pragma once

#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "dagmill/evaluator.hpp"
#include "host/compile/program.hpp"

namespace dagmill {

/// The graph of uniforms as a program. One row is one checkpoint.
struct UniformProgram {
  Program program;
  std::vector<std::uint32_t> parameters;  ///< The element of θ that is each input.
};

/// An architecture, compiled. Immutable, and shared by every checkpoint that it can serve.
struct Compiled {
  Program program;
  std::optional<Program> blocked;  ///< For the CPU's wide tiles, where that is faster.
  std::optional<UniformProgram> uniforms;
  Assumptions assumptions;
};

/// Weights in the precision of the evaluator.
using Weights = std::variant<std::vector<float>, std::vector<double>>;

/// A model that is ready to run: the one of an Evaluator, or one of many in a Population.
struct Member {
  Model model;
  std::shared_ptr<const Compiled> compiled;
  Weights weights;
  Weights blocked_weights;
  std::vector<double> uniforms;  ///< For binding the weights of another schedule.

  [[nodiscard]] const Program& program() const { return compiled->program; }
  [[nodiscard]] std::shared_ptr<const Program> shared_program() const {
    return {compiled, &program()};
  }
  [[nodiscard]] bool has_weights() const {
    return std::visit([](const auto& values) { return !values.empty(); }, weights);
  }
  /// Adds this member's figures.
  void summarize(Summary& summary) const;
};

/// Compiles a model for its checkpoint. `options` has its precision filled in, here and below.
Member compile(const Model& model, const Options& options);

/// Compiles a program that serves any θ of `width` values, which is its whole or its short length,
/// and reads it in place where it can. It has no weights.
Member compile_for_any_checkpoint(const Architecture& architecture, std::size_t width,
                                  const Options& options);

/// Binds a model to a program of its architecture, unless it breaks that program's assumptions.
std::optional<Member> rebind(std::shared_ptr<const Compiled> compiled, const Model& model,
                             const Options& options);

/// Nothing for a graph without nodes.
std::optional<UniformProgram> compile_uniforms(ScalarGraph graph);

/// Computed in the precision of `options`, as the kernels would, and then widened.
std::vector<double> uniform_values(const std::optional<UniformProgram>& uniforms,
                                   std::span<const double> theta, const Options& options);

/// The weights of a program that has no parameters.
template <typename T>
std::vector<T> constant_weights(const Program& program) {
  std::vector<T> weights(program.weight_refs.size());
  program.bind(std::span<const T>(), std::span<const T>(), weights.data());
  return weights;
}

/// Runs the graph of uniforms on the calling thread. It uses that thread's scratch.
template <typename T, typename Theta>
std::vector<T> compute_uniforms(const std::optional<UniformProgram>& uniforms,
                                std::span<const Theta> theta, const Tuning& tuning);

}  // namespace dagmill
