#pragma once

// One way to run a model, behind functions that take and give doubles on the host.

#include <gtest/gtest.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "dagmill/builder.hpp"
#include "dagmill/generate.hpp"
#include "dagmill/population.hpp"
#include "dagmill/training.hpp"
#include "dagmill/verify.hpp"
#include "tests/support/compare.hpp"

namespace dagmill::conformance {

using Rows = Matrix<double>;

/// What outputs hold before a call.
inline constexpr double kUntouched = -777;

/// Many members' rows, one member after another.
struct Stack {
  Rows rows;
  std::size_t members = 1;
  bool shared = false;  ///< Whether `rows` is one matrix that all members read.

  [[nodiscard]] Rows operator[](std::size_t member) const;
};

/// The members of a call: a population, or an evaluator with a matrix of checkpoints.
struct Members {
  const Population* population = nullptr;
  const Evaluator* evaluator = nullptr;
  Rows checkpoints;
  std::vector<std::uint8_t> active;
};

struct Gradients {
  Rows theta;  ///< One row.
  Rows inputs;
};

/// Every call also checks that nothing around the outputs, or between their rows, is written.
struct Backend {
  [[nodiscard]] Rows evaluate(const Evaluator& evaluator, const Rows& inputs) const;
  [[nodiscard]] Rows evaluate(const Model& model, const Rows& inputs) const;
  [[nodiscard]] Stack evaluate(const Members& members, const Stack& inputs) const;
  [[nodiscard]] double loss(const Evaluator& evaluator, Loss loss, const Rows& inputs,
                            const Rows& targets) const;
  [[nodiscard]] std::vector<double> loss(const Members& members, Loss loss, const Stack& inputs,
                                         const Stack& targets) const;
  [[nodiscard]] Gradients gradient(const Model& model, const Rows& inputs,
                                   const Rows& output_gradients) const;
  [[nodiscard]] Gradients gradient(const Backpropagator& backpropagator, std::size_t parameters,
                                   const Rows& inputs, const Rows& output_gradients) const;
  double run_epoch(Trainer& trainer, const Rows& inputs, const Rows& targets) const;

  /// Seeded inputs that use all the bits of this precision.
  [[nodiscard]] Rows rows(std::size_t count, std::size_t columns, std::uint64_t seed = 0) const;
  [[nodiscard]] bool is_single() const { return options.precision == Precision::float32; }
  [[nodiscard]] double tolerance() const {
    return default_tolerance(*options.precision, options.math);
  }
  /// The same bits or, where panels may have made only one of the two, close values.
  [[nodiscard]] testing::AssertionResult agree(const Rows& got, const Rows& want) const;
  [[nodiscard]] testing::AssertionResult matches_reference(const Model& model,
                                                           std::size_t count) const;

  std::string name;
  Options options;
  bool rows_on_device = false;
  /// Unused elements before each row and each member. An odd number spoils all alignment.
  std::size_t padding = 0;
  /// The type of the caller's arrays, if not that of the computation.
  std::optional<Precision> row_type;
  Choice* choice = nullptr;  ///< For every call.
};

// NOLINTNEXTLINE(readability-identifier-naming): GoogleTest looks for this name.
void PrintTo(const Backend& backend, std::ostream* stream);

void add_both_precisions(std::vector<Backend>& backends, const std::string& name, Options options,
                         bool rows_on_device = false);

inline Rows table(std::size_t columns, const std::vector<double>& values) {
  return Rows(MatrixView<const double>{values.data(), values.size() / columns, columns});
}
Rows slice(const Rows& rows, std::size_t first, std::size_t count);
/// The model's θ, with each element scaled by its own factor near 1, and exact in float32.
Checkpoint perturbed(const Model& model, std::uint64_t seed);

/// Skips a CUDA back end where there is no GPU, or fails it if DAGMILL_REQUIRE_CUDA is set.
class BackendTest : public testing::TestWithParam<Backend> {
 protected:
  void SetUp() override;  // NOLINT(readability-identifier-naming)

  Backend backend_ = GetParam();
};

/// Each kernel, tile and instruction set in turn, in both precisions.
class EveryKernel : public BackendTest {};
/// Those of them that may use the tensor cores.
class EveryPanelKernel : public BackendTest {};
/// A GPU with rows on it and the built-in rules, in both precisions.
class OneGpu : public BackendTest {};
/// Each device and each place for the rows, with the built-in rules, in both precisions.
class EveryDevice : public BackendTest {};

}  // namespace dagmill::conformance
