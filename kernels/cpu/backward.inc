// What gradients add to the kernels: activations backwards, and the reduction over rows.

template <typename T>
using FullVector = hn::Vec<hn::ScalableTag<T>>;

template <Activation kActivation, typename T>
HWY_NOINLINE FullVector<T> pull_back_vector(FullVector<T> gradient, FullVector<T> x,
                                            FullVector<T> y) {
  return pull_back<kActivation>(gradient, x, y);
}

template <typename TileType>
HWY_NOINLINE void run_slopes(const RunContext<TileType>& run, Activation activation,
                             std::span<const Group> groups) {
  using T = typename TileType::T;
  constexpr hn::ScalableTag<T> kTag;
#define DAGMILL_ENTRY(name) &pull_back_vector<Activation::name, T>,
  static constexpr std::array kFunctions = {DAGMILL_ACTIVATIONS(DAGMILL_ENTRY)};
#undef DAGMILL_ENTRY
  const auto function = kFunctions[static_cast<int>(activation)];
  for (const Group group : groups) {
    T* const target = run.tile.slot(run.targets[group.first_node]);
    for (std::size_t row = 0; row < TileType::kRows; row += kFullLanes<T>) {
      const auto load = [&](std::uint32_t source) HWY_ATTR {
        const T* values = run.tile.slot(run.sources[group.sources + source]) + row;
        return TileType::kRows == 1 ? hn::Set(kTag, *values) : hn::Load(kTag, values);
      };
      const auto result = function(load(0), load(1), load(2));
      if constexpr (TileType::kRows == 1) {
        *target = hn::GetLane(result);
      } else {
        hn::Store(result, kTag, target + row);
      }
    }
  }
}

// Leaves the total of vector i's lanes in lane i of the first kCount / lanes vectors, taken as one
// array. Each round halves the vectors, so a total costs one addition and two shuffles.
template <typename T, std::size_t kCount>
HWY_INLINE void add_lanes([[maybe_unused]] FullVector<T> (&vectors)[kCount]) {
#if HWY_TARGET != HWY_SCALAR
  constexpr hn::ScalableTag<T> kTag;
  HWY_UNROLL(4)
  for (std::size_t left = kCount; left > kCount / kFullLanes<T>; left /= 2) {
    HWY_UNROLL(8)
    for (std::size_t i = 0; i < left / 2; ++i) {
      vectors[i] = hn::ConcatEven(kTag, vectors[2 * i + 1], vectors[2 * i]) +
                   hn::ConcatOdd(kTag, vectors[2 * i + 1], vectors[2 * i]);
    }
  }
#endif
}

template <typename T>
struct FinishedTile {
  const T* values;
  std::size_t tile_rows;
  std::size_t rows;
};

// Adds as many strips of a patch as the registers hold, from `first_strip` on.
//
// With kGuarded, rows past the end are left out and a zero delta silences any value. Without, it
// needs whole vectors of rows, and adds nothing and returns false where it met a NaN.
template <bool kDense, bool kGuarded, typename T>
HWY_INLINE bool add_strips(FinishedTile<T> tile, std::span<const std::uint32_t> uses,
                           std::size_t first_strip, T* sums) {
  constexpr hn::ScalableTag<T> kTag;
  constexpr std::size_t kLanes = kFullLanes<T>;
  constexpr std::size_t kStrips = kAccumulators / kStripSources;
  constexpr std::size_t kTogether = kDense ? kStrips : 1;  // Strips that share their loads.

  FullVector<T> totals[kAccumulators];
  HWY_UNROLL(16)
  for (std::size_t i = 0; i < kAccumulators; ++i) totals[i] = hn::Zero(kTag);
  for (std::size_t use = 0; use < uses.size(); use += kPatchOperands<kDense>) {
    HWY_UNROLL(4)
    for (std::size_t first = 0; first < kStrips; first += kTogether) {
      const std::uint32_t* deltas = &uses[use + first_strip + first];
      const std::uint32_t* sources =
          &uses[use + kPatchStrips + (kDense ? 0 : (first_strip + first) * kStripSources)];
      std::size_t row = 0;
      do {
        const auto load = [&](std::uint32_t slot) DAGMILL_INLINE_LAMBDA {
          return hn::LoadU(kTag, tile.values + slot * tile.tile_rows + row);
        };
        FullVector<T> values[kStripSources];
        HWY_UNROLL(4)
        for (std::size_t i = 0; i < kStripSources; ++i) values[i] = load(sources[i]);
        HWY_UNROLL(4)
        for (std::size_t strip = 0; strip < kTogether; ++strip) {
          auto delta = load(deltas[strip]);
          if constexpr (kGuarded) {
            delta = hn::IfThenElseZero(hn::FirstN(kTag, tile.rows - row), delta);
          }
          HWY_UNROLL(4)
          for (std::size_t i = 0; i < kStripSources; ++i) {
            auto& total = totals[(first + strip) * kStripSources + i];
            total = kGuarded ? chain(delta, values[i], total) : mul_add(delta, values[i], total);
          }
        }
        row += kLanes;
      } while (row < tile.rows);
    }
  }

  add_lanes<T>(totals);
  if constexpr (!kGuarded) {
    auto all = totals[0];
    HWY_UNROLL(16)
    for (std::size_t i = 1; i < kAccumulators / kLanes; ++i) all = all + totals[i];
    if (HWY_UNLIKELY(!hn::AllFalse(kTag, is_nan(all)))) return false;
  }
  HWY_UNROLL(16)
  for (std::size_t i = 0; i < kAccumulators / kLanes; ++i) {
    T* const target = sums + first_strip * kStripSources + i * kLanes;
    hn::StoreU(hn::LoadU(kTag, target) + totals[i], kTag, target);
  }
  return true;
}

template <bool kDense, typename T>
HWY_NOINLINE void add_strips_guarded(FinishedTile<T> tile, std::span<const std::uint32_t> uses,
                                     std::size_t first_strip, T* sums) {
  add_strips<kDense, true>(tile, uses, first_strip, sums);
}

template <bool kDense, typename T>
HWY_NOINLINE void add_patch_range(PatchView patches, std::size_t first, std::size_t end,
                                  FinishedTile<T> tile, T* sums) {
  const bool has_whole_vectors = tile.rows % kFullLanes<T> == 0;
  for (std::size_t patch = first; patch < end; ++patch) {
    const std::span uses(patches.operands + patches.starts[patch],
                         patches.operands + patches.starts[patch + 1]);
    T* const target = sums + patch * kPatchSums;
    for (std::size_t strip = 0; strip < kPatchStrips; strip += kAccumulators / kStripSources) {
      if (!has_whole_vectors || !add_strips<kDense, false>(tile, uses, strip, target)) {
        add_strips_guarded<kDense>(tile, uses, strip, target);
      }
    }
  }
}

template <typename T>
void add_patches(const PatchView& patches, const T* values, std::size_t tile_rows, std::size_t rows,
                 T* sums) {
  const FinishedTile<T> tile{values, tile_rows, rows};
  add_patch_range<true>(patches, 0, patches.dense_count, tile, sums);
  add_patch_range<false>(patches, patches.dense_count, patches.count, tile, sums);
}
