#include "host/compile/simplify.hpp"

#include <algorithm>
#include <optional>

namespace dagmill {
namespace {

// The epilogue that does `first`, then `weight * x + bias`, then `second`, if there is one.
std::optional<Epilogue> chain(Epilogue first, Ref weight, Ref bias, const Epilogue& second) {
  if (first.activation != Activation::identity || second.is_affine()) return std::nullopt;
  if (weight != Ref::one() || bias != Ref::zero()) {
    if (first.clamps() || first.gain != Ref::one()) return std::nullopt;
    if (!first.is_affine()) {
      first.scale = weight;
      first.shift = bias;
    } else if (bias == Ref::zero()) {
      first.gain = weight;
    } else if (weight == Ref::one() && first.shift == Ref::zero()) {
      first.shift = bias;
    } else {
      return std::nullopt;
    }
  }
  first.low = std::clamp(first.low, second.low, second.high);
  first.high = std::clamp(first.high, second.low, second.high);
  first.activation = second.activation;
  return first;
}

}  // namespace

std::vector<std::uint8_t> drop_dead_nodes(ScalarGraph& graph) {
  std::vector<std::uint8_t> readers(graph.nodes.size());
  const auto read = [&](Ref ref) {
    if (ref.kind() == Ref::Kind::value && readers[ref.index()] < 2) ++readers[ref.index()];
  };
  for (const Ref output : graph.outputs) read(output);

  RefList last_sources;
  int repeats = 0;
  for (std::size_t index = graph.nodes.size(); index-- > 0;) {
    ScalarNode& node = graph.nodes[index];
    node.dead = readers[index] == 0;
    if (node.dead) continue;
    repeats = node.sources == last_sources ? repeats + 1 : 0;
    last_sources = node.sources;
    if (repeats >= 2) continue;
    for (const Ref source : graph.refs(node.sources)) read(source);
  }
  return readers;
}

ScalarGraph simplify(ScalarGraph graph) {
  const std::vector<std::uint8_t> readers = drop_dead_nodes(graph);
  for (ScalarNode& node : graph.nodes) {
    if (node.dead || node.op != Op::sum || node.sources.size != 1) continue;
    const Ref source = graph.refs(node.sources)[0];
    if (source.kind() != Ref::Kind::value || readers[source.index()] != 1) continue;
    ScalarNode& producer = graph.nodes[source.index()];
    const std::optional<Epilogue> fused =
        chain(producer.epilogue, graph.refs(node.weights)[0], node.bias, node.epilogue);
    if (!fused) continue;
    node = producer;
    node.epilogue = *fused;
    producer.dead = true;
  }
  return graph;
}

std::vector<std::uint32_t> drop_unused_inputs(ScalarGraph& graph) {
  std::vector<std::uint32_t> used;
  HashIndex positions;
  const auto renumber = [&](Ref ref) {
    if (ref.kind() != Ref::Kind::input) return ref;
    const auto next = static_cast<std::uint32_t>(used.size());
    const std::uint32_t position =
        positions.find_or_add(Hasher().add(ref.bits()), next,
                              [&](std::uint32_t other) { return used[other] == ref.index(); });
    if (position == next) used.push_back(ref.index());
    return Ref::input(position);
  };

  ListInterner lists;
  std::vector<Ref> sources;
  for (ScalarNode& node : graph.nodes) {
    sources.clear();
    for (const Ref source : graph.refs(node.sources)) sources.push_back(renumber(source));
    node.sources = lists.intern(sources, graph.pool);
  }
  for (Ref& output : graph.outputs) output = renumber(output);
  graph.input_count = static_cast<std::uint32_t>(used.size());
  return used;
}

}  // namespace dagmill
