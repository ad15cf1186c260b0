#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "dagmill/matrix.hpp"
#include "dagmill/model.hpp"
#include "dagmill/neat.hpp"

namespace dagmill::bench {

/// What is timed: one model, or many in one call, and rows for it.
struct Workload {
  enum class Form : std::uint8_t {
    model,
    population,   ///< All members read the same rows.
    checkpoints,  ///< The members share an architecture, and each has rows of its own.
  };

  std::string spec;
  Form form = Form::model;
  std::vector<Model> members;
  /// The source of a generated population.
  std::vector<NeatGenome> genomes;
  /// A batch repeats these rows.
  Matrix<float> pattern;
  /// The rows of a batch, where the workload fixes them, or 0.
  std::size_t rows = 0;
  /// The edges of all members whose weight is not zero: the work of one row.
  double edges = 0;

  /// Enough rows to keep every core, or a whole GPU, busy for milliseconds.
  [[nodiscard]] std::size_t large_batch(bool on_gpu) const;
  /// How many rows of the pattern the reference can evaluate in a moment.
  [[nodiscard]] std::size_t checked_rows() const;
};

/// The twelve workloads, two of them at a second size.
std::vector<std::string> standard_specs();

/// `spec` is a name, then any sizes that differ: `radix:width=4096,layers=12`. Throws InputError.
Workload make_workload(const std::string& spec);

/// The number that a parameter or a constant stands for. Empty for an input or a node's value.
std::optional<double> fixed_value(const Model& model, Ref ref);

}  // namespace dagmill::bench
