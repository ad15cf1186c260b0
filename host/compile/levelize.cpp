#include "host/compile/levelize.hpp"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

namespace dagmill {
namespace {

// Up to here a tile's values fit in a CPU's L2 cache and in a GPU's shared memory, and there is
// nothing to gain by more and narrower waves.
constexpr std::int64_t kComfortableLiveValues = 1024;
// Enough nodes to keep a CUDA block busy between barriers.
constexpr std::size_t kSmallestWindow = 512;

class Levelizer {
 public:
  Levelizer(const ScalarGraph& graph, const Groups& groups) : graph_(graph), groups_(groups) {}

  // Takes the groups in a topological `order`, `window` nodes at a time, and runs each as soon as
  // its sources and the windows before its own are done.
  [[nodiscard]] Waves schedule(std::span<const std::uint32_t> order, std::size_t window) const {
    Waves waves;
    waves.wave_of.resize(groups_.size());
    std::uint32_t window_start = 1;
    std::size_t in_window = 0;
    for (const std::uint32_t group : order) {
      if (in_window >= window) {
        window_start = waves.end;
        in_window = 0;
      }
      in_window += groups_[group].size();
      std::uint32_t wave = window_start;
      for (const Ref source : groups_.sources(graph_, group)) {
        if (source.kind() == Ref::Kind::value) {
          wave = std::max(wave, waves.wave_of[producer(source)] + 1);
        }
      }
      waves.wave_of[group] = wave;
      waves.end = std::max(waves.end, wave + 1);
    }
    find_last_uses(waves);
    delay(waves);
    return waves;
  }

  // Each group comes right after the sources that it is the first to need. In a convolution that
  // pools a patch, and forgets it, before the next is computed.
  [[nodiscard]] std::vector<std::uint32_t> depth_first_order() const {
    std::vector<std::uint32_t> order;
    std::vector<std::uint8_t> seen(groups_.size());
    std::vector<std::pair<std::uint32_t, std::uint32_t>> path;  // A group and its next source.
    const auto enter = [&](Ref ref) {
      if (ref.kind() == Ref::Kind::value && std::exchange(seen[producer(ref)], 1) == 0) {
        path.emplace_back(producer(ref), 0);
      }
    };
    for (const Ref output : graph_.outputs) {
      enter(output);
      while (!path.empty()) {
        const auto [group, next] = path.back();
        const RefSpan sources = groups_.sources(graph_, group);
        if (next < sources.size()) {
          ++path.back().second;
          enter(sources[next]);
        } else {
          order.push_back(group);
          path.pop_back();
        }
      }
    }
    return order;
  }

  // Level by level, and within a level from a group on to the others that read its sources. In
  // layers of blocks, half a level is then the last to read nearly half of the level before.
  [[nodiscard]] std::vector<std::uint32_t> neighbour_order(const Waves& levels) const {
    std::vector<std::vector<std::uint32_t>> readers(levels.last_use.size());
    std::vector<std::uint32_t> by_level(groups_.size());
    for (std::uint32_t group = 0; group < groups_.size(); ++group) {
      by_level[group] = group;
      for (const Ref source : groups_.sources(graph_, group)) {
        const std::uint32_t value = value_index(graph_, source);
        if (levels.last_use[value] == levels.wave_of[group]) readers[value].push_back(group);
      }
    }
    std::ranges::stable_sort(by_level, {},
                             [&](std::uint32_t group) { return levels.wave_of[group]; });

    std::vector<std::uint32_t> order;
    std::vector<std::uint8_t> seen(groups_.size());
    const auto enter = [&](std::uint32_t group) {
      if (std::exchange(seen[group], 1) == 0) order.push_back(group);
    };
    std::size_t next = 0;
    for (const std::uint32_t start : by_level) {
      for (enter(start); next < order.size(); ++next) {
        for (const Ref source : groups_.sources(graph_, order[next])) {
          const std::uint32_t value = value_index(graph_, source);
          if (levels.last_use[value] != levels.wave_of[start]) continue;
          std::ranges::for_each(std::exchange(readers[value], {}), enter);
        }
      }
    }
    return order;
  }

  [[nodiscard]] std::size_t widest_wave(const Waves& waves) const {
    std::vector<std::size_t> nodes(waves.end);
    for (std::uint32_t group = 0; group < groups_.size(); ++group) {
      nodes[waves.wave_of[group]] += groups_[group].size();
    }
    return std::ranges::max(nodes);
  }

  [[nodiscard]] std::int64_t peak_live_values(const Waves& waves) const {
    std::vector<std::int64_t> change(waves.end + 2);
    change[0] = graph_.input_count;
    for (std::uint32_t input = 0; input < graph_.input_count; ++input) {
      --change[waves.last_use[input] + 1];
    }
    for (const std::uint32_t node : groups_.nodes) {
      ++change[waves.wave_of[groups_.group_of[node]]];
      --change[waves.last_use[graph_.input_count + node] + 1];
    }
    std::partial_sum(change.begin(), change.end(), change.begin());
    return std::ranges::max(change);
  }

 private:
  [[nodiscard]] std::uint32_t producer(Ref value) const { return groups_.group_of[value.index()]; }

  void find_last_uses(Waves& waves) const {
    waves.last_use.assign(graph_.input_count + graph_.nodes.size(), 0);
    for (std::uint32_t group = 0; group < groups_.size(); ++group) {
      for (const Ref source : groups_.sources(graph_, group)) {
        std::uint32_t& last = waves.last_use[value_index(graph_, source)];
        last = std::max(last, waves.wave_of[group]);
      }
    }
    for (const Ref output : graph_.outputs) waves.last_use[value_index(graph_, output)] = waves.end;
  }

  // Moves each group towards its readers as far as its sources stay alive anyway. That shortens
  // its own values' lives and changes no last use.
  void delay(Waves& waves) const {
    std::vector<std::uint32_t> first_reader(groups_.size(), waves.end);
    for (std::uint32_t group = groups_.size(); group-- > 0;) {
      const RefSpan sources = groups_.sources(graph_, group);
      std::uint32_t wave = first_reader[group] - 1;
      for (const Ref source : sources) {
        wave = std::min(wave, waves.last_use[value_index(graph_, source)]);
      }
      waves.wave_of[group] = wave;
      for (const Ref source : sources) {
        if (source.kind() != Ref::Kind::value) continue;
        first_reader[producer(source)] = std::min(first_reader[producer(source)], wave);
      }
    }
  }

  const ScalarGraph& graph_;
  const Groups& groups_;
};

std::optional<Waves> cut_levels(const Levelizer& levelizer, const Waves& levels,
                                std::int64_t most_slots) {
  const std::vector<std::uint32_t> order = levelizer.neighbour_order(levels);
  for (const std::size_t parts : {2, 4}) {
    Waves waves = levelizer.schedule(order, (levelizer.widest_wave(levels) + parts - 1) / parts);
    if (levelizer.peak_live_values(waves) <= most_slots) return waves;
  }
  return std::nullopt;
}

std::optional<Waves> go_depth_first(const Levelizer& levelizer, std::int64_t peak_by_level) {
  if (peak_by_level <= kComfortableLiveValues) return std::nullopt;
  const auto window = std::max(kSmallestWindow, static_cast<std::size_t>(peak_by_level) / 32);
  Waves waves = levelizer.schedule(levelizer.depth_first_order(), window);
  if (4 * levelizer.peak_live_values(waves) > 3 * peak_by_level) return std::nullopt;
  return waves;
}

}  // namespace

Waves levelize(const ScalarGraph& graph, const Groups& groups, ScheduleGoal goal) {
  const Levelizer levelizer(graph, groups);
  std::vector<std::uint32_t> order(groups.size());
  std::iota(order.begin(), order.end(), 0);
  Waves levels = levelizer.schedule(order, groups.nodes.size());
  const std::uint32_t depth = levels.end - 1;
  const std::int64_t peak = levelizer.peak_live_values(levels);

  std::optional<Waves> narrower;
  if (goal.most_slots > 0) {
    if (peak > goal.most_slots) narrower = cut_levels(levelizer, levels, goal.most_slots);
  } else if (!goal.fewest_waves) {
    narrower = go_depth_first(levelizer, peak);
  }
  Waves waves = narrower ? std::move(*narrower) : std::move(levels);
  waves.depth = depth;
  return waves;
}

}  // namespace dagmill
