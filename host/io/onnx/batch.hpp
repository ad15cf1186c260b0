#pragma once

#include <cstdint>
#include <vector>

#include "dagmill/io.hpp"
#include "host/io/onnx/proto.hpp"

namespace dagmill::onnx {

/// How a graph's inputs divide into rows.
struct Batch {
  struct Input {
    TensorInfo row;          ///< Its name, and its shape without the batch axis.
    std::int64_t axis = -1;  ///< Where the batch axis goes, or -1 if it has none.
  };

  std::vector<Input> inputs;
  /// The size at which the file has fixed the batch axis; 0 if it is symbolic.
  std::int64_t rows = 1;
  /// Whether nothing but equal first extents suggests that there is a batch axis.
  bool is_guess = false;

  /// For each number of a row, whether its input has no batch axis.
  [[nodiscard]] std::vector<bool> shared_columns() const;
};

/// Applies the options, or else the rules of docs/onnx.md. Throws InputError if a size is unknown.
Batch find_batch(const Graph& graph, const LoadOptions& options);

}  // namespace dagmill::onnx
