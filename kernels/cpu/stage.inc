// Takes a tile of a stage's lanes from the frame, through its body, and back.

// So many fragments of each vector of a tile, for many inputs. The first round fills all lanes.
template <bool kIsFirst, std::size_t kFragments, typename TileType, typename T>
HWY_INLINE void load_round(TileType tile, const PathView<T>& path, const std::uint32_t* starts,
                           std::uint32_t done, std::span<const Transfer> inputs, const T* frame) {
  constexpr auto kTag = TileType::kTag;
  constexpr hn::RebindToSigned<decltype(kTag)> kIndexTag;
  constexpr std::size_t kCount = TileType::kVectors * kFragments;
  const T* origins[kCount];
  decltype(hn::IndicesFromVec(kTag, hn::Zero(kIndexTag))) shuffles[kCount];
  hn::Mask<decltype(kTag)> takes[kCount];
  HWY_UNROLL(16)
  for (std::size_t i = 0; i < kCount; ++i) {
    const std::uint32_t index = starts[i / kFragments] + done + i % kFragments;
    const Fragment fragment =
        index < starts[i / kFragments + 1] ? path.fragments[index] : Fragment{0, 0};
    const auto lanes = hn::LoadU(kIndexTag, path.shuffles + fragment.shuffle);
    origins[i] = frame + fragment.offset;
    shuffles[i] = hn::IndicesFromVec(kTag, hn::Max(lanes, hn::Zero(kIndexTag)));
    takes[i] = hn::RebindMask(kTag, hn::Lt(hn::Set(kIndexTag, -1), lanes));
  }

  const auto padding = hn::Set(kTag, path.padding);
  for (const Transfer input : inputs) {
    T* const slot = tile.slot(input.slot);
    HWY_UNROLL(16)
    for (std::size_t vector = 0; vector < TileType::kVectors; ++vector) {
      T* const home = slot + vector * TileType::kLanes;
      auto lanes = kIsFirst ? padding : hn::Load(kTag, home);
      HWY_UNROLL(4)
      for (std::size_t i = vector * kFragments; i < (vector + 1) * kFragments; ++i) {
        const T* const from = origins[i] + input.address;
        lanes = select(takes[i], hn::TableLookupLanes(hn::LoadU(kTag, from), shuffles[i]), lanes);
      }
      hn::Store(lanes, kTag, home);
    }
  }
}

template <typename TileType, typename T>
HWY_NOINLINE void load_inputs(TileType tile, const PathView<T>& path, std::size_t first_lane,
                              std::span<const Transfer> inputs, const T* frame) {
  const std::uint32_t* starts = path.starts + first_lane / TileType::kLanes;
  std::uint32_t most = 0;
  for (std::size_t i = 0; i < TileType::kVectors; ++i) {
    most = std::max(most, starts[i + 1] - starts[i]);
  }
  if (most <= 1) return load_round<true, 1>(tile, path, starts, 0, inputs, frame);
  load_round<true, 2>(tile, path, starts, 0, inputs, frame);
  for (std::uint32_t done = 2; done < most; done += 2) {
    load_round<false, 2>(tile, path, starts, done, inputs, frame);
  }
}

template <typename TileType, typename T>
HWY_INLINE void store_outputs(TileType tile, std::span<const Transfer> outputs, T* lanes) {
  for (const Transfer output : outputs) {
    HWY_UNROLL(8)
    for (std::size_t lane = 0; lane < TileType::kRows; lane += TileType::kLanes) {
      hn::Store(hn::Load(TileType::kTag, tile.slot(output.slot) + lane), TileType::kTag,
                lanes + output.address + lane);
    }
  }
}

template <typename T, std::size_t kLines>
void run_stage_tile(const StageJob<T>& stage, T* frame, std::size_t first_lane, std::uint32_t parts,
                    T* values) {
  const Tile<T, kLines * kNarrowTileBytes / sizeof(T)> tile{values};
  for (const Step& step : stage.steps) {
    if ((step.parts & parts) == 0) continue;
    if (step.action == Step::Action::load) {
      load_inputs(tile, stage.paths[step.path], first_lane,
                  {stage.transfers + step.first, step.count}, frame);
    } else if (step.action == Step::Action::store) {
      store_outputs(tile, {stage.transfers + step.first, step.count}, frame + first_lane);
    } else {
      run_groups(stage.job, tile, {step.first, step.count}, step.action == Step::Action::resume);
    }
  }
}
