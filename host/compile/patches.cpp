#include "host/compile/patches.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>
#include <tuple>

#include "host/graph/message.hpp"

namespace dagmill {
namespace {

// More would leave a GPU with few, long tasks.
constexpr std::uint32_t kMostUses = 32;

// One use of a patch.
template <bool kDense>
struct Cut {
  std::array<Ref, kPatchSums> parameters{};
  std::array<Ref, kPatchOperands<kDense>> operands{};
};

// The patches of one shape, which come `kTogether` at a time. A use joins the latest ones that have
// the same parameters.
template <bool kDense, std::size_t kTogether = 1>
class PatchSet {
 public:
  void add(const std::array<Cut<kDense>, kTogether>& cuts) {
    Parameters parameters;
    Use use;
    for (std::size_t i = 0; i < kTogether; ++i) {
      std::ranges::copy(cuts[i].parameters, &parameters[i * kPatchSums]);
      use.operands[i] = cuts[i].operands;
    }
    if (parameters == Parameters{}) return;
    Hasher hasher;
    for (const Ref ref : parameters) hasher.add(ref.bits());
    const auto next = static_cast<std::uint32_t>(patches_.size());
    const std::uint32_t first = index_.find_or_add(hasher, next, [&](std::uint32_t other) {
      return patches_[other].parameters == parameters;
    });
    if (first == next || patches_[patches_[first].latest].use_count == kMostUses) {
      patches_.push_back({parameters});
      patches_[first].latest = next;
    }
    use.patch = patches_[first].latest;
    ++patches_[use.patch].use_count;
    uses_.push_back(use);
  }

  void append_to(Patches& result) const {
    constexpr std::size_t kLimit = std::numeric_limits<std::uint32_t>::max();
    const std::size_t operand_count =
        result.operands.size() + uses_.size() * kTogether * kPatchOperands<kDense>;
    const std::size_t sum_count =
        result.parameters.size() + patches_.size() * kTogether * kPatchSums;
    if (std::max(operand_count, sum_count) > kLimit) {
      refuse("the gradient needs more than ", kLimit, " products, which is the limit");
    }
    std::vector<std::uint32_t> next_place;
    for (const Patch& patch : patches_) {
      for (std::size_t i = 0; i < kTogether; ++i) {
        next_place.push_back(result.starts.back());
        result.starts.push_back(result.starts.back() + patch.use_count * kPatchOperands<kDense>);
      }
      result.parameters.insert(result.parameters.end(), patch.parameters.begin(),
                               patch.parameters.end());
    }
    result.operands.resize(operand_count);
    for (const Use& use : uses_) {
      for (std::size_t i = 0; i < kTogether; ++i) {
        std::uint32_t& place = next_place[use.patch * kTogether + i];
        std::ranges::copy(use.operands[i], &result.operands[place]);
        place += kPatchOperands<kDense>;
      }
    }
  }

 private:
  using Parameters = std::array<Ref, kTogether * kPatchSums>;
  struct Patch {
    Parameters parameters;
    std::uint32_t use_count = 0;
    std::uint32_t latest = 0;  // Kept by the first of equal patches.
  };
  struct Use {
    std::uint32_t patch = 0;
    std::array<std::array<Ref, kPatchOperands<kDense>>, kTogether> operands;
  };

  std::vector<Patch> patches_;
  std::vector<Use> uses_;
  HashIndex index_;
};

// A bias is the weight of one more source, which is 1. Padding reads that too, so it is in cache.
class Cutter {
 public:
  Cutter(const ScalarGraph& graph, Ref ones) : graph_(graph), ones_(ones) { clear_sparse(); }

  // For up to a square's side of nodes with the same sources.
  void add(std::span<const WeightedNode> nodes) {
    constexpr std::size_t kSquareSources = std::size_t{kSquareSide} * kStripSources;
    const std::size_t edges = nodes[0].sources.size + 1;
    const std::size_t squared =
        nodes.size() == kSquareSide * kPatchStrips ? edges - edges % kSquareSources : 0;
    for (std::size_t first = 0; first < squared; first += kSquareSources) {
      std::array<Cut<true>, kSquareSide * kSquareSide> cuts;
      for (std::size_t i = 0; i < cuts.size(); ++i) {
        cuts[i] = cut_dense(nodes.subspan(i / kSquareSide * kPatchStrips, kPatchStrips),
                            first + i % kSquareSide * kStripSources);
      }
      squares_.add(cuts);
    }
    while (!nodes.empty()) {
      const std::span some = nodes.first(std::min<std::size_t>(kPatchStrips, nodes.size()));
      nodes = nodes.subspan(some.size());
      if (some.size() == 1) return add_sparse(some[0]);
      for (std::size_t first = squared; first < edges; first += kStripSources) {
        dense_.add({cut_dense(some, first)});
      }
    }
  }

  Patches finish() && {
    flush_sparse();
    Patches result;
    squares_.append_to(result);
    result.square_count =
        static_cast<std::uint32_t>(result.starts.size() - 1) / (kSquareSide * kSquareSide);
    dense_.append_to(result);
    result.dense_count = static_cast<std::uint32_t>(result.starts.size() - 1);
    sparse_.append_to(result);
    return result;
  }

 private:
  [[nodiscard]] Ref source(const WeightedNode& node, std::size_t edge) const {
    return edge < node.sources.size ? graph_.refs(node.sources)[edge] : ones_;
  }
  [[nodiscard]] Ref parameter(const WeightedNode& node, std::size_t edge) const {
    if (edge > node.sources.size) return {};
    const Ref ref = edge < node.sources.size ? graph_.refs(node.weights)[edge] : node.bias;
    return ref.kind() == Ref::Kind::parameter ? ref : Ref();
  }

  [[nodiscard]] Cut<true> cut_dense(std::span<const WeightedNode> nodes,
                                    std::size_t first_edge) const {
    Cut<true> cut;
    cut.operands.fill(ones_);
    for (std::size_t i = 0; i < kStripSources; ++i) {
      cut.operands[kPatchStrips + i] = source(nodes[0], first_edge + i);
    }
    for (std::size_t strip = 0; strip < nodes.size(); ++strip) {
      cut.operands[strip] = nodes[strip].delta;
      for (std::size_t i = 0; i < kStripSources; ++i) {
        cut.parameters[strip * kStripSources + i] = parameter(nodes[strip], first_edge + i);
      }
    }
    return cut;
  }

  void add_sparse(const WeightedNode& node) {
    for (std::size_t edge = 0; edge <= node.sources.size; ++edge) {
      if (!parameter(node, edge)) continue;
      if (filled_ == kPatchSums) flush_sparse();
      filling_.operands[filled_ / kStripSources] = node.delta;
      filling_.operands[kPatchStrips + filled_] = source(node, edge);
      filling_.parameters[filled_++] = parameter(node, edge);
    }
    filled_ = (filled_ + kStripSources - 1) / kStripSources * kStripSources;
  }

  void clear_sparse() {
    filling_ = {};
    filling_.operands.fill(ones_);
    filled_ = 0;
  }
  void flush_sparse() {
    sparse_.add({filling_});
    clear_sparse();
  }

  const ScalarGraph& graph_;
  Ref ones_;
  PatchSet<true, kSquareSide * kSquareSide> squares_;
  PatchSet<true> dense_;
  PatchSet<false> sparse_;
  Cut<false> filling_;
  std::size_t filled_ = 0;
};

// First to last, but with each node beside the first that has the same sources.
std::vector<WeightedNode> by_sources(const std::vector<WeightedNode>& nodes) {
  HashIndex index;
  std::vector<std::pair<std::uint32_t, std::uint32_t>> keys;
  for (auto i = static_cast<std::uint32_t>(nodes.size()); i-- > 0;) {
    keys.emplace_back(index.find_or_add(Hasher().add(nodes[i].sources), i,
                                        [&](std::uint32_t other) {
                                          return nodes[other].sources == nodes[i].sources;
                                        }),
                      i);
  }
  std::ranges::sort(keys, std::greater());
  std::vector<WeightedNode> sorted;
  sorted.reserve(nodes.size());
  for (const auto& key : keys) sorted.push_back(nodes[key.second]);
  return sorted;
}

}  // namespace

Patches make_patches(const ScalarGraph& graph, const Derivative& derivative) {
  const std::vector<WeightedNode> nodes = by_sources(derivative.weighted_nodes);
  Cutter cutter(graph, derivative.ones);
  for (std::size_t first = 0; first < nodes.size();) {
    std::size_t count = 1;
    while (count < kSquareSide * kPatchStrips && first + count < nodes.size() &&
           nodes[first + count].sources == nodes[first].sources) {
      ++count;
    }
    cutter.add(std::span(nodes).subspan(first, count));
    first += count;
  }
  return std::move(cutter).finish();
}

}  // namespace dagmill
