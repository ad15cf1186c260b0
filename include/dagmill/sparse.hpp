#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "dagmill/builder.hpp"
#include "dagmill/model.hpp"

// Models from arrays of edges. Everything here throws InputError if the arrays do not fit together.

namespace dagmill {

/// A graph as arrays. Vertices count from 0: first the inputs, then the nodes in any order. Their
/// numbers may have gaps of any size, which cost nothing.
struct EdgeArrays {
  std::size_t input_count = 0;
  std::size_t node_count = 0;
  /// Edge i leads from vertex `sources[i]` to vertex `targets[i]`. Edges come in any order, which
  /// each node's arguments keep.
  std::span<const std::int64_t> sources;
  std::span<const std::int64_t> targets;
  std::span<const double> weights;
  std::span<const std::int64_t> outputs;  ///< Vertices.
  /// One for each node, or none. Only a sum has a bias, so that of any other node must be 0.
  std::span<const double> biases;
  /// Each returns one value. There is one for all nodes, or one for each node, or as many as
  /// `function_indices` names. With none, every node is a plain sum.
  std::span<const Function> functions;
  std::span<const std::int64_t> function_indices;  ///< One for each node, or none.
  Precision precision = Precision::float32;
  /// Is told if a vertex is read that is neither an input nor any edge's target.
  std::function<void(std::string_view)> notice{};
};

/// The parameters are `weight` and `bias`, in the order of the arrays. A cycle's error names it.
Model from_edges(const EdgeArrays& graph);

/// An entry of a layer's matrix W, where the layer computes `activation(x W + bias)`.
struct SparseEntry {
  std::uint32_t row;     ///< The source.
  std::uint32_t column;  ///< The target.
  double value;
};

/// Builds a stack of sparse layers, taking one at a time so that the caller need not hold them all.
///
/// Layer n, counting from 1, has the parameters `layer<n>.bias` and `layer<n>.weight`, the latter
/// ordered by target and then by source. Nodes with the same sources share one list of them.
class SparseLayers {
 public:
  explicit SparseLayers(std::size_t input_count);

  /// Adds `width` nodes that read the last layer. Entries come in any order, and repeated ones add.
  /// `bias` holds one value for each node, one for all, or none. Only a sum can have one.
  void add(std::size_t width, std::span<const SparseEntry> entries, std::span<const double> bias,
           const Function& function);
  /// The same from compressed rows: node j reads `sources[offsets[j]]` up to `offsets[j + 1]`.
  void add(std::span<const std::int64_t> offsets, std::span<const std::int64_t> sources,
           std::span<const double> weights, std::span<const double> bias, const Function& function);

  /// The width of the last layer.
  [[nodiscard]] std::size_t width() const { return width_; }
  Architecture::Description& description() { return builder_.description(); }

  /// The outputs are the last layer.
  Model build() &&;

 private:
  template <typename Gather>
  void add_layer(std::size_t width, std::size_t entries, std::span<const double> bias,
                 const Function& function, Gather gather);

  Builder builder_;
  std::vector<double> theta_;
  Ref last_layer_;
  std::size_t width_;
  std::size_t layer_count_ = 0;
};

}  // namespace dagmill
