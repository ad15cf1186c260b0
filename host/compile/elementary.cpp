#include "host/compile/elementary.hpp"

#include <array>
#include <utility>

#include "host/compile/scalar_builder.hpp"

namespace dagmill {
namespace {

class Splitter {
 public:
  explicit Splitter(ScalarGraph& graph) : graph_(graph), builder_(graph) {}

  void run() {
    const std::vector<ScalarNode> nodes = std::exchange(graph_.nodes, {});
    results_.reserve(nodes.size());
    for (const ScalarNode& node : nodes) results_.push_back(node.dead ? Ref() : split(node));
    for (Ref& output : graph_.outputs) output = translate(output);
  }

 private:
  [[nodiscard]] Ref translate(Ref ref) const {
    return ref.kind() == Ref::Kind::value ? results_[ref.index()] : ref;
  }

  // Remembering the last list makes a dense layer cost its nodes and not its edges.
  RefList translate(RefList list) {
    if (list == last_list_.first) return last_list_.second;
    std::vector<Ref> refs;
    refs.reserve(list.size);
    for (const Ref ref : graph_.refs(list)) refs.push_back(translate(ref));
    last_list_ = {list, builder_.list(refs)};
    return last_list_.second;
  }

  Ref scaled(Ref source, Ref weight, Ref bias = Ref::zero(), const Epilogue& epilogue = {}) {
    if (weight == Ref::one() && bias == Ref::zero() && epilogue == Epilogue{}) return source;
    return builder_.sum(std::array{Term{source, weight}}, bias, epilogue);
  }

  Ref multiply(std::vector<Ref> factors) {
    for (std::size_t next = 0; next + 1 < factors.size(); next += 2) {
      factors.push_back(builder_.sum(std::array{Term{factors[next], factors[next + 1]}}));
    }
    return factors.back();
  }

  // For `product`, `max`, `min` and `maxabs`.
  Ref reduce(const ScalarNode& node) {
    std::vector<Ref> terms;
    for (std::size_t i = 0; i < node.sources.size; ++i) {
      terms.push_back(scaled(graph_.refs(node.sources)[i], graph_.refs(node.weights)[i]));
    }
    if (node.op == Op::product) return multiply(std::move(terms));
    return builder_.add({.sources = builder_.list(terms),
                         .weights = RefList::run(Ref::one(), node.sources.size, 0),
                         .op = node.op});
  }

  Ref split(ScalarNode node) {
    node.sources = translate(node.sources);
    const Epilogue epilogue = std::exchange(node.epilogue, {});
    Epilogue clamp{.low = epilogue.low, .high = epilogue.high};
    if ((node.op == Op::sum || node.op == Op::dot) && !epilogue.is_affine()) {
      node.epilogue = std::exchange(clamp, {});
    }

    Ref result;
    if (node.op == Op::sum && node.sources.size == 1) {
      result = scaled(graph_.refs(node.sources)[0], graph_.refs(node.weights)[0], node.bias,
                      node.epilogue);
    } else {
      result = node.op != Op::sum && node.weights.size > 0 ? reduce(node) : builder_.add(node);
    }
    result = scaled(result, epilogue.scale, epilogue.shift);
    result = scaled(result, epilogue.gain, Ref::zero(), clamp);
    return scaled(result, Ref::one(), Ref::zero(), Epilogue::of(epilogue.activation));
  }

  ScalarGraph& graph_;
  ScalarBuilder builder_;
  std::vector<Ref> results_;  // What each node has become.
  std::pair<RefList, RefList> last_list_;
};

}  // namespace

ScalarGraph make_elementary(ScalarGraph graph) {
  Splitter(graph).run();
  return graph;
}

}  // namespace dagmill
