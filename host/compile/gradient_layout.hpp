#pragma once

#include <optional>
#include <vector>

#include "host/compile/backward.hpp"
#include "host/compile/program.hpp"
#include "kernels/optimizer.hpp"
#include "kernels/patches.hpp"

namespace dagmill {

/// A program of one row, from some numbers of the state to a range of it.
struct StatePass {
  Program program;
  std::vector<std::uint32_t> inputs;
  std::uint32_t first_output = 0;
};

/// All that gradients need beside the program of rows. They work on one array, the state:
///
///     parameters | uniforms | their gradients, in the same order | loss | constants
///
/// Only what is trained and reaches an output is there, so a step costs what the kept edges cost,
/// however long θ is. A batch goes through these, in order:
struct GradientLayout {
  std::optional<StatePass> compute_uniforms;
  std::vector<std::uint32_t> weights;  ///< Where in the state each weight of the program is.
  /// The program of rows runs here, and leaves every operand of a patch in its slot.
  std::vector<std::uint32_t> patch_starts;
  std::vector<std::uint32_t> patch_operands;
  std::uint32_t dense_patch_count = 0;
  std::uint32_t square_count = 0;
  /// The patches' sums that make each gradient, and then the loss.
  std::vector<std::uint32_t> share_starts;
  std::vector<std::uint32_t> shares;
  /// Adds what the uniforms' gradients pass on to those of the parameters.
  std::optional<StatePass> reverse_uniforms;

  std::vector<std::uint32_t> parameters;  ///< The element of θ that each is.
  std::uint32_t first_gradient = 0;
  std::vector<double> constants;
  /// By element of θ. The program has the values of the others built in.
  std::vector<bool> trainable;

  [[nodiscard]] std::size_t loss_index() const { return 2 * std::size_t{first_gradient}; }
  [[nodiscard]] std::size_t sum_count() const { return (patch_starts.size() - 1) * kPatchSums; }
  [[nodiscard]] PatchView patches() const {
    return {patch_starts.data(), patch_operands.data(),
            static_cast<std::uint32_t>(patch_starts.size() - 1), dense_patch_count, square_count};
  }
  /// With the constants in place, and zeros before them.
  template <typename T>
  [[nodiscard]] std::vector<T> empty_state() const {
    std::vector<T> state(loss_index() + 1);
    state.insert(state.end(), constants.begin(), constants.end());
    return state;
  }
  /// The values of `parameters` in θ.
  [[nodiscard]] std::vector<double> select(std::span<const double> theta) const;
  /// Writes the gradient for θ, from those of `parameters`.
  template <typename T, typename Row>
  void scatter(const T* gradients, std::span<Row> theta_gradient) const {
    std::fill(theta_gradient.begin(), theta_gradient.end(), Row{0});
    for (const std::uint32_t index : parameters) {
      theta_gradient[index] = static_cast<Row>(*gradients++);
    }
  }
};

/// `rows` is the schedule of `backward`'s graph, and loses the outputs that only kept operands in
/// their slots. `uniforms` is the graph of uniforms, and `trainable` is by element of θ.
GradientLayout lay_out_gradient(Program& rows, const Backward& backward, ScalarGraph uniforms,
                                std::span<const double> theta, std::vector<bool> trainable);

}  // namespace dagmill
