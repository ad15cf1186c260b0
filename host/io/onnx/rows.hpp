#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "dagmill/architecture.hpp"

/// Finds out whether a graph that was built for several rows treats each alike and alone. That says
/// nothing of other sizes, which are for row_tracker.hpp. The graph's inputs are those of row 0,
/// then those of row 1, and so on.
namespace dagmill::onnx {

/// What a number of such a graph is.
struct Signature {
  static constexpr std::int64_t kNoRow = -1;
  static constexpr std::int64_t kManyRows = -2;

  std::uint64_t formula = 0;  ///< A hash of how it is computed, the same for every row's input i.
  std::int64_t row = kNoRow;  ///< Whose inputs it reads.
};

/// The signature of each output. `is_shared` has an entry for each input of a row, and says whether
/// all rows read row 0's copy of it. An element of a tensor node counts as reading whole vectors
/// and windows, even where it has no edge from them.
std::vector<Signature> output_signatures(const Architecture::Data& graph,
                                         const std::vector<bool>& is_shared);

/// One row's share of an output tensor.
struct RowSlice {
  Shape shape;
  std::int64_t axis = -1;               ///< The one that counts rows; -1 if the tensor is constant.
  std::vector<std::int64_t> positions;  ///< Of row 0's elements in the tensor.
};

/// Looks for an axis along which each of `rows` equal slices is the same function of its own row.
std::optional<RowSlice> find_row_slice(std::span<const Signature> tensor, const Shape& shape,
                                       std::int64_t rows);

}  // namespace dagmill::onnx
