#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "dagmill/builder.hpp"
#include "dagmill/tensor.hpp"

namespace dagmill {

/// Applies one matrix to many vectors, in the form that compiles best: the nodes of one vector
/// share a source list, and the nodes of one row of the matrix share a weight list.
class LinearMap {
 public:
  /// `weights` is [outputs, sources].
  LinearMap(Builder& builder, Tensor weights, const Function& function);

  /// The mean number of edges of a node.
  static double fan_in(const Tensor& weights);

  /// Appends a node to `results` for each of `biases`, using the rows from `first_row` on. A source
  /// that is the constant 0, as padding is, makes no edge.
  void apply(std::span<const Ref> sources, std::int64_t first_row, std::span<const Ref> biases,
             std::vector<Ref>& results);

 private:
  using Columns = std::vector<std::uint32_t>;

  /// One row of the matrix, cut down to the sources that are present.
  struct Row {
    RefList weights;
    Columns columns;  ///< For a sparse matrix only.
  };

  Row make_row(std::int64_t row, std::span<const Ref> sources);
  RefList list(std::span<const Ref> refs, const Columns& columns);

  Builder& builder_;
  Tensor weights_;
  std::vector<Tensor::Entry> entries_;
  Builder::FunctionId function_;
  /// By the first row and the columns whose sources are absent.
  std::map<std::pair<std::int64_t, Columns>, std::vector<Row>> rows_;
  std::vector<Ref> scratch_;
};

}  // namespace dagmill
