#include "host/runtime/cpu/stage_order.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <tuple>

namespace dagmill::cpu {
namespace {

using Action = Step::Action;

constexpr std::uint32_t kNone = ~std::uint32_t{0};
// A link loads and stores its sums through L2, which this many edges from L1 repay.
constexpr std::size_t kFewestLinkEdges = 7;
// Sums are a layer if each of their sources has this many readers.
constexpr std::size_t kFewestReaders = 3;
// The sums under way at once, which have to stay in L2.
constexpr std::size_t kSumsAtOnce = 2048;

// Sums that share their sources, and that read none of each other.
struct Layer {
  std::vector<std::uint32_t> groups;
  std::vector<std::uint32_t> sources;  // By `value_index`, in rising order.
  std::size_t group_edges = 0;
};

class Orderer {
 public:
  Orderer(const Stage& stage, const ScalarGraph& graph, const Groups& groups, const Kinds& kinds,
          std::uint32_t block_slots)
      : stage_(stage),
        graph_(graph),
        groups_(groups),
        kinds_(kinds),
        block_slots_(block_slots),
        layer_of_(groups.size(), kNone),
        window_of_(groups.size(), kNone),
        parts_of_(graph.input_count + groups.size()),
        is_done_(graph.input_count + groups.size()),
        batch_level_(groups.size()),
        block_of_(graph.input_count + graph.nodes.size()) {}

  StageOrder order(std::uint32_t parts) && {
    find_layers();
    find_windows();
    const std::vector<std::uint32_t> outputs = sorted_outputs();
    order_.part_count = parts > 1 && divide(outputs, parts) ? parts : 1;
    if (order_.part_count == 1) std::ranges::fill(parts_of_, 1);
    for (std::size_t rank = 0; rank < outputs.size(); ++rank) {
      require(value_index(graph_, graph_.outputs[outputs[rank]]));
      batch_.push_back({{Action::store, part_of(rank, order_.part_count)}, kNone, {outputs[rank]}});
      if (batch_.size() >= block_slots_) flush();
    }
    flush();
    return std::move(order_);
  }

 private:
  // A link that waits to be sorted into steps.
  struct Item {
    Step step;
    std::uint32_t level;
    Link link;
  };

  // Numbers the inputs and then the groups.
  [[nodiscard]] std::uint32_t maker_of(std::uint32_t value) const {
    const std::uint32_t inputs = graph_.input_count;
    return value < inputs ? value : inputs + groups_.group_of[value - inputs];
  }
  [[nodiscard]] RefSpan sources(std::uint32_t group) const {
    return groups_.sources(graph_, group);
  }
  [[nodiscard]] bool repeats_sources(std::uint32_t group) const {
    return group > 0 &&
           graph_.nodes[groups_[group][0]].sources == graph_.nodes[groups_[group - 1][0]].sources;
  }

  // For each group, the first of the sums of its level that it is joined to by shared sources.
  [[nodiscard]] std::vector<std::uint32_t> join_sums() const {
    std::vector<std::uint32_t> first(groups_.size());
    std::iota(first.begin(), first.end(), 0);
    const auto find = [&](std::uint32_t group) {
      while (first[group] != group) group = first[group] = first[first[group]];
      return group;
    };
    const auto is_sum = [&](std::uint32_t group) {
      return kinds_.table[kinds_.kind_of[group]].op == Op::sum;
    };
    std::vector<std::uint32_t> level(graph_.input_count + groups_.size());
    std::vector<std::uint32_t> last_reader(block_of_.size(), kNone);
    for (std::uint32_t group = 0; group < groups_.size(); ++group) {
      std::uint32_t& own = level[graph_.input_count + group];
      if (repeats_sources(group) && is_sum(group) && is_sum(group - 1)) {
        own = level[graph_.input_count + group - 1];
        first[group] = group - 1;
        continue;
      }
      for (const Ref source : sources(group)) {
        own = std::max(own, level[maker_of(value_index(graph_, source))] + 1);
      }
      if (!is_sum(group)) continue;
      for (const Ref source : sources(group)) {
        const std::uint32_t other = std::exchange(last_reader[value_index(graph_, source)], group);
        if (other == kNone || level[graph_.input_count + other] != own) continue;
        const auto [lower, higher] = std::minmax({find(other), find(group)});
        first[higher] = lower;
      }
    }
    for (std::uint32_t group = 0; group < groups_.size(); ++group) {
      first[group] = is_sum(group) ? find(group) : kNone;
    }
    return first;
  }

  void find_layers() {
    const std::vector<std::uint32_t> first = join_sums();
    std::vector<std::uint32_t> sums;
    for (std::uint32_t group = 0; group < groups_.size(); ++group) {
      if (first[group] != kNone) sums.push_back(group);
    }
    std::ranges::stable_sort(sums, {}, [&](std::uint32_t group) { return first[group]; });

    std::vector<std::uint32_t> seen_in(block_of_.size(), kNone);
    Layer layer;
    for (auto next = sums.begin(); next != sums.end(); layer = {}) {
      const std::uint32_t leader = *next;
      std::size_t nodes = 0;
      std::size_t edges = 0;
      for (; next != sums.end() && first[*next] == first[leader] && nodes < kSumsAtOnce; ++next) {
        layer.groups.push_back(*next);
        layer.group_edges += sources(*next).size();
        nodes += groups_[*next].size();
        edges += groups_[*next].size() * sources(*next).size();
        if (*next != leader && next[-1] + 1 == *next && repeats_sources(*next)) continue;
        for (const Ref source : sources(*next)) {
          const std::uint32_t value = value_index(graph_, source);
          if (std::exchange(seen_in[value], leader) != leader) layer.sources.push_back(value);
        }
      }
      const std::size_t width = layer.sources.size();
      if (width <= block_slots_ && (edges < kFewestReaders * width || edges < block_slots_))
        continue;
      std::ranges::sort(layer.sources);
      for (const std::uint32_t group : layer.groups) {
        layer_of_[group] = static_cast<std::uint32_t>(layers_.size());
      }
      layers_.push_back(std::move(layer));
    }
  }

  // Nodes that alone read their inputs have the same window if they have one kind and its paths.
  void find_windows() {
    std::vector<std::uint32_t> readers(graph_.input_count);
    const auto count = [&](Ref ref) {
      if (ref.kind() == Ref::Kind::input) ++readers[ref.index()];
    };
    std::ranges::for_each(graph_.outputs, count);
    for (std::uint32_t group = 0; group < groups_.size(); ++group) {
      if (layer_of_[group] != kNone) continue;
      for (const Ref source : sources(group)) count(source);
    }
    for (const Layer& layer : layers_) {
      for (const std::uint32_t value : layer.sources) {
        if (value < graph_.input_count) ++readers[value];
      }
    }

    std::map<std::vector<std::uint32_t>, std::uint32_t> known;
    for (std::uint32_t group = 0; group < groups_.size(); ++group) {
      const Kind& kind = kinds_.table[kinds_.kind_of[group]];
      if (layer_of_[group] != kNone || kind.width > 1 || kind.in_theta != 0 ||
          (kind.op != Op::sum && kind.op != Op::max)) {
        continue;
      }
      std::vector<std::uint32_t> key = {kinds_.kind_of[group]};
      for (const Ref source : sources(group)) {
        if (source.kind() != Ref::Kind::input || readers[source.index()] > 1) break;
        key.push_back(stage_.inputs[source.index()].path);
      }
      if (key.size() == 1 || key.size() <= sources(group).size()) continue;
      window_of_[group] = known.try_emplace(std::move(key), known.size()).first->second;
    }
  }

  // By the last layer's sum that each depends on, so that neighbours need the same work.
  [[nodiscard]] std::vector<std::uint32_t> sorted_outputs() const {
    std::vector<std::uint32_t> anchor(graph_.input_count + groups_.size());
    for (std::uint32_t group = 0; group < groups_.size(); ++group) {
      std::uint32_t& own = anchor[graph_.input_count + group];
      if (layer_of_[group] != kNone || window_of_[group] != kNone || sources(group).size() == 0) {
        own = group;
        continue;
      }
      for (const Ref source : sources(group)) {
        own = std::max(own, anchor[maker_of(value_index(graph_, source))]);
      }
    }
    std::vector<std::uint32_t> outputs(graph_.outputs.size());
    std::iota(outputs.begin(), outputs.end(), 0);
    std::ranges::stable_sort(outputs, {}, [&](std::uint32_t output) {
      return anchor[maker_of(value_index(graph_, graph_.outputs[output]))];
    });
    return outputs;
  }

  [[nodiscard]] std::uint32_t part_of(std::size_t rank, std::uint32_t parts) const {
    return 1U << (rank / kMaxWidth * kMaxWidth * parts / graph_.outputs.size());
  }

  // Finds the parts that need each input and group. Returns whether dividing pays.
  bool divide(std::span<const std::uint32_t> outputs, std::uint32_t parts) {
    for (std::size_t rank = 0; rank < outputs.size(); ++rank) {
      parts_of_[maker_of(value_index(graph_, graph_.outputs[outputs[rank]]))] |=
          part_of(rank, parts);
    }
    double whole = 0;
    double divided = 0;
    std::uint32_t needing = 0;
    for (std::uint32_t group = groups_.size(); group-- > 0;) {
      const std::uint32_t own = parts_of_[graph_.input_count + group];
      const auto edges = static_cast<double>(groups_[group].size() * (sources(group).size() + 1));
      whole += edges;
      divided += edges * std::popcount(own);
      needing |= own;
      if (repeats_sources(group)) continue;
      for (const Ref source : sources(group)) {
        parts_of_[maker_of(value_index(graph_, source))] |= needing;
      }
      needing = 0;
    }
    return divided < 1.25 * whole;
  }

  // Orders a value's maker, after all that it needs.
  void require(std::uint32_t value) {
    std::vector<std::pair<std::uint32_t, std::uint32_t>> path;  // A group and its next source.
    const auto enter = [&](std::uint32_t needed) {
      const std::uint32_t maker = maker_of(needed);
      if (maker >= graph_.input_count && is_done_[maker] == 0) {
        path.emplace_back(maker - graph_.input_count, 0);
      }
    };
    if (value < graph_.input_count) load(value);
    enter(value);
    while (!path.empty()) {
      const auto [group, next] = path.back();
      const Layer* layer = layer_of_[group] == kNone ? nullptr : &layers_[layer_of_[group]];
      if (next < (layer != nullptr ? layer->sources.size() : sources(group).size())) {
        ++path.back().second;
        enter(layer != nullptr ? layer->sources[next] : value_index(graph_, sources(group)[next]));
        continue;
      }
      path.pop_back();
      if (layer != nullptr) {
        add_layer(*layer);
      } else {
        add_alone(group);
      }
    }
  }

  void load(std::uint32_t input) {
    if (std::exchange(is_done_[input], 1) != 0) return;
    batch_.push_back({{Action::load, parts_of_[input], stage_.inputs[input].path}, 0, {input}});
  }

  void add_link(Link link, std::uint32_t level) {
    const bool is_last = link.first_edge + link.edge_count == sources(link.index).size();
    const std::uint32_t kind = 2 * kinds_.kind_of[link.index] + (is_last ? 1 : 0);
    batch_.push_back({{link.first_edge == 0 ? Action::compute : Action::resume,
                       parts_of_[graph_.input_count + link.index], kind},
                      level,
                      link});
    is_done_[graph_.input_count + link.index] = 1;
  }

  void add_alone(std::uint32_t group) {
    if (batch_.size() >= block_slots_) flush();
    const Link link{group, 0, static_cast<std::uint32_t>(sources(group).size())};
    std::uint32_t level = batch_base_;
    for (const Ref source : sources(group)) {
      if (window_of_[group] != kNone) break;
      if (source.kind() == Ref::Kind::input) {
        load(source.index());
      } else {
        level = std::max(level, batch_level_[groups_.group_of[source.index()]]);
      }
    }
    batch_level_[group] = level + 1;
    highest_level_ = std::max(highest_level_, level + 1);
    add_link(link, level + 1);
    if (window_of_[group] == kNone) return;
    batch_.back().step.action = Action::window;
    batch_.back().step.path = window_of_[group];
  }

  // A sum keeps the order of its edges, so one that lists them otherwise waits for a later block.
  void add_layer(const Layer& layer) {
    flush();
    const std::size_t width = layer.sources.size();
    const std::size_t blocks = std::max<std::size_t>(
        1, std::min((width + block_slots_ - 1) / block_slots_,
                    layer.group_edges / (kFewestLinkEdges * layer.groups.size())));
    for (std::size_t rank = 0; rank < width; ++rank) {
      block_of_[layer.sources[rank]] = static_cast<std::uint32_t>(rank * blocks / width);
    }

    std::vector<std::uint32_t> done(layer.groups.size());
    auto source = layer.sources.begin();
    for (std::uint32_t block = 0; block < blocks; ++block) {
      for (; source != layer.sources.end() && block_of_[*source] == block; ++source) {
        if (*source < graph_.input_count) load(*source);
      }
      for (std::size_t i = 0; i < done.size(); ++i) {
        const std::uint32_t group = layer.groups[i];
        const RefSpan edges = sources(group);
        const bool is_like_last =
            i > 0 && layer.groups[i - 1] + 1 == group && repeats_sources(group);
        std::uint32_t end = is_like_last ? done[i - 1] : done[i];
        while (end < edges.size() && block_of_[value_index(graph_, edges[end])] <= block) ++end;
        if (end > done[i] || (edges.size() == 0 && block == 0)) {
          add_link({group, done[i], end - done[i]}, 1);
        }
        done[i] = end;
      }
      flush();
    }
  }

  // Too few windows of a sort load their inputs like any other node.
  void undo_rare_windows() {
    std::map<std::pair<std::uint32_t, std::uint32_t>, std::size_t> counts;
    for (const Item& item : batch_) {
      if (item.step.action == Action::window) ++counts[{item.step.path, item.step.parts}];
    }
    for (std::size_t i = 0; i < batch_.size(); ++i) {
      Step& step = batch_[i].step;
      if (step.action != Action::window || counts[{step.path, step.parts}] >= kFewestWindows)
        continue;
      const std::uint32_t group = batch_[i].link.index;
      step.action = Action::compute;
      step.path = 2 * kinds_.kind_of[group] + 1;
      for (const Ref source : sources(group)) load(source.index());
    }
  }

  // Neighbours of equal length make the loop over their edges predictable.
  void flush() {
    undo_rare_windows();
    const auto key = [](const Item& item) {
      return std::tuple(item.level, item.step.path, item.step.action, item.step.parts);
    };
    std::ranges::stable_sort(
        batch_, {}, [&](const Item& item) { return std::pair(key(item), ~item.link.edge_count); });
    for (const Item& item : batch_) {
      if (&item == batch_.data() || key(item) != key((&item)[-1])) {
        order_.steps.push_back(item.step);
        order_.steps.back().first = static_cast<std::uint32_t>(order_.links.size());
      }
      ++order_.steps.back().count;
      order_.links.push_back(item.link);
    }
    batch_.clear();
    batch_base_ = highest_level_;
  }

  const Stage& stage_;
  const ScalarGraph& graph_;
  const Groups& groups_;
  const Kinds& kinds_;
  std::size_t block_slots_;

  std::vector<Layer> layers_;
  std::vector<std::uint32_t> layer_of_;  // By group, as is the next.
  std::vector<std::uint32_t> window_of_;
  std::vector<std::uint32_t> parts_of_;  // By `maker_of`, as is the next.
  std::vector<std::uint8_t> is_done_;
  std::vector<std::uint32_t> batch_level_;  // By group. Those of earlier batches are at most...
  std::uint32_t batch_base_ = 0;            // ...this.
  std::uint32_t highest_level_ = 0;
  std::vector<std::uint32_t> block_of_;  // By `value_index`, for the layer at hand.
  std::vector<Item> batch_;
  StageOrder order_;
};

}  // namespace

StageOrder order_stage(const Stage& stage, const ScalarGraph& graph, const Groups& groups,
                       const Kinds& kinds, std::uint32_t block_slots, std::uint32_t parts) {
  return Orderer(stage, graph, groups, kinds, block_slots).order(parts);
}

}  // namespace dagmill::cpu
