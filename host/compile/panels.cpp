#include "host/compile/panels.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "host/compile/hash_index.hpp"
#include "host/compile/specialize.hpp"

namespace dagmill {
namespace {

constexpr std::uint32_t kMatrix = kPanelSide * kPanelSide;
constexpr std::uint32_t kAbsent = ~std::uint32_t{0};

// Rough costs, in edges that are gathered alone.
constexpr double kNodeCost = 1;
// The share of the exact cost that the whole program has to come below.
constexpr double kWorthwhileShare = 0.6;

std::uint32_t step_count(std::size_t sources) { return (sources + kPanelSide - 1) / kPanelSide; }

double strip_cost(const Strip& strip, Math math) {
  const double step = (strip.panel_count() == 1 ? 13.5 : 19) * term_count(math);
  return (strip.step_count + 0.5) * step;
}

class PanelFinder {
 public:
  PanelFinder(const Program& program, Math math)
      : program_(program),
        panels_{.math = math},
        column_of_(program.slot_count, kAbsent),
        shares_weights_(2 * program.weight_refs.size() < program.edge_count) {}

  std::optional<Panels> find() && {
    std::vector<Wave> waves = program_.waves;
    for (std::uint32_t wave = 0; wave < program_.wave_count(); ++wave) {
      panels_.wave_starts.push_back(static_cast<std::uint32_t>(panels_.strips.size()));
      for (std::span rest = program_.groups_of(wave); !rest.empty();) {
        rest = rest.subspan(take_some(rest));
      }
      waves[wave + 1].first_group = static_cast<std::uint32_t>(plain_.size());
    }
    double exact = kNodeCost * program_.node_count;
    for (const Group& group : program_.groups) exact += exact_cost(group);
    if (exact - saved_ >= kWorthwhileShare * exact) return std::nullopt;

    panels_.wave_starts.push_back(static_cast<std::uint32_t>(panels_.strips.size()));
    panels_.sources.resize(panels_.sources.size() + kOverread);
    panels_.program = program_;
    panels_.program.waves = std::move(waves);
    std::ranges::copy(covered_, std::ranges::copy(plain_, panels_.program.groups.begin()).out);
    return std::move(panels_);
  }

 private:
  [[nodiscard]] std::uint32_t width(const Group& group) const {
    return program_.kinds[group.kind].width;
  }
  [[nodiscard]] double exact_cost(const Group& group) const {
    return group.fan_in * std::max(1.0, width(group) * kGroupedEdgeCost);
  }
  [[nodiscard]] bool can_share_strip(const Group& first, const Group& group) const {
    const Kind& left = program_.kinds[first.kind];
    const Kind& right = program_.kinds[group.kind];
    return right.op == Op::sum && group.fan_in > 0 && left.activation == right.activation &&
           left.affine == right.affine &&
           program_.bounds(first.kind) == program_.bounds(group.kind);
  }

  void add_columns(const Group& group) {
    for (const std::uint32_t slot : program_.sources_of(group)) {
      if (std::exchange(column_of_[slot], 0) == kAbsent) columns_.push_back(slot);
    }
  }
  void clear_columns() {
    for (const std::uint32_t slot : columns_) column_of_[slot] = kAbsent;
    columns_.clear();
  }

  // Makes a strip of the first groups, as many as cost least for their edges, or leaves a panel's
  // worth of them as they are. Returns how many it has dealt with.
  std::size_t take_some(std::span<const Group> groups) {
    Strip strip{.first_node = groups[0].first_node};
    double exact = 0;
    Strip best_strip{};
    double best_exact = 0;
    std::size_t best_count = 0;
    std::size_t in_one_panel = 1;
    for (std::size_t count = 1; count <= groups.size(); ++count) {
      const Group& group = groups[count - 1];
      strip.node_count += width(group);
      if (!can_share_strip(groups[0], group) || strip.node_count > 2 * kPanelSide) break;
      if (strip.node_count <= kPanelSide) in_one_panel = count;
      add_columns(group);
      strip.step_count = step_count(columns_.size());
      exact += exact_cost(group);
      const double best_share =
          best_count > 0 ? strip_cost(best_strip, panels_.math) / best_exact : 1;
      if (strip_cost(strip, panels_.math) / exact >= best_share) continue;
      best_strip = strip;
      best_exact = exact;
      best_count = count;
    }
    clear_columns();

    const std::size_t room = std::numeric_limits<std::uint32_t>::max() - panels_.place_count;
    if (best_count == 0 || std::size_t{best_strip.step_count} * 2 * kMatrix > room) {
      plain_.insert(plain_.end(), groups.begin(), groups.begin() + in_one_panel);
      return in_one_panel;
    }
    saved_ += best_exact - strip_cost(best_strip, panels_.math);
    add_strip(best_strip, groups.first(best_count));
    return best_count;
  }

  // The four lanes that load together take the sources 2t and 2t + 1 of each eight, and meet in no
  // bank if their slots have different swizzles. Where that cannot be had, any source fills in.
  void spread_over_banks() {
    std::array<std::vector<std::uint32_t>, 4> by_banks;
    for (const std::uint32_t slot : columns_) by_banks[swizzle_of(slot) / 2].push_back(slot);
    for (std::size_t k = 0; k < columns_.size(); ++k) {
      std::vector<std::uint32_t>* from = &by_banks[k % 8 / 2];
      if (from->empty()) from = std::ranges::max_element(by_banks, {}, std::ranges::size);
      columns_[k] = from->back();
      from->pop_back();
    }
  }

  void add_strip(Strip strip, std::span<const Group> groups) {
    covered_.insert(covered_.end(), groups.begin(), groups.end());
    for (const Group& group : groups) add_columns(group);
    // In their own order, the positions of a convolution have the same matrices.
    if (!shares_weights_) spread_over_banks();

    const std::size_t first_source = panels_.sources.size();
    strip.sources = static_cast<std::uint32_t>(first_source / kPanelSide);
    panels_.sources.resize(first_source + std::size_t{strip.step_count} * kPanelSide, columns_[0]);
    for (std::uint32_t k = 0; k < columns_.size(); ++k) {
      column_of_[columns_[k]] = k;
      panels_.sources[first_source + k - k % kPanelSide + place_of_source(k % kPanelSide)] =
          columns_[k];
    }
    strip.weights = add_matrices(strip, groups) / kMatrix * term_count(panels_.math);
    panels_.strips.push_back(strip);
    clear_columns();
  }

  // Returns the first place of the strip's matrices, which may be those of an earlier one.
  std::uint32_t add_matrices(const Strip& strip, std::span<const Group> groups) {
    std::vector<Panels::Placement> placements;
    Hasher hasher;
    for (const Group& group : groups) {
      for (std::uint32_t i = 0; i < group.fan_in * width(group); ++i) {
        const std::uint32_t edge = i / width(group);
        const std::uint32_t node = group.first_node + i % width(group) - strip.first_node;
        const std::uint32_t k = column_of_[program_.sources_of(group)[edge]];
        const std::uint32_t matrix = k / kPanelSide * strip.panel_count() + node / kPanelSide;
        placements.push_back(
            {program_.weight_index(group, i % width(group), edge),
             matrix * kMatrix + place_of_weight(node % kPanelSide, k % kPanelSide)});
        hasher.add(std::uint64_t{placements.back().weight} << 32 | placements.back().place);
      }
    }
    const auto next = static_cast<std::uint32_t>(stored_.size());
    const std::uint32_t found = index_.find_or_add(hasher, next, [&](std::uint32_t other) {
      const Stored& stored = stored_[other];
      return stored.panel_count == strip.panel_count() &&
             std::ranges::equal(placements,
                                std::span(panels_.placements).subspan(stored.first, stored.count),
                                {}, {}, [&](Panels::Placement placement) {
                                  placement.place -= stored.first_place;
                                  return placement;
                                });
    });
    if (found != next) return stored_[found].first_place;

    const auto first_place = static_cast<std::uint32_t>(panels_.place_count);
    stored_.push_back(
        {panels_.placements.size(), placements.size(), first_place, strip.panel_count()});
    for (const auto& [weight, place] : placements) {
      panels_.placements.push_back({weight, first_place + place});
    }
    panels_.place_count += std::size_t{strip.step_count} * strip.panel_count() * kMatrix;
    return first_place;
  }

  struct Stored {
    std::size_t first;  // Of its placements.
    std::size_t count;
    std::uint32_t first_place;
    std::uint32_t panel_count;
  };

  const Program& program_;
  Panels panels_;
  std::vector<Group> plain_;
  std::vector<Group> covered_;
  double saved_ = 0;

  std::vector<std::uint32_t> columns_;    // The sources of the strip at hand.
  std::vector<std::uint32_t> column_of_;  // By slot.
  bool shares_weights_;
  std::vector<Stored> stored_;
  HashIndex index_;
};

}  // namespace

std::optional<Panels> find_panels(const Program& program, Math math) {
  if (math == Math::exact) return std::nullopt;
  return PanelFinder(program, math).find();
}

}  // namespace dagmill
