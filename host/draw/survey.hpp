#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "dagmill/model.hpp"

namespace dagmill::picture {

/// An edge as a reader thinks of it.
struct Edge {
  Ref source;                    ///< An input or a node's value.
  std::optional<double> weight;  ///< Unknown without a checkpoint, and in a product of two values.
};

/// Finds the part of a model that is worth drawing, in time linear in its edges.
///
/// It leaves out constant terms, the zero edges of sums, the nodes that only compute weights, and
/// the nodes that reach no output. A reduction and the node that only activates it count as one.
class Survey {
 public:
  explicit Survey(const Model& model);

  [[nodiscard]] const Architecture& architecture() const { return model_.architecture(); }
  /// The nodes to draw, in topological order.
  [[nodiscard]] const std::vector<std::uint32_t>& nodes() const { return shown_; }
  [[nodiscard]] std::uint64_t edge_count() const { return edge_count_; }
  /// The waves of nodes, which count from 1.
  [[nodiscard]] std::uint32_t wave_count() const { return wave_count_; }

  [[nodiscard]] std::uint32_t node_of(Ref value) const { return value_nodes_[value.index()]; }
  [[nodiscard]] std::uint32_t wave(std::uint32_t node) const { return waves_[node]; }
  /// 0 for an input or a constant.
  [[nodiscard]] std::uint32_t wave(Ref source) const {
    return source.kind() == Ref::Kind::value ? waves_[node_of(source)] : 0;
  }
  /// The node whose arguments and reduction `node` is drawn with: itself, unless two count as one.
  [[nodiscard]] const Node& body(std::uint32_t node) const {
    return architecture().nodes()[bodies_[node]];
  }
  /// The value of something that depends on no input, if it is known.
  [[nodiscard]] std::optional<double> number(Ref ref) const;

  template <typename Visit>
  void for_each_edge(const Node& node, Visit visit) const {
    const bool is_sum = architecture().function(node).reduce() == Reduce::sum;
    const RefSpan sources = architecture().refs(node.sources);
    const RefSpan weights = architecture().refs(node.weights);
    if (node.bias && varies(node.bias)) visit(Edge{node.bias, 1.0});
    for (std::size_t i = 0; i < sources.size(); ++i) {
      Ref source = sources[i];
      Ref weight = weights[i];
      if (varies(weight)) std::swap(source, weight);
      if (varies(weight)) {
        visit(Edge{source});
        visit(Edge{weight});
      } else if (source.kind() == Ref::Kind::input || source.kind() == Ref::Kind::value) {
        const std::optional<double> size = number(weight);
        if (!is_sum || size != 0) visit(Edge{source, size});
      }
    }
  }

 private:
  [[nodiscard]] bool varies(Ref ref) const {
    return ref.kind() == Ref::Kind::input ||
           (ref.kind() == Ref::Kind::value && varying_[node_of(ref)] != 0);
  }
  bool find_varying_nodes();
  void evaluate_uniforms();
  [[nodiscard]] std::vector<std::uint32_t> count_readers() const;
  [[nodiscard]] bool only_activates(std::uint32_t node, std::uint32_t source) const;

  const Model& model_;
  std::vector<std::uint32_t> value_nodes_;
  std::vector<std::uint8_t> varying_;  ///< Whether each node depends on an input.
  std::vector<double> uniforms_;       ///< By value, for the others; or empty.
  std::vector<std::uint32_t> bodies_;
  std::vector<std::uint32_t> waves_;
  std::vector<std::uint32_t> shown_;
  std::uint64_t edge_count_ = 0;
  std::uint32_t wave_count_ = 0;
};

}  // namespace dagmill::picture
