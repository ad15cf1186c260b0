#pragma once

// What is checked before a call reaches a back end. Each check throws InputError.

#include <span>

#include "dagmill/matrix.hpp"
#include "dagmill/model.hpp"
#include "dagmill/options.hpp"
#include "dagmill/rows.hpp"

namespace dagmill {

/// `options` with the precision and the threads filled in.
Options complete(Options options, Precision fallback);
/// The same for a model's gradients, which the reference does not compute.
Options complete_for_gradients(Options options, const Model& model);

/// Where rows that lie in `memory` are computed, unless `auto` moves them or GPUs share them.
Memory device_for(Memory memory, const Options& options);

/// That the arrays called `name` lie in the same memory as the inputs.
void check_memory(const char* name, Memory memory, Memory inputs);

/// That `stack` has `jobs` matrices of `columns` columns, with the rows and memory of `inputs`.
template <typename Element, typename Row>
void check_rows(const char* name, StackView<Element> stack, std::size_t jobs, std::size_t columns,
                MatrixView<const Row> inputs);

/// That each host target names one of a model's classes. `numbers` are the rows' own, or none for
/// 0, 1, ... A missing target is a NaN.
template <typename Row>
void check_labels(MatrixView<const Row> targets, const Architecture& architecture,
                  std::span<const double> classes, bool may_be_missing,
                  std::span<const std::size_t> numbers = {});

/// That narrowing host rows to the precision of `options` rounds no integer input.
/// `first_row` is the number of their first.
template <typename Row>
void check_narrowing(const Architecture& architecture, MatrixView<const Row> inputs,
                     const Options& options, std::size_t first_row = 0) {
  if constexpr (std::is_same_v<Row, double>) {
    if (options.precision == Precision::float32 && inputs.memory.is_host()) {
      check_integer_inputs(architecture, inputs, Precision::float32, first_row);
    }
  }
}

}  // namespace dagmill
