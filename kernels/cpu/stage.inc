// Takes a tile of a stage's lanes from the frame, through its body, and back.

// The channels of a large image are more streams than the hardware prefetches.
constexpr std::size_t kFrameBytesAhead = 2 * kWideTileBytes;

// A fragment, ready for many inputs.
template <typename Tag>
struct Picker {
  using T = hn::TFromD<Tag>;
  static constexpr hn::RebindToSigned<Tag> kIndexTag{};

  Picker() = default;
  HWY_INLINE Picker(const PathView<T>& path, Fragment fragment, const T* frame)
      : origin(frame + fragment.offset) {
    const auto lanes = hn::LoadU(kIndexTag, path.shuffles + fragment.shuffle);
    shuffle = hn::IndicesFromVec(Tag(), hn::Max(lanes, hn::Zero(kIndexTag)));
    takes = hn::RebindMask(Tag(), hn::Lt(hn::Set(kIndexTag, -1), lanes));
  }

  [[nodiscard]] HWY_INLINE hn::Vec<Tag> pick(std::uint32_t address, hn::Vec<Tag> others) const {
    return select(takes, hn::TableLookupLanes(hn::LoadU(Tag(), origin + address), shuffle), others);
  }

  const T* origin;
  decltype(hn::IndicesFromVec(Tag(), hn::Zero(kIndexTag))) shuffle;
  hn::Mask<Tag> takes;
};

// So many fragments of each vector of a tile, for many inputs. The first round fills all lanes.
template <bool kIsFirst, std::size_t kFragments, typename TileType, typename T>
HWY_INLINE void load_round(TileType tile, const PathView<T>& path, const std::uint32_t* starts,
                           std::uint32_t done, std::span<const Transfer> inputs, const T* frame) {
  constexpr auto kTag = TileType::kTag;
  constexpr std::size_t kCount = TileType::kVectors * kFragments;
  Picker<typename TileType::Tag> pickers[kCount];
  HWY_UNROLL(16)
  for (std::size_t i = 0; i < kCount; ++i) {
    const std::uint32_t index = starts[i / kFragments] + done + i % kFragments;
    pickers[i] = {path, index < starts[i / kFragments + 1] ? path.fragments[index] : Fragment{0, 0},
                  frame};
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
        prefetch(pickers[i].origin + input.address, kFragments * kFrameBytesAhead);
        lanes = pickers[i].pick(input.address, lanes);
      }
      hn::Store(lanes, kTag, home);
    }
  }
}

// For as many inputs at consecutive addresses as a vector has lanes, where the lanes lie far apart.
template <typename TileType, typename T>
HWY_INLINE void load_transposed(TileType tile, const PathView<T>& path, std::size_t first_lane,
                                const Transfer* inputs, const T* frame) {
  constexpr auto kTag = TileType::kTag;
  for (std::size_t first = 0; first < TileType::kRows; first += TileType::kLanes) {
    typename TileType::Vector square[TileType::kLanes];
    HWY_UNROLL(16)
    for (std::size_t i = 0; i < TileType::kLanes; ++i) {
      const std::size_t lane = first_lane + first + i;
      square[i] = lane < path.offsets.size() && path.offsets[lane] >= 0
                      ? hn::LoadU(kTag, frame + inputs[0].address + path.offsets[lane])
                      : hn::Set(kTag, path.padding);
    }
    transpose(kTag, square);
    HWY_UNROLL(16)
    for (std::size_t i = 0; i < TileType::kLanes; ++i) {
      hn::Store(square[i], kTag, tile.slot(inputs[i].slot) + first);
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

  constexpr std::size_t kSide = TileType::kLanes;
  if (most > 2 && inputs.size() >= kSide &&
      inputs.back().address - inputs.front().address + 1 == inputs.size()) {
    for (std::size_t next = 0; next < inputs.size(); next += kSide) {
      load_transposed(tile, path, first_lane, &inputs[std::min(next, inputs.size() - kSide)],
                      frame);
    }
    return;
  }
  load_round<true, 2>(tile, path, starts, 0, inputs, frame);
  for (std::uint32_t done = 2; done < most; done += 2) {
    load_round<false, 2>(tile, path, starts, done, inputs, frame);
  }
}

// Takes several nodes at a time, so that they share the work on each fragment.
template <Op kOp, typename TileType, typename T>
HWY_NOINLINE void run_windows(const RunContext<TileType>& context, std::span<const Group> groups,
                              const StageJob<T>& stage, const std::uint32_t* tap_paths,
                              std::size_t first_lane, const T* frame) {
  using Vector = typename TileType::Vector;
  constexpr auto kTag = TileType::kTag;
  constexpr std::size_t kNodes = kAccumulators / 2;
  static_assert(kNodes <= kFewestWindows);
  const RunContext<TileType> run = context;  // A copy that no store can alias.
  const std::size_t taps = groups[0].fan_in;
  for (std::size_t next = 0; next < groups.size(); next += kNodes) {
    const std::size_t first = std::min(next, groups.size() - kNodes);
    const std::size_t first_node = groups[0].first_node + first;
    for (std::size_t lane = 0; lane < TileType::kRows; lane += TileType::kLanes) {
      Vector results[kNodes][1];
      HWY_UNROLL(8)
      for (std::size_t i = 0; i < kNodes; ++i) {
        results[i][0] = hn::Set(kTag, kOp == Op::sum ? run.biases[first_node + i] : -INFINITY);
      }
      for (std::size_t tap = 0; tap < taps; ++tap) {
        const PathView<T>& path = stage.paths[tap_paths[tap]];
        const std::uint32_t* start = path.starts + (first_lane + lane) / TileType::kLanes;
        const std::uint32_t* addresses =
            run.sources + groups[0].sources + tap * groups.size() + first;
        const T* weights = run.weights + groups[0].weights + tap * groups.size() + first;
        const auto add = [&](std::size_t i, Vector value) DAGMILL_INLINE_LAMBDA {
          const Vector weight = hn::Set(kTag, weights[i]);
          results[i][0] = kOp == Op::sum ? mul_add(weight, value, results[i][0])
                                         : binary<Op::max>(results[i][0], weight * value);
        };
        const Vector padding = hn::Set(kTag, path.padding);
        const Picker<typename TileType::Tag> picker(path, path.fragments[start[0]], frame);
        if (start[1] == start[0] + 1) {
          HWY_UNROLL(8)
          for (std::size_t i = 0; i < kNodes; ++i) add(i, picker.pick(addresses[i], padding));
          continue;
        }
        Vector values[kNodes];
        HWY_UNROLL(8)
        for (std::size_t i = 0; i < kNodes; ++i) values[i] = picker.pick(addresses[i], padding);
        for (std::uint32_t index = start[0] + 1; index < start[1]; ++index) {
          const Picker<typename TileType::Tag> more(path, path.fragments[index], frame);
          HWY_UNROLL(8)
          for (std::size_t i = 0; i < kNodes; ++i) values[i] = more.pick(addresses[i], values[i]);
        }
        HWY_UNROLL(8)
        for (std::size_t i = 0; i < kNodes; ++i) add(i, values[i]);
      }
      HWY_UNROLL(8)
      for (std::size_t i = 0; i < kNodes; ++i) run.store(first_node + i, lane, results[i]);
    }
  }
}

template <typename TileType, typename T>
HWY_INLINE void store_outputs(TileType tile, std::span<const Transfer> outputs, T* lanes) {
  for (const Transfer output : outputs) {
    HWY_UNROLL(8)
    for (std::size_t lane = 0; lane < TileType::kRows; lane += TileType::kLanes) {
      prefetch(lanes + output.address + lane, kFrameBytesAhead);
      hn::Store(hn::Load(TileType::kTag, tile.slot(output.slot) + lane), TileType::kTag,
                lanes + output.address + lane);
    }
  }
}

template <typename T, std::size_t kLanes>
void run_stage_tile(const StageJob<T>& stage, T* frame, std::size_t first_lane, std::uint32_t parts,
                    T* values) {
  using TileType = Tile<T, kLanes>;
  const TileType tile{values};
  for (const Step& step : stage.steps) {
    if ((step.parts & parts) == 0) continue;
    if (step.action == Step::Action::load) {
      load_inputs(tile, stage.paths[step.path], first_lane,
                  {stage.transfers + step.first, step.count}, frame);
    } else if (step.action == Step::Action::store) {
      store_outputs(tile, {stage.transfers + step.first, step.count}, frame + first_lane);
    } else if (step.action == Step::Action::window) {
      const std::span groups(stage.job.program.groups + step.first, step.count);
      const Kind& kind = stage.job.program.kinds[groups[0].kind];
      const RunContext<TileType> context(stage.job, tile, groups[0].kind, kind, false);
      (kind.op == Op::sum ? run_windows<Op::sum, TileType, T>
                          : run_windows<Op::max, TileType, T>)(context, groups, stage,
                                                               stage.tap_paths + step.path,
                                                               first_lane, frame);
      finish_groups(stage.job, tile, groups);
    } else {
      run_groups(stage.job, tile, {step.first, step.count}, step.action == Step::Action::resume);
    }
  }
}
