#include "host/compile/emit.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <numeric>
#include <tuple>

#include "host/compile/slots.hpp"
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
  Emitter(ScalarGraph& graph, const Groups& groups, const EmitOptions& options)
      : graph_(graph), groups_(groups), options_(options) {
    kind_of_.reserve(groups.size());
    for (std::uint32_t group = 0; group < groups.size(); ++group) {
      kind_of_.push_back(intern_kind(groups[group]));
    }
  }

  // Within a wave, neighbours do the same work: the CPU runs them in one loop, a GPU in one warp.
  [[nodiscard]] std::vector<std::uint32_t> running_order(const Waves& waves) const {
    std::vector<std::pair<std::uint64_t, std::uint32_t>> keys(groups_.size());
    for (std::uint32_t group = 0; group < groups_.size(); ++group) {
      const std::uint64_t shortfall =
          2 * std::uint64_t{kMaxTerms} - groups_.sources(graph_, group).size();
      keys[group] = {std::uint64_t{waves.wave_of[group]} << 32 |
                         kind_of_[group] << (32 - Group::kKindBits) | shortfall,
                     group};
    }
    if (!std::ranges::is_sorted(keys)) std::ranges::sort(keys);
    std::vector<std::uint32_t> order(keys.size());
    std::ranges::transform(keys, order.begin(), [](const auto& key) { return key.second; });
    return order;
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

  // Sets the strides, if the group's weights are a regular grid within θ.
  void try_in_place(Nodes nodes, Kind& kind) const {
    const RefList first = node(nodes[0]).weights;
    if (kind.op != Op::sum || first.size < 2) return;
    const auto node_stride = static_cast<std::int64_t>(
        node(nodes[nodes.size() > 1 ? 1 : 0]).weights.start - first.start);
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      const RefList list = node(nodes[i]).weights;
      if (list.pooled() || list.stride != first.stride ||
          list.start != first.start + i * node_stride) {
        return;
      }
      for (const Ref end : {graph_.refs(list)[0], graph_.refs(list)[list.size - 1]}) {
        if (end.kind() != Ref::Kind::parameter || end.index() >= options_.in_place_parameters) {
          return;
        }
      }
    }
    kind.in_theta = 1;
    kind.node_stride = static_cast<std::int32_t>(node_stride);
    kind.edge_stride = first.stride;
  }

  std::uint32_t intern_kind(Nodes nodes) {
    constexpr std::uint32_t kMaxKinds = 1U << Group::kKindBits;
    const Epilogue& epilogue = node(nodes[0]).epilogue;
    const auto width = static_cast<std::uint8_t>(nodes.size());
    Kind kind{.op = node(nodes[0]).op,
              .activation = epilogue.activation,
              .width = width,
              .affine = epilogue.is_affine(),
              .edge_stride = width};
    // Irregular strides make a kind each, so they may only use part of the table.
    if (options_.in_place_parameters > 0 && program_.kinds.size() < kMaxKinds / 2) {
      try_in_place(nodes, kind);
    }

    const std::pair bounds = {epilogue.low, epilogue.high};
    Hasher hasher;
    for (const std::uint64_t word : std::bit_cast<std::array<std::uint64_t, 2>>(kind)) {
      hasher.add(word);
    }
    hasher.add(std::bit_cast<std::uint64_t>(bounds.first))
        .add(std::bit_cast<std::uint64_t>(bounds.second));
    const std::uint32_t next = end_offset(program_.kinds);
    const std::uint32_t found = kinds_.find_or_add(hasher, next, [&](std::uint32_t other) {
      return program_.kinds[other] == kind && bounds_[other] == bounds;
    });
    if (found != next) return found;
    if (next == kMaxKinds) {
      refuse("the network clamps to more than ", kMaxKinds / 2,
             " different pairs of bounds, which is the limit");
    }
    program_.kinds.push_back(kind);
    bounds_.push_back(bounds);
    return next;
  }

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
  const EmitOptions& options_;
  Program program_;
  HashIndex kinds_;
  std::vector<std::uint32_t> kind_of_;
  std::vector<std::pair<double, double>> bounds_;  // By kind.
  HashIndex packed_index_;
  std::vector<Packed> packed_;
  RefList last_sources_;
};

}  // namespace

Program emit(ScalarGraph graph, const EmitOptions& options) {
  const Groups groups = group(graph, options.group_width);
  const Waves waves = levelize(graph, groups, options.goal);
  Emitter emitter(graph, groups, options);
  const std::vector<std::uint32_t> order = emitter.running_order(waves);
  return std::move(emitter).emit(waves, order, allocate_slots(graph, groups, waves, order));
}

}  // namespace dagmill
