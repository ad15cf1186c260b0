#include "host/compile/specialize.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "host/compile/simplify.hpp"

namespace dagmill {
namespace {

constexpr std::uint64_t kFewestGroupedNodes = 4;

// The sums that read one source list.
struct Layer {
  RefList sources;
  std::size_t first_column;      // Where its flags start in `column_used_`.
  std::uint64_t node_count = 0;  // Those with any edge left.
  std::uint64_t edge_count = 0;
  std::uint64_t column_count = 0;

  [[nodiscard]] bool keeps_zeros() const {
    return node_count >= kFewestGroupedNodes &&
           static_cast<double>(edge_count) >=
               kGroupedEdgeCost * static_cast<double>(node_count * column_count);
  }
};

class Specializer {
 public:
  Specializer(ScalarGraph& graph, const UniformValues<>& values, Reliance reliance,
              Assumptions& assumptions)
      : graph_(graph),
        values_(values),
        reliance_(reliance),
        assumptions_(assumptions),
        old_pool_(std::exchange(graph.pool, {})),
        layer_of_(graph.nodes.size(), kNoLayer),
        replacement_(graph.nodes.size()) {
    graph.pool.reserve(old_pool_.size());
  }

  void run() {
    for (std::size_t index = 0; index < graph_.nodes.size(); ++index) survey(index);
    for (std::uint32_t index = 0; index < graph_.nodes.size(); ++index) {
      if (graph_.nodes[index].dead) continue;
      rewrite_edges(index);
      replacement_[index] = Ref::value(first_equal_node(index));
    }
    for (Ref& output : graph_.outputs) output = replace(output);
  }

 private:
  static constexpr std::uint32_t kNoLayer = ~std::uint32_t{0};

  [[nodiscard]] bool is_known(Ref ref) const {
    return reliance_ == Reliance::values || ref.kind() == Ref::Kind::constant;
  }
  [[nodiscard]] bool is_zero(Ref ref) const { return is_known(ref) && values_[ref] == 0; }
  [[nodiscard]] Ref replace(Ref ref) const {
    return ref.kind() == Ref::Kind::value ? replacement_[ref.index()] : ref;
  }
  // Equal for Refs that are known to stand for the same number.
  [[nodiscard]] std::uint64_t identity(Ref ref) const {
    return is_known(ref) ? std::bit_cast<std::uint64_t>(values_[ref]) : ref.bits();
  }

  // Adds a sum to the statistics of its layer.
  void survey(std::size_t index) {
    const ScalarNode& node = graph_.nodes[index];
    if (node.dead || !node.may_drop_zeros) return;
    const auto next = static_cast<std::uint32_t>(layers_.size());
    const std::uint32_t found = layer_index_.find_or_add(
        Hasher().add(node.sources), next,
        [&](std::uint32_t other) { return layers_[other].sources == node.sources; });
    if (found == next) {
      layers_.push_back({node.sources, column_used_.size()});
      column_used_.resize(column_used_.size() + node.sources.size);
    }
    Layer& layer = layers_[found];
    const std::uint64_t edges_before = layer.edge_count;
    const RefSpan weights(node.weights, old_pool_);
    for (std::size_t i = 0; i < weights.size(); ++i) {
      if (is_zero(weights[i])) continue;
      ++layer.edge_count;
      layer.column_count += std::exchange(column_used_[layer.first_column + i], 1) == 0 ? 1 : 0;
    }
    if (layer.edge_count == edges_before) return;
    ++layer.node_count;
    layer_of_[index] = found;
  }

  void rewrite_edges(std::size_t index) {
    ScalarNode& node = graph_.nodes[index];
    const Layer* layer = layer_of_[index] == kNoLayer ? nullptr : &layers_[layer_of_[index]];
    const bool keeps_zeros = layer != nullptr && layer->keeps_zeros();
    const RefSpan sources(node.sources, old_pool_);
    const RefSpan weights(node.weights, old_pool_);
    sources_.clear();
    weights_.clear();
    for (std::size_t i = 0; i < sources.size(); ++i) {
      if (node.may_drop_zeros &&
          (keeps_zeros ? column_used_[layer->first_column + i] == 0 : is_zero(weights[i]))) {
        assume_zero(weights[i]);
        continue;
      }
      sources_.push_back(replace(sources[i]));
      if (weights.size() > 0) weights_.push_back(weights[i]);
    }
    node.sources = lists_.intern(sources_, graph_.pool);
    node.weights = lists_.intern(weights_, graph_.pool);
  }

  void assume_zero(Ref ref) {
    if (ref.kind() != Ref::Kind::parameter) return;
    if (ref.index() >= assumptions_.values.size()) {
      assumptions_.values.resize(values_.theta.size() + values_.uniforms.size());
    }
    assumptions_.values[ref.index()] = Assumptions::Value::zero;
  }

  // Calls `visit` with each uniform of one node and its counterpart in another of the same shape.
  template <typename Visit>
  void zip_uniforms(const ScalarNode& left, const ScalarNode& right, Visit visit) const {
    visit(left.bias, right.bias);
    visit(left.epilogue.scale, right.epilogue.scale);
    visit(left.epilogue.shift, right.epilogue.shift);
    visit(left.epilogue.gain, right.epilogue.gain);
    const RefSpan left_weights = graph_.refs(left.weights);
    const RefSpan right_weights = graph_.refs(right.weights);
    for (std::size_t i = 0; i < left_weights.size(); ++i) visit(left_weights[i], right_weights[i]);
  }

  [[nodiscard]] bool are_equal(const ScalarNode& left, const ScalarNode& right) const {
    if (left.op != right.op || left.sources != right.sources ||
        left.epilogue.activation != right.epilogue.activation ||
        left.epilogue.low != right.epilogue.low || left.epilogue.high != right.epilogue.high) {
      return false;
    }
    bool equal = true;
    zip_uniforms(left, right, [&](Ref a, Ref b) {
      equal = equal && is_known(a) == is_known(b) && identity(a) == identity(b);
    });
    return equal;
  }

  std::uint32_t first_equal_node(std::uint32_t index) {
    const ScalarNode& node = graph_.nodes[index];
    Hasher hasher;
    hasher.add(node.sources)
        .add(static_cast<std::uint64_t>(node.op) << 8 |
             static_cast<std::uint64_t>(node.epilogue.activation));
    hasher.add(std::bit_cast<std::uint64_t>(node.epilogue.low))
        .add(std::bit_cast<std::uint64_t>(node.epilogue.high));
    zip_uniforms(node, node, [&](Ref ref, Ref /*same*/) { hasher.add(identity(ref)); });
    const std::uint32_t first = node_index_.find_or_add(
        hasher, index, [&](std::uint32_t other) { return are_equal(graph_.nodes[other], node); });
    if (first != index) {
      zip_uniforms(graph_.nodes[first], node, [&](Ref a, Ref b) {
        if (a != b && (a.kind() == Ref::Kind::parameter || b.kind() == Ref::Kind::parameter)) {
          assumptions_.equal.emplace_back(a, b);
        }
      });
    }
    return first;
  }

  ScalarGraph& graph_;
  const UniformValues<>& values_;
  Reliance reliance_;
  Assumptions& assumptions_;
  std::vector<Ref> old_pool_;

  std::vector<Layer> layers_;
  HashIndex layer_index_;
  std::vector<std::uint32_t> layer_of_;
  std::vector<std::uint8_t> column_used_;

  ListInterner lists_;
  HashIndex node_index_;
  std::vector<Ref> replacement_;
  std::vector<Ref> sources_;
  std::vector<Ref> weights_;
};

// Without a branch for each number, since pruning leaves no pattern to predict.
bool are_as_assumed(std::span<const Assumptions::Value> assumed, std::span<const double> numbers) {
  constexpr std::size_t kBlock = 4096;
  constexpr std::array<std::uint64_t, 3> kBitsThatCount = {0, ~std::uint64_t{0} >> 1,
                                                           ~std::uint64_t{0}};
  constexpr std::array<std::uint64_t, 3> kBits = {0, 0, std::bit_cast<std::uint64_t>(1.0)};
  const std::size_t count = std::min(assumed.size(), numbers.size());
  std::uint64_t differences = 0;
  for (std::size_t first = 0; first < count && differences == 0; first += kBlock) {
    for (std::size_t i = first; i < std::min(first + kBlock, count); ++i) {
      const auto value = static_cast<std::size_t>(assumed[i]);
      differences |=
          (std::bit_cast<std::uint64_t>(numbers[i]) ^ kBits[value]) & kBitsThatCount[value];
    }
  }
  return differences == 0;
}

}  // namespace

bool Assumptions::hold_for(const UniformValues<>& given) const {
  const std::size_t first_uniform = std::min(values.size(), given.theta.size());
  return are_as_assumed(values, given.theta) &&
         are_as_assumed(std::span(values).subspan(first_uniform), given.uniforms) &&
         std::ranges::all_of(equal, [&](const std::pair<Ref, Ref>& pair) {
           return std::bit_cast<std::uint64_t>(given[pair.first]) ==
                  std::bit_cast<std::uint64_t>(given[pair.second]);
         });
}

ScalarGraph specialize(ScalarGraph graph, const UniformValues<>& values, Reliance reliance,
                       Assumptions& assumptions) {
  Specializer(graph, values, reliance, assumptions).run();
  drop_dead_nodes(graph);
  return graph;
}

}  // namespace dagmill
