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

using PatchParameters = std::array<Ref, kPatchSums>;

// The patches of one shape. A use joins the latest patch that has the same parameters.
template <bool kDense>
class PatchSet {
 public:
  using Operands = std::array<Ref, kPatchOperands<kDense>>;

  void add(const PatchParameters& parameters, const Operands& operands) {
    if (parameters == PatchParameters{}) return;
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
    uses_.push_back({patches_[first].latest, operands});
    ++patches_[uses_.back().patch].use_count;
  }

  void append_to(Patches& result) const {
    constexpr std::size_t kLimit = std::numeric_limits<std::uint32_t>::max();
    const std::size_t operand_count =
        result.operands.size() + uses_.size() * kPatchOperands<kDense>;
    if (std::max(operand_count, result.parameters.size() + patches_.size() * kPatchSums) > kLimit) {
      refuse("the gradient needs more than ", kLimit, " products, which is the limit");
    }
    std::vector<std::uint32_t> next_place;
    for (const Patch& patch : patches_) {
      next_place.push_back(result.starts.back());
      result.starts.push_back(result.starts.back() + patch.use_count * kPatchOperands<kDense>);
      result.parameters.insert(result.parameters.end(), patch.parameters.begin(),
                               patch.parameters.end());
    }
    result.operands.resize(operand_count);
    for (const Use& use : uses_) {
      std::ranges::copy(use.operands, &result.operands[next_place[use.patch]]);
      next_place[use.patch] += kPatchOperands<kDense>;
    }
  }

 private:
  struct Patch {
    PatchParameters parameters;
    std::uint32_t use_count = 0;
    std::uint32_t latest = 0;  // Kept by the first of equal patches.
  };
  struct Use {
    std::uint32_t patch;
    Operands operands;
  };

  std::vector<Patch> patches_;
  std::vector<Use> uses_;
  HashIndex index_;
};

// A bias is the weight of one more source, which is 1. Padding reads that too, so it is in cache.
class Cutter {
 public:
  Cutter(const ScalarGraph& graph, Ref ones) : graph_(graph), ones_(ones) { clear_sparse(); }

  // For two to four taps with the same sources.
  void add_dense(std::span<const Tap> taps) {
    for (std::size_t first = 0; first <= taps[0].sources.size; first += kStripSources) {
      PatchParameters parameters{};
      PatchSet<true>::Operands operands;
      operands.fill(ones_);
      for (std::size_t i = 0; i < kStripSources; ++i) {
        operands[kPatchStrips + i] = source(taps[0], first + i);
      }
      for (std::size_t strip = 0; strip < taps.size(); ++strip) {
        operands[strip] = taps[strip].delta;
        for (std::size_t i = 0; i < kStripSources; ++i) {
          parameters[strip * kStripSources + i] = parameter(taps[strip], first + i);
        }
      }
      dense_.add(parameters, operands);
    }
  }

  void add_sparse(const Tap& tap) {
    for (std::size_t edge = 0; edge <= tap.sources.size; ++edge) {
      if (!parameter(tap, edge)) continue;
      if (filled_ == kPatchSums) flush_sparse();
      operands_[filled_ / kStripSources] = tap.delta;
      operands_[kPatchStrips + filled_] = source(tap, edge);
      parameters_[filled_++] = parameter(tap, edge);
    }
    filled_ = (filled_ + kStripSources - 1) / kStripSources * kStripSources;
  }

  Patches finish() && {
    flush_sparse();
    Patches result;
    dense_.append_to(result);
    result.dense_count = static_cast<std::uint32_t>(result.starts.size() - 1);
    sparse_.append_to(result);
    return result;
  }

 private:
  [[nodiscard]] Ref source(const Tap& tap, std::size_t edge) const {
    return edge < tap.sources.size ? graph_.refs(tap.sources)[edge] : ones_;
  }
  [[nodiscard]] Ref parameter(const Tap& tap, std::size_t edge) const {
    if (edge > tap.sources.size) return {};
    const Ref ref = edge < tap.sources.size ? graph_.refs(tap.weights)[edge] : tap.bias;
    return ref.kind() == Ref::Kind::parameter ? ref : Ref();
  }

  void clear_sparse() {
    parameters_ = {};
    operands_.fill(ones_);
    filled_ = 0;
  }
  void flush_sparse() {
    sparse_.add(parameters_, operands_);
    clear_sparse();
  }

  const ScalarGraph& graph_;
  Ref ones_;
  PatchSet<true> dense_;
  PatchSet<false> sparse_;
  // The sparse patch that is being filled.
  PatchParameters parameters_;
  PatchSet<false>::Operands operands_;
  std::size_t filled_ = 0;
};

// First to last, but with each tap beside the first that has the same sources.
std::vector<Tap> by_sources(const std::vector<Tap>& taps) {
  HashIndex index;
  std::vector<std::pair<std::uint32_t, std::uint32_t>> keys;
  for (auto i = static_cast<std::uint32_t>(taps.size()); i-- > 0;) {
    keys.emplace_back(index.find_or_add(Hasher().add(taps[i].sources), i,
                                        [&](std::uint32_t other) {
                                          return taps[other].sources == taps[i].sources;
                                        }),
                      i);
  }
  std::ranges::sort(keys, std::greater());
  std::vector<Tap> sorted;
  sorted.reserve(taps.size());
  for (const auto& key : keys) sorted.push_back(taps[key.second]);
  return sorted;
}

}  // namespace

Patches make_patches(const ScalarGraph& graph, const Derivative& derivative) {
  const std::vector<Tap> taps = by_sources(derivative.taps);
  Cutter cutter(graph, derivative.ones);
  for (std::size_t first = 0; first < taps.size();) {
    std::size_t count = 1;
    while (count < kPatchStrips && first + count < taps.size() &&
           taps[first + count].sources == taps[first].sources) {
      ++count;
    }
    if (count == 1) {
      cutter.add_sparse(taps[first]);
    } else {
      cutter.add_dense(std::span(taps).subspan(first, count));
    }
    first += count;
  }
  return std::move(cutter).finish();
}

}  // namespace dagmill
