#include "host/compile/chains.hpp"

#include <algorithm>

namespace dagmill {
namespace {

// Starting and storing a link costs about as much as this many edges.
constexpr std::size_t kFewestLinkEdges = 8;

bool is_long_sum_of_inputs(const ScalarGraph& graph, const ScalarNode& node) {
  if (node.dead || node.op != Op::sum || node.sources.size < 2 * kFewestLinkEdges) return false;
  for (const Ref source : graph.refs(node.sources)) {
    if (source.kind() != Ref::Kind::input) return false;
  }
  return true;
}

class Chainer {
 public:
  Chainer(const ScalarGraph& graph, std::size_t inputs, std::size_t blocks)
      : old_(graph), inputs_(inputs), blocks_(blocks), moved_(graph.nodes.size()) {
    graph_.input_count = graph.input_count;
    graph_.constants = graph.constants;
    minus_zero_ = add_constant(graph_, -0.0);
  }

  ScalarGraph chain() && {
    for (std::size_t index = 0; const ScalarNode& node : old_.nodes) {
      if (is_long_sum_of_inputs(old_, node)) {
        moved_[index] = add_chain(node);
      } else if (!node.dead) {
        moved_[index] = add(node, std::nullopt);
      }
      ++index;
    }
    for (const Ref output : old_.outputs) graph_.outputs.push_back(moved(output));
    return std::move(graph_);
  }

 private:
  [[nodiscard]] Ref moved(Ref ref) const {
    return ref.kind() == Ref::Kind::value ? moved_[ref.index()] : ref;
  }

  RefList copy(RefList list, std::optional<Ref> first) {
    refs_.clear();
    if (first) refs_.push_back(*first);
    for (const Ref ref : old_.refs(list)) refs_.push_back(moved(ref));
    return lists_.intern(refs_, graph_.pool);
  }

  // Only -0 can be added to every sum without changing it.
  Ref add(ScalarNode node, std::optional<Ref> sum_so_far) {
    node.sources = copy(node.sources, sum_so_far);
    node.weights = copy(node.weights, sum_so_far ? std::optional(Ref::one()) : std::nullopt);
    if (sum_so_far) node.bias = minus_zero_;
    graph_.nodes.push_back(node);
    return Ref::value(static_cast<std::uint32_t>(graph_.nodes.size() - 1));
  }

  // A block without edges gets a link too, which keeps all chains in step.
  Ref add_chain(const ScalarNode& node) {
    const RefSpan sources = old_.refs(node.sources);
    std::optional<Ref> sum;
    for (std::uint32_t block = 1, done = 0;; ++block) {
      std::uint32_t end = done;
      while (end < sources.size() && sources[end].index() < inputs_ * block / blocks_) ++end;
      const ScalarNode link{.sources = node.sources.slice(done, end - done),
                            .weights = node.weights.slice(done, end - done),
                            .bias = node.bias,
                            .epilogue = block == blocks_ ? node.epilogue : Epilogue()};
      if (block == blocks_) return add(link, sum);
      sum = add(link, sum);
      done = end;
    }
  }

  const ScalarGraph& old_;
  std::size_t inputs_;
  std::size_t blocks_;
  ScalarGraph graph_;
  Ref minus_zero_;
  std::vector<Ref> moved_;  // By the old graph's nodes.
  ListInterner lists_;
  std::vector<Ref> refs_;
};

}  // namespace

std::optional<ScalarGraph> chain_sums(const ScalarGraph& graph, std::uint32_t most_values) {
  std::size_t sums = 0;
  std::size_t edges = 0;
  std::size_t inputs = 0;
  for (const ScalarNode& node : graph.nodes) {
    if (!is_long_sum_of_inputs(graph, node)) continue;
    ++sums;
    edges += node.sources.size;
    for (const Ref source : graph.refs(node.sources)) {
      inputs = std::max<std::size_t>(inputs, source.index() + 1);
    }
  }
  // Two blocks and a link of each chain are alive at once.
  if (sums + 2 > most_values) return std::nullopt;
  const std::size_t block_inputs = (most_values - sums) / 2;
  const std::size_t blocks = (inputs + block_inputs - 1) / block_inputs;
  if (blocks < 3 || edges < kFewestLinkEdges * blocks * sums) return std::nullopt;
  return Chainer(graph, inputs, blocks).chain();
}

}  // namespace dagmill
