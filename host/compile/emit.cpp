#include "host/compile/emit.hpp"

#include <algorithm>
#include <limits>

#include "host/graph/message.hpp"

namespace dagmill {
namespace {

using Nodes = std::span<const std::uint32_t>;

template <typename Item>
std::uint32_t end_offset(const std::vector<Item>& array) {
  constexpr std::size_t kLimit =
      std::numeric_limits<std::uint32_t>::max() - 2 * kMaxWidth * kMaxTerms;
  if (array.size() > kLimit) {
    refuse("the compiled network has more than ", kLimit, " edges and biases, which is the limit");
  }
  return static_cast<std::uint32_t>(array.size());
}

std::size_t aligned(std::size_t size) {
  return (size + kEdgeAlignment - 1) / kEdgeAlignment * kEdgeAlignment;
}

class Emitter {
 public:
  Emitter(ScalarGraph& graph, const Groups& groups, const Kinds& kinds)
      : graph_(graph), groups_(groups), kind_of_(kinds.kind_of), bounds_(kinds.bounds) {
    program_.kinds = kinds.table;
  }

  Program emit(const Waves& waves, Nodes order, const Slots& slots) && {
    program_.node_count = static_cast<std::uint32_t>(groups_.nodes.size());
    program_.slot_count = slots.count;
    program_.depth = waves.depth;
    program_.input_count = graph_.input_count;
    reserve(order);
    add_node_fields(order);

    std::uint32_t wave = 0;
    for (const std::uint32_t group : order) {
      const bool starts_wave = std::exchange(wave, waves.wave_of[group]) != waves.wave_of[group];
      if (starts_wave) mark_wave();
      if (starts_wave || program_.groups.back().kind != kind_of_[group]) {
        program_.runs.push_back({end_offset(program_.groups), 0});
      }
      ++program_.runs.back().group_count;
      add_group(group, slots);
    }
    mark_wave();

    for (const Ref output : graph_.outputs) {
      program_.outputs.push_back(slots.slot_of[value_index(graph_, output)]);
    }
    program_.pad_for_overread();
    program_.constants = std::move(graph_.constants);
    return std::move(program_);
  }

 private:
  [[nodiscard]] const ScalarNode& node(std::uint32_t index) const { return graph_.nodes[index]; }

  // Growing by doubling would hold the largest arrays twice. What sharing saves is never touched.
  void reserve(Nodes order) {
    std::size_t sources = kOverread;
    std::size_t weights =
        kOverread + kEdgeAlignment + 2 * bounds_.size() + 4 * groups_.nodes.size();
    for (const std::uint32_t group : order) {
      const std::size_t fan_in = groups_.sources(graph_, group).size();
      sources += aligned(fan_in);
      weights += aligned(fan_in * groups_[group].size());
    }
    program_.sources.reserve(std::min(sources, graph_.pool.size() * 2 + 16 * order.size()));
    program_.weight_refs.reserve(
        std::min(weights, graph_.pool.size() * 2 + 64 * groups_.nodes.size()));
    program_.groups.reserve(order.size());
    program_.targets.reserve(groups_.nodes.size() + kOverread);
  }

  void add_node_fields(Nodes order) {
    std::vector<Ref>& refs = program_.weight_refs;
    for (const auto& [low, high] : bounds_) {
      for (const double bound : {low, high}) {
        refs.emplace_back(Ref::Kind::constant, end_offset(graph_.constants));
        graph_.constants.push_back(bound);
      }
    }
    const auto add_field = [&](auto field) {
      for (const std::uint32_t group : order) {
        for (const std::uint32_t index : groups_[group]) refs.push_back(field(node(index)));
      }
    };
    add_field([](const ScalarNode& node) { return node.bias; });
    if (std::ranges::any_of(program_.kinds, &Kind::affine)) {
      add_field([](const ScalarNode& node) { return node.epilogue.scale; });
      add_field([](const ScalarNode& node) { return node.epilogue.shift; });
      add_field([](const ScalarNode& node) { return node.epilogue.gain; });
    }
    refs.resize(aligned(refs.size()), Ref::zero());
  }

  void mark_wave() {
    program_.waves.push_back({end_offset(program_.groups), end_offset(program_.targets),
                              end_offset(program_.sources), end_offset(program_.weight_refs)});
  }

  std::uint32_t add_sources(RefList list, const Slots& slots) {
    if (!program_.groups.empty() && list == last_sources_) return program_.groups.back().sources;
    last_sources_ = list;
    const std::uint32_t offset = end_offset(program_.sources);
    for (const Ref source : graph_.refs(list)) {
      program_.sources.push_back(slots.slot_of[value_index(graph_, source)]);
    }
    program_.sources.resize(aligned(program_.sources.size()));
    return offset;
  }

  // Groups with the same weights, such as the positions of a convolution, store them once.
  std::uint32_t add_weights(std::uint32_t group) {
    const Nodes nodes = groups_[group];
    const auto weights_of = [&](std::uint32_t index) { return node(index).weights; };
    if (program_.kinds[kind_of_[group]].in_theta != 0) {
      return graph_.refs(weights_of(nodes[0]))[0].index();
    }

    Hasher hasher;
    for (const std::uint32_t index : nodes) hasher.add(weights_of(index));
    const std::uint32_t found =
        packed_index_.find_or_add(hasher, end_offset(packed_), [&](std::uint32_t other) {
          return std::ranges::equal(nodes, groups_[packed_[other].group], {}, weights_of,
                                    weights_of);
        });
    if (found < packed_.size()) return packed_[found].offset;

    std::vector<Ref>& refs = program_.weight_refs;
    const std::uint32_t offset = end_offset(refs);
    packed_.push_back({group, offset});
    refs.resize(offset + aligned(nodes.size() * weights_of(nodes[0]).size), Ref::zero());
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      const RefSpan weights = graph_.refs(weights_of(nodes[i]));
      for (std::size_t edge = 0; edge < weights.size(); ++edge) {
        refs[offset + edge * nodes.size() + i] = weights[edge];
      }
    }
    return offset;
  }

  void add_group(std::uint32_t group, const Slots& slots) {
    const Nodes nodes = groups_[group];
    const ScalarNode& first = node(nodes[0]);
    program_.groups.push_back({.sources = add_sources(first.sources, slots),
                               .weights = add_weights(group),
                               .first_node = end_offset(program_.targets),
                               .fan_in = first.sources.size,
                               .kind = kind_of_[group]});
    for (const std::uint32_t index : nodes) {
      program_.targets.push_back(slots.slot_of[graph_.input_count + index]);
    }
    const std::uint64_t edges = nodes.size() * first.sources.size / (first.op == Op::dot ? 2 : 1);
    program_.edge_count += edges;
    if (nodes.size() > 1) program_.grouped_edge_count += edges;
  }

  struct Packed {
    std::uint32_t group;
    std::uint32_t offset;
  };

  ScalarGraph& graph_;
  const Groups& groups_;
  const std::vector<std::uint32_t>& kind_of_;
  const std::vector<std::pair<double, double>>& bounds_;
  Program program_;
  HashIndex packed_index_;
  std::vector<Packed> packed_;
  RefList last_sources_;
};

}  // namespace

Program emit(ScalarGraph graph, const Schedule& schedule) {
  return Emitter(graph, schedule.groups, schedule.kinds)
      .emit(schedule.waves, schedule.order, schedule.slots);
}

}  // namespace dagmill
