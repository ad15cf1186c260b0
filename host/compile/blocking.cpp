#include "host/compile/blocking.hpp"

#include <algorithm>
#include <limits>

#include "dagmill/limits.hpp"

namespace dagmill {
namespace {

// A link loads and stores its sum through L2, which this many edges from L1 repay.
constexpr std::size_t kFewestLinkEdges = 7;
// Bringing a source into L1 is repaid by this many readers.
constexpr std::size_t kFewestReaders = 4;
constexpr std::size_t kFewestBlocks = 3;
// The sums under way at once, which have to stay in L2.
constexpr std::size_t kSumsAtOnce = 1024;

// Some edges of a group.
struct Link {
  const Group* group;
  std::uint32_t first_edge;
  std::uint32_t edge_count;
  bool starts_run = false;

  [[nodiscard]] bool is_first() const { return first_edge == 0; }
  [[nodiscard]] bool is_last() const { return first_edge + edge_count == group->fan_in; }
};

class Blocker {
 public:
  Blocker(const Program& program, std::uint32_t block_slots)
      : old_(program), block_slots_(block_slots), places_(program.slot_count) {}

  // Numbers the blocks of the groups' sources, and returns how many there are, or 0 if blocks would
  // not pay. Sums list their sources in one order, which their mean places in the lists reveal.
  std::size_t find_blocks(std::span<const Group> groups) {
    if (!could_pay(old_, groups, block_slots_)) return 0;
    for (const std::uint32_t slot : read_) places_[slot] = {};
    read_.clear();
    std::size_t edges = 0;
    for (const Group& group : groups) {
      edges += group.fan_in;
      for (std::uint32_t edge = 0; edge < group.fan_in; ++edge) {
        const std::uint32_t slot = old_.sources[group.sources + edge];
        if (places_[slot].readers++ == 0) read_.push_back(slot);
        places_[slot].total += (static_cast<float>(edge) + 0.5F) / static_cast<float>(group.fan_in);
      }
    }
    const std::size_t blocks = (read_.size() + block_slots_ - 1) / block_slots_;
    if (blocks < kFewestBlocks || edges < kFewestLinkEdges * blocks * groups.size() ||
        edges < kFewestReaders * read_.size()) {
      return 0;
    }
    std::ranges::sort(read_, {}, [&](std::uint32_t slot) {
      return places_[slot].total / static_cast<float>(places_[slot].readers);
    });
    for (std::size_t rank = 0; rank < read_.size(); ++rank) {
      places_[read_[rank]].block = rank * blocks / read_.size();
    }
    return blocks;
  }

  // A quick test, on the longest of the sums.
  static bool could_pay(const Program& program, std::span<const Group> groups,
                        std::uint32_t block_slots) {
    const Kind& kind = program.kinds[groups[0].kind];
    return kind.op == Op::sum && kind.width == 1 && kind.in_theta == 0 &&
           groups[0].fan_in >= kFewestLinkEdges * kFewestBlocks &&
           groups.size() * groups[0].fan_in >= kFewestReaders * (kFewestBlocks - 1) * block_slots;
  }

  void add_whole(std::span<const Group> groups) {
    for (const Group& group : groups) {
      links_.push_back({&group, 0, group.fan_in, &group == groups.data()});
    }
  }

  void add_blocked(std::span<const Group> groups, std::size_t blocks) {
    std::vector<std::uint32_t> done(groups.size());
    for (std::size_t block = 0; block < blocks; ++block) {
      const std::size_t first_link = links_.size();
      for (std::size_t index = 0; index < groups.size(); ++index) {
        const Group& group = groups[index];
        std::uint32_t end = done[index];
        while (end < group.fan_in && places_[old_.sources[group.sources + end]].block <= block) {
          ++end;
        }
        if (end > done[index] || (group.fan_in == 0 && block == 0)) {
          links_.push_back({&group, done[index], end - done[index]});
        }
        done[index] = end;
      }
      // Neighbours of equal length make the loop over their edges predictable.
      std::ranges::stable_sort(
          std::span(links_).subspan(first_link), std::greater(), [](const Link& link) {
            return std::pair(link.is_last(), link.edge_count + (link.is_first() ? 0 : 1));
          });
      for (std::size_t i = first_link; i < links_.size(); ++i) {
        links_[i].starts_run = i == first_link || links_[i].is_last() != links_[i - 1].is_last();
      }
    }
  }

  std::optional<Program> build() && {
    // At worst, each link has one more edge and every field of a node.
    const std::size_t most_weights = old_.weight_refs.size() + old_.edge_count + 6 * links_.size();
    if (most_weights >= limits::kValues || old_.kinds.size() + 1 >= std::size_t{1}
                                                                        << Group::kKindBits) {
      return std::nullopt;
    }

    Program program{.kinds = old_.kinds,
                    .waves = {Wave{}},
                    .outputs = old_.outputs,
                    .slot_count = old_.slot_count,
                    .input_count = old_.input_count,
                    .constants = {0, 1, -std::numeric_limits<double>::infinity(),
                                  std::numeric_limits<double>::infinity()}};
    program.kinds.emplace_back();  // For the links that are not the last: a sum, and no epilogue.
    program.sources.reserve(old_.sources.size() + links_.size());
    program.weight_refs.reserve(old_.weight_refs.size() + 2 * links_.size());
    for (std::uint32_t bound = 0; bound < 2 * old_.kinds.size(); ++bound) {
      program.weight_refs.push_back(Ref::parameter(bound));
    }
    program.weight_refs.insert(program.weight_refs.end(),
                               {Ref(Ref::Kind::constant, 2), Ref(Ref::Kind::constant, 3)});
    add_node_fields(program);
    for (const Link& link : links_) add_group(link, program);
    program.node_count = static_cast<std::uint32_t>(program.targets.size());
    program.pad_for_overread();
    return program;
  }

 private:
  struct Place {
    float total = 0;
    std::uint32_t readers = 0;
    std::size_t block = 0;
  };

  void add_node_fields(Program& program) const {
    const bool is_affine = std::ranges::any_of(old_.kinds, &Kind::affine);
    for (std::uint32_t field = 0;
         field <= static_cast<std::uint32_t>(is_affine ? NodeField::gain : NodeField::bias);
         ++field) {
      const Ref first = Ref::parameter(2 * static_cast<std::uint32_t>(old_.kinds.size()) +
                                       field * old_.node_count);
      for (const Link& link : links_) {
        for (std::uint32_t node = 0; node < old_.kinds[link.group->kind].width; ++node) {
          program.weight_refs.push_back(
              field > 0 || link.is_first() ? first + link.group->first_node + node : Ref::zero());
        }
      }
    }
  }

  void add_group(const Link& link, Program& program) const {
    const Group& old = *link.group;
    const Kind& kind = old_.kinds[old.kind];
    const Group group{
        .sources = static_cast<std::uint32_t>(program.sources.size()),
        .weights = static_cast<std::uint32_t>(program.weight_refs.size()),
        .first_node = static_cast<std::uint32_t>(program.targets.size()),
        .fan_in = link.edge_count + (link.is_first() ? 0 : 1),
        .kind = link.is_last() ? old.kind : static_cast<std::uint32_t>(old_.kinds.size())};

    if (link.starts_run) {
      program.runs.push_back({static_cast<std::uint32_t>(program.groups.size()), 0});
    }
    ++program.runs.back().group_count;
    program.groups.push_back(group);

    const auto targets = std::span(old_.targets).subspan(old.first_node, kind.width);
    program.targets.insert(program.targets.end(), targets.begin(), targets.end());
    if (!link.is_first()) {
      program.sources.push_back(targets[0]);
      program.weight_refs.push_back(Ref::one());
    }
    const auto sources =
        std::span(old_.sources).subspan(old.sources + link.first_edge, link.edge_count);
    program.sources.insert(program.sources.end(), sources.begin(), sources.end());
    if (kind.op == Op::dot || kind.op >= Op::divide) return;  // These have no weights.
    for (std::uint32_t i = 0; i < link.edge_count * kind.width; ++i) {
      program.weight_refs.push_back(Ref::parameter(old.weights + link.first_edge + i));
    }
  }

  const Program& old_;
  std::uint32_t block_slots_;
  std::vector<Place> places_;  // By slot.
  std::vector<std::uint32_t> read_;
  std::vector<Link> links_;
};

}  // namespace

std::optional<Program> block_for_cache(const Program& program, std::uint32_t block_slots) {
  const auto groups_of = [&](Run run) {
    return std::span(program.groups).subspan(run.first_group, run.group_count);
  };
  if (std::ranges::none_of(program.runs, [&](Run run) {
        return Blocker::could_pay(program, groups_of(run), block_slots);
      }))
    return std::nullopt;

  Blocker blocker(program, block_slots);
  std::uint64_t blocked_edges = 0;
  for (const Run run : program.runs) {
    for (std::size_t first = 0; first < run.group_count; first += kSumsAtOnce) {
      const auto groups =
          groups_of(run).subspan(first, std::min(kSumsAtOnce, run.group_count - first));
      const std::size_t blocks = blocker.find_blocks(groups);
      if (blocks == 0) {
        blocker.add_whole(groups);
        continue;
      }
      blocker.add_blocked(groups, blocks);
      for (const Group& group : groups) blocked_edges += group.fan_in;
    }
  }
  // The copy shares no weights between groups, so a good part of it has to gain.
  if (4 * blocked_edges < program.edge_count) return std::nullopt;
  return std::move(blocker).build();
}

}  // namespace dagmill
