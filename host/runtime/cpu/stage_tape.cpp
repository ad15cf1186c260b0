#include "host/runtime/cpu/stage_tape.hpp"

#include <algorithm>
#include <bit>

#include "dagmill/limits.hpp"
#include "host/graph/message.hpp"
#include "host/runtime/cpu/stage_order.hpp"
#include "host/runtime/machine.hpp"
#include "kernels/cpu/kernels.hpp"

namespace dagmill::cpu {
namespace {

using Action = Step::Action;

// In gathered edges.
constexpr double kNodeCost = 2;
constexpr double kTransferCost = 2;

class TapeWriter {
 public:
  TapeWriter(const Stage& stage, const ScalarGraph& graph, const Groups& groups, const Kinds& kinds,
             const StageOrder& order)
      : stage_(stage),
        graph_(graph),
        groups_(groups),
        kinds_(kinds),
        order_(order),
        last_step_(graph.input_count + graph.nodes.size()),
        slot_of_(last_step_.size()) {}

  StageTape write() && {
    tape_.part_count = order_.part_count;
    program_.constants = graph_.constants;
    add_kinds();
    add_node_fields();
    for (std::uint32_t step = 0; step < order_.steps.size(); ++step) {
      for_each_value(order_.steps[step], [&](std::uint32_t value) { last_step_[value] = step; });
    }
    for (std::uint32_t step = 0; step < order_.steps.size(); ++step) {
      add_step(order_.steps[step]);
      for_each_value(order_.steps[step], [&](std::uint32_t value) {
        if (last_step_[value] != step) return;
        last_step_[value] = kFreed;
        free_slots_.push_back(slot_of_[value]);
      });
    }
    program_.waves = {Wave{}};
    program_.pad_for_overread();
    tape_.program = std::move(program_);
    return std::move(tape_);
  }

 private:
  static constexpr std::uint32_t kFreed = ~std::uint32_t{0};

  [[nodiscard]] std::span<const Link> links_of(const Step& step) const {
    return std::span(order_.links).subspan(step.first, step.count);
  }
  [[nodiscard]] RefList sources_of(const Link& link) const {
    return graph_.nodes[groups_[link.index][0]].sources.slice(link.first_edge, link.edge_count);
  }
  static bool has_groups(const Step& step) {
    return step.action != Action::load && step.action != Action::store;
  }

  // Those that it reads or writes.
  template <typename Visit>
  void for_each_value(const Step& step, Visit visit) const {
    RefList last;
    for (const Link& link : links_of(step)) {
      if (step.action == Action::load) visit(link.index);
      if (step.action == Action::store) visit(value_index(graph_, graph_.outputs[link.index]));
      if (!has_groups(step)) continue;
      for (const std::uint32_t node : groups_[link.index]) visit(graph_.input_count + node);
      if (step.action == Action::window ||
          std::exchange(last, sources_of(link)) == sources_of(link))
        continue;
      for (const Ref source : graph_.refs(last)) visit(value_index(graph_, source));
    }
  }

  // Each kind stands twice: without its epilogue, for the links that are not a sum's last.
  void add_kinds() {
    for (std::size_t index = 0; index < kinds_.table.size(); ++index) {
      Kind unfinished = kinds_.table[index];
      unfinished.activation = Activation::identity;
      unfinished.affine = false;
      program_.kinds.insert(program_.kinds.end(), {unfinished, kinds_.table[index]});
      const auto [low, high] = kinds_.bounds[index];
      for (const double bound : {Epilogue().low, Epilogue().high, low, high}) {
        program_.weight_refs.emplace_back(Ref::Kind::constant, program_.constants.size());
        program_.constants.push_back(bound);
      }
    }
    if (program_.kinds.size() > std::size_t{1} << Group::kKindBits) {
      refuse("a stage clamps to too many different pairs of bounds");
    }
  }

  void add_node_fields() {
    std::vector<const ScalarNode*> nodes;
    std::size_t weights = kOverread + program_.weight_refs.size();
    for (const Step& step : order_.steps) {
      if (!has_groups(step)) continue;
      for (const Link& link : links_of(step)) {
        for (const std::uint32_t node : groups_[link.index]) nodes.push_back(&graph_.nodes[node]);
        weights += groups_[link.index].size() * (link.edge_count + 4);
      }
    }
    if (weights > limits::kValues) {
      refuse("a stage has more than ", limits::kValues, " edges, which is the limit");
    }
    program_.node_count = static_cast<std::uint32_t>(nodes.size());
    std::vector<Ref>& refs = program_.weight_refs;
    if (!stage_.weight_stride) refs.reserve(weights);
    for (const ScalarNode* node : nodes) refs.push_back(node->bias);
    if (std::ranges::none_of(program_.kinds, &Kind::affine)) return;
    for (const auto field : {&Epilogue::scale, &Epilogue::shift, &Epilogue::gain}) {
      for (const ScalarNode* node : nodes) refs.push_back(node->epilogue.*field);
    }
  }

  // The slot that was freed last is the likeliest to be in the cache.
  std::uint32_t give_slot(std::uint32_t value) {
    if (free_slots_.empty()) free_slots_.push_back(program_.slot_count++);
    slot_of_[value] = free_slots_.back();
    free_slots_.pop_back();
    return slot_of_[value];
  }

  void add_step(const Step& step) {
    tape_.steps.push_back(step);
    tape_.steps.back().first = static_cast<std::uint32_t>(
        has_groups(step) ? program_.groups.size() : tape_.transfers.size());
    if (step.action == Action::window) return add_windows(links_of(step));
    for (const Link& link : links_of(step)) {
      if (has_groups(step)) {
        add_group(link, step.path, &link != links_of(step).data());
        continue;
      }
      tape_.lane_cost += kTransferCost;
      if (step.action == Action::load) {
        tape_.transfers.push_back({give_slot(link.index), stage_.inputs[link.index].address});
      } else {
        tape_.transfers.push_back({slot_of_[value_index(graph_, graph_.outputs[link.index])],
                                   stage_.output_address + link.index * stage_.output_stride});
      }
    }
    if (step.action == Action::load) {
      std::ranges::sort(std::span(tape_.transfers).last(step.count), {}, &Transfer::address);
    }
  }

  void add_windows(std::span<const Link> links) {
    const auto node_of = [&](const Link& link) { return groups_[link.index][0]; };
    for (const Link& link : links) {
      program_.groups.push_back({.sources = static_cast<std::uint32_t>(program_.sources.size()),
                                 .weights = static_cast<std::uint32_t>(program_.weight_refs.size()),
                                 .first_node = static_cast<std::uint32_t>(program_.targets.size()),
                                 .fan_in = link.edge_count,
                                 .kind = 2 * kinds_.kind_of[link.index] + 1});
      program_.targets.push_back(give_slot(graph_.input_count + node_of(link)));
      tape_.lane_cost += kNodeCost + kTransferCost * link.edge_count;
    }
    tape_.steps.back().path = static_cast<std::uint32_t>(tape_.tap_paths.size());
    for (std::uint32_t tap = 0; tap < links[0].edge_count; ++tap) {
      for (const Link& link : links) {
        const ScalarNode& node = graph_.nodes[node_of(link)];
        const Port port = stage_.inputs[graph_.refs(node.sources)[tap].index()];
        if (&link == links.data()) tape_.tap_paths.push_back(port.path);
        program_.sources.push_back(port.address);
        program_.weight_refs.push_back(graph_.refs(node.weights)[tap]);
      }
    }
  }

  void add_group(const Link& link, std::uint32_t kind, bool follows_another) {
    const std::span<const std::uint32_t> nodes = groups_[link.index];
    Group group{.sources = static_cast<std::uint32_t>(program_.sources.size()),
                .weights = add_weights(link, program_.kinds[kind]),
                .first_node = static_cast<std::uint32_t>(program_.targets.size()),
                .fan_in = link.edge_count,
                .kind = kind};
    if (follows_another && sources_of(link) == sources_of((&link)[-1])) {
      group.sources = program_.groups.back().sources;
    } else {
      for (const Ref source : graph_.refs(sources_of(link))) {
        program_.sources.push_back(slot_of_[value_index(graph_, source)]);
      }
    }
    program_.groups.push_back(group);
    for (const std::uint32_t node : nodes) {
      const std::uint32_t value = graph_.input_count + node;
      program_.targets.push_back(link.first_edge == 0 ? give_slot(value) : slot_of_[value]);
    }
    const auto width = static_cast<double>(nodes.size());
    tape_.lane_cost += width * kNodeCost + link.edge_count * std::max(1.0, width / 2);
  }

  std::uint32_t add_weights(const Link& link, const Kind& kind) {
    const std::span<const std::uint32_t> nodes = groups_[link.index];
    const auto weights_of = [&](std::size_t i) {
      return graph_.refs(graph_.nodes[nodes[i]].weights);
    };
    if (kind.in_theta != 0) return weights_of(0)[link.first_edge].index();
    std::vector<Ref>& refs = program_.weight_refs;
    const std::size_t offset = refs.size();
    if (weights_of(0).size() > 0) refs.resize(offset + nodes.size() * link.edge_count);
    for (std::size_t i = 0; i < nodes.size() && refs.size() > offset; ++i) {
      const RefSpan weights = weights_of(i);
      for (std::size_t edge = 0; edge < link.edge_count; ++edge) {
        refs[offset + edge * nodes.size() + i] = weights[link.first_edge + edge];
      }
    }
    return static_cast<std::uint32_t>(offset);
  }

  const Stage& stage_;
  const ScalarGraph& graph_;
  const Groups& groups_;
  const Kinds& kinds_;
  const StageOrder& order_;
  std::vector<std::uint32_t> last_step_;  // By `value_index`, as is the next.
  std::vector<std::uint32_t> slot_of_;
  std::vector<std::uint32_t> free_slots_;
  Program program_;
  StageTape tape_;
};

}  // namespace

StageTape make_stage_tape(const Stage& stage, const Body& body, int group_width, int threads) {
  constexpr std::uint32_t kMostParts = 32;
  constexpr std::uint32_t kTileLanes = kWideTileBytes / sizeof(float);
  const std::uint32_t tiles = (stage.positions + kTileLanes - 1) / kTileLanes;
  const std::uint32_t parts = std::min(kMostParts, std::bit_ceil((threads + tiles - 1) / tiles));
  // A quarter of the cache is left to the edges and the sums that stream through it.
  const auto block_slots = static_cast<std::uint32_t>(l1_cache_bytes() * 3 / 4 / kWideTileBytes);

  const Groups groups = group(body.graph, group_width, body.in_place_parameters > 0);
  const Kinds kinds = find_kinds(body.graph, groups, body.in_place_parameters);
  const StageOrder order = order_stage(stage, body.graph, groups, kinds, block_slots, parts);
  StageTape tape = TapeWriter(stage, body.graph, groups, kinds, order).write();
  if (body.in_place_parameters > 0) body.rebase(tape.program);
  return tape;
}

template <typename T>
CutPath<T>::CutPath(const Path& path, std::size_t vector_lanes)
    : shuffles_(vector_lanes, -1),
      padding_(static_cast<T>(path.padding())),
      offsets_(path.offsets) {
  constexpr std::uint32_t kTaken = ~std::uint32_t{0};  // As padding is from the start.
  HashIndex known;
  for (std::size_t first = 0; first < path.offsets.size() + kFrameAlignment;
       first += vector_lanes) {
    starts_.push_back(static_cast<std::uint32_t>(fragments_.size()));
    std::array<std::uint32_t, kFrameAlignment> offsets{};
    offsets.fill(kTaken);
    for (std::size_t lane = 0; lane < vector_lanes && first + lane < path.offsets.size(); ++lane) {
      offsets[lane] = static_cast<std::uint32_t>(path.offsets[first + lane]);
    }
    for (std::uint32_t lowest = 0; (lowest = std::ranges::min(offsets)) != kTaken;) {
      const auto next = static_cast<std::uint32_t>(shuffles_.size());
      shuffles_.resize(next + vector_lanes);
      std::uint64_t digest = 0;
      for (std::size_t lane = 0; lane < vector_lanes; ++lane) {
        const bool is_near = offsets[lane] - lowest < vector_lanes;
        shuffles_[next + lane] = is_near ? static_cast<std::int32_t>(offsets[lane] - lowest) : -1;
        if (is_near) offsets[lane] = kTaken;
        digest = digest * 17 + shuffles_[next + lane];
      }
      const auto shuffle = [&](std::uint32_t start) {
        return std::span(shuffles_).subspan(start, vector_lanes);
      };
      const std::uint32_t found = known.find_or_add(Hasher().add(digest), next, [&](auto other) {
        return std::ranges::equal(shuffle(other), shuffle(next));
      });
      if (found != next) shuffles_.resize(next);
      fragments_.push_back({lowest, found});
    }
    if (fragments_.size() == starts_.back()) fragments_.push_back({0, 0});
  }
  starts_.push_back(static_cast<std::uint32_t>(fragments_.size()));
}

template class CutPath<float>;
template class CutPath<double>;

}  // namespace dagmill::cpu
