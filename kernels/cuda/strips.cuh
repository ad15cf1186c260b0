#pragma once

// Computes one strip of panels on the tensor cores.
//
// A warp multiplies [nodes x sources] by [sources x 32 rows], as four products of 8 rows each.
// Product j takes row j of each of the band's 8 packs, so that one load of a pack serves all four,
// and their results join into whole packs again. In the terms of `mma.sync`, lane 4 g + t
//
//   loads   pack g of the sources 2t, 2t + 1, 2t + 8 and 2t + 9 of each step;
//   stores  packs 2t and 2t + 1 of the nodes g and g + 8 of each panel.

#include "kernels/cuda/groups.cuh"

namespace dagmill::cuda {

template <Math kMath, int kWords>
struct Fragment {
  Array<unsigned, kWords> terms[term_count(kMath)];  ///< The leading one first.
};

/// For bf16x3, the second term is what rounding the first has left.
template <Math kMath>
DAGMILL_OP void round_into(Fragment<kMath, 2>& fragment, int word, float first, float second) {
  const unsigned pair = fragment.terms[0].at[word] = round_pair<kMath>(first, second);
  if constexpr (kMath == Math::bf16x3) {
    fragment.terms[1].at[word] = round_pair<kMath>(first - __uint_as_float(pair << 16),
                                                   second - __uint_as_float(pair & 0xFFFF0000));
  }
}

template <int kPanels>
using StripSums = float[kPanels][kPackRows<float>][4];  // [panel][product][fragment]

/// Each step's values and weights are loaded during the step before.
template <Math kMath, int kPanels, typename Lane>
DAGMILL_OP void multiply_strip(const PanelView& panels, const Strip& strip, Lane lane,
                               StripSums<kPanels>& sums) {
  using Slots = Array<std::uint32_t, 4>;
  using Weights = Array<unsigned, 4>;
  constexpr int kTerms = term_count(kMath);
  constexpr int kProducts = kPackRows<float>;

  const unsigned in_warp = threadIdx.x % kWarp;
  const Slots* next_slots =
      reinterpret_cast<const Slots*>(panels.sources) + std::size_t{strip.sources} * 4 + in_warp % 4;
  const Weights* next_weights = reinterpret_cast<const Weights*>(panels.weights) +
                                std::size_t{strip.weights} * kWarp + in_warp;
  Slots slots = load_constant<Slots>(next_slots);
  Pack<float> values[4];
  Array<Fragment<kMath, 4>, kPanels> coming;
  const auto load_step = [&] {
#pragma unroll
    for (auto& panel : coming.at) {
#pragma unroll
      for (Weights& term : panel.terms) {
        term = load_constant<Weights>(next_weights);
        next_weights += kWarp;
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) values[i] = lane[slots.at[i]];
    slots = load_constant<Slots>(next_slots += 4);
  };

  load_step();
#pragma unroll 1
  for (int left = strip.step_count; left > 0; --left) {
    Fragment<kMath, 2> rounded[kProducts];
#pragma unroll
    for (int j = 0; j < kProducts; ++j) {
      round_into(rounded[j], 0, values[0].at[j], values[1].at[j]);
      round_into(rounded[j], 1, values[2].at[j], values[3].at[j]);
    }
    const auto weights = coming;
    if (left > 1) load_step();
#pragma unroll
    for (int panel = 0; panel < kPanels; ++panel) {
      // The small terms go first, and the product of the two smallest is left out.
#pragma unroll
      for (int pair = 2 * kTerms - 2; pair >= 0; --pair) {
#pragma unroll
        for (int j = 0; j < kProducts; ++j) {
          multiply_fragments<kMath>(weights.at[panel].terms[pair / 2].at,
                                    rounded[j].terms[pair % 2].at, sums[panel][j]);
        }
      }
    }
  }
}

/// Stores a strip's sums. Returns a bit for each of this lane's 8 rows that is not finite.
///
/// A source that is not finite, or that rounds to infinity, meets a weight or a padding zero in
/// every node, and so spoils them all: the first node tells.
template <Math kMath, int kPanels, typename TileType>
DAGMILL_OP unsigned sum_strip(const Batch<float>& batch, const Strip& strip, TileType tile,
                              unsigned first_pack) {
  const unsigned g = threadIdx.x % kWarp / 4;
  const unsigned t = threadIdx.x % 4;
  const Job<float>& job = batch.shared;

  StripSums<kPanels> sums;
#pragma unroll
  for (int half = 0; half < 2 * kPanels; ++half) {
    const float bias = __ldg(job.field(NodeField::bias) + strip.first_node + 8 * half + g);
#pragma unroll
    for (auto& product : sums[half / 2]) product[half % 2 * 2] = product[half % 2 * 2 + 1] = bias;
  }
  const Group group = group_of(job, strip.first_node);
  multiply_strip<kMath>(batch.panels, strip, tile.lane(first_pack + g), sums);

  Task task(job, group, tile.lane(first_pack));
  unsigned spoilt = 0;
#pragma unroll
  for (int half = 0; half < 2 * kPanels; ++half) {
    if (8 * half + g >= strip.node_count) break;
    const std::uint32_t target = task.target(strip.first_node + 8 * half + g);
#pragma unroll
    for (int pack = 0; pack < 2; ++pack) {
      Pack<float> rows;
#pragma unroll
      for (int j = 0; j < kPackRows<float>; ++j) {
        rows.at[j] = sums[half / 2][j][half % 2 * 2 + pack];
        if (half == 0 && !std::isfinite(rows.at[j])) spoilt |= 1U << (4 * pack + j);
      }
      task.lane = tile.lane(first_pack + 2 * t + pack);
      task.store(target, rows);
    }
  }
  return spoilt;
}

/// Takes a strip through one band of a tile. Spoilt rows are summed again along the edges that
/// exist, so an infinity passes nowhere else, and no row depends on its neighbours.
template <typename TileType>
DAGMILL_OP void run_strip(const Batch<float>& batch, const Strip strip, TileType tile,
                          unsigned band) {
  constexpr Math kMath = TileType::kForm == Form::fp16 ? Math::fp16 : Math::bf16x3;
  const Job<float>& job = batch.shared;
  const unsigned first_pack = band * (kBandBytes / kPackBytes);
  const unsigned spoilt = strip.panel_count() == 2
                              ? sum_strip<kMath, 2>(batch, strip, tile, first_pack)
                              : sum_strip<kMath, 1>(batch, strip, tile, first_pack);
  const Kind kind = load_constant<Kind>(job.program.kinds + group_of(job, strip.first_node).kind);
  if (spoilt == 0 && !needs_finishing(kind)) return;

  // Over the packs that this lane has stored.
#pragma unroll 1
  for (unsigned i = 0; i / 2 * 8 + threadIdx.x % kWarp / 4 < strip.node_count; ++i) {
    const std::uint32_t node = strip.first_node + i / 2 * 8 + threadIdx.x % kWarp / 4;
    const Task task(job, group_of(job, node), tile.lane(first_pack + threadIdx.x % 4 * 2 + i % 2));
    if (const unsigned rows = spoilt >> (i % 2 * 4) & 0xF; rows != 0) {
      Pack<float>& home = task.lane[task.target(node)];
      const Pack<float> rounded = home;
      sum_strided<1>(task, node);
#pragma unroll
      for (int j = 0; j < kPackRows<float>; ++j) {
        if ((rows >> j & 1) == 0) home.at[j] = rounded.at[j];
      }
    }
    if (needs_finishing(kind)) finish_node(task, node);
  }
}

}  // namespace dagmill::cuda
