// The values of one tile, and how the nodes of a run are finished.

template <typename T>
constexpr std::size_t kFullLanes = hn::MaxLanes(hn::ScalableTag<T>());

constexpr std::size_t largest_divisor(std::size_t count, std::size_t most) {
  while (count % most != 0) --most;
  return most;
}

// values[slot][row]. A tile of one row uses vectors of one lane, and so the same instructions.
template <typename Value, std::size_t kTileRows>
struct Tile {
  using T = Value;
  using Tag = hn::CappedTag<T, std::bit_floor(kTileRows)>;
  using Vector = hn::Vec<Tag>;
  static constexpr Tag kTag{};
  static constexpr std::size_t kRows = kTileRows;
  static constexpr std::size_t kLanes = hn::MaxLanes(Tag());
  static constexpr std::size_t kVectors = kRows / kLanes;

  T* values;

  [[nodiscard]] HWY_INLINE T* slot(std::size_t index) const { return values + index * kRows; }
};

// Most epilogues are a clamp or nothing, and are applied in registers. The others are stored as
// they are, and finished in a second pass over the run.
HWY_INLINE bool needs_second_pass(const Kind& kind) {
  return kind.affine || kind.activation != Activation::identity;
}

// What the first pass over a run needs, in a form that the compiler can keep in registers.
template <typename TileType>
struct RunContext {
  using T = typename TileType::T;
  using Vector = typename TileType::Vector;

  HWY_INLINE RunContext(const Job<T>& job, TileType tile, std::uint32_t kind_index,
                        const Kind& kind, bool resumes)
      : tile(tile),
        sources(job.program.sources),
        targets(job.program.targets),
        weights(kind.in_theta != 0 ? job.theta : job.weights),
        biases(job.field(NodeField::bias)),
        node_stride(kind.node_stride),
        edge_stride(kind.edge_stride),
        low(kind.affine ? -std::numeric_limits<T>::infinity() : job.low(kind_index)),
        high(kind.affine ? std::numeric_limits<T>::infinity() : job.high(kind_index)),
        resumes(resumes) {}

  template <std::size_t kCount>
  HWY_INLINE void start(std::size_t node, std::size_t first_row, Vector (&sums)[kCount]) const {
    constexpr auto kTag = TileType::kTag;
    if (resumes) {
      const T* target = tile.slot(targets[node]) + first_row;
      HWY_UNROLL(8)
      for (std::size_t i = 0; i < kCount; ++i)
        sums[i] = hn::Load(kTag, target + i * TileType::kLanes);
    } else {
      HWY_UNROLL(8)
      for (std::size_t i = 0; i < kCount; ++i) sums[i] = hn::Set(kTag, biases[node]);
    }
  }

  template <std::size_t kCount>
  HWY_INLINE void store(std::size_t node, std::size_t first_row,
                        const Vector (&result)[kCount]) const {
    constexpr auto kTag = TileType::kTag;
    T* target = tile.slot(targets[node]) + first_row;
    HWY_UNROLL(8)
    for (std::size_t i = 0; i < kCount; ++i) {
      hn::Store(clamp(result[i], hn::Set(kTag, low), hn::Set(kTag, high)), kTag,
                target + i * TileType::kLanes);
    }
  }

  TileType tile;
  const std::uint32_t* sources;
  const std::uint32_t* targets;
  const T* weights;
  const T* biases;
  std::ptrdiff_t node_stride;
  std::ptrdiff_t edge_stride;
  T low;
  T high;
  bool resumes;  // Whether sums start from what their targets hold.
};

template <Activation kActivation, typename T>
HWY_NOINLINE void activate_in_place(T* values, std::size_t count) {
  constexpr hn::ScalableTag<T> kTag;
  for (std::size_t i = 0; i < count; i += kFullLanes<T>) {
    hn::Store(activate<kActivation>(hn::Load(kTag, values + i)), kTag, values + i);
  }
}

// Takes whole, aligned vectors.
template <typename T>
HWY_INLINE void activate_in_place(Activation activation, T* values, std::size_t count) {
#define DAGMILL_ENTRY(name) &activate_in_place<Activation::name, T>,
  static constexpr void (*kFunctions[])(T*, std::size_t) = {DAGMILL_ACTIVATIONS(DAGMILL_ENTRY)};
#undef DAGMILL_ENTRY
  if (activation != Activation::identity) kFunctions[static_cast<int>(activation)](values, count);
}

// The second pass, over nodes [first, end). Lanes go across rows or, for a single row, across
// nodes.
template <typename T, std::size_t kRows>
void finish_nodes(const Job<T>& job, Tile<T, kRows> tile, std::uint32_t kind_index,
                  std::size_t first, std::size_t end) {
  constexpr hn::ScalableTag<T> kTag;
  constexpr std::size_t kLanes = kFullLanes<T>;
  const Kind kind = job.program.kinds[kind_index];
  const std::uint32_t* targets = job.program.targets;

  const auto finish = [&](T* values, std::size_t count, std::size_t node) HWY_ATTR {
    if (kind.affine) {
      const auto factor = [&](NodeField field) HWY_ATTR {
        return kRows == 1 ? hn::LoadU(kTag, job.field(field) + node)
                          : hn::Set(kTag, job.field(field)[node]);
      };
      const auto scale = factor(NodeField::scale);
      const auto shift = factor(NodeField::shift);
      const auto gain = factor(NodeField::gain);
      const auto low = hn::Set(kTag, job.low(kind_index));
      const auto high = hn::Set(kTag, job.high(kind_index));
      for (std::size_t i = 0; i < count; i += kLanes) {
        hn::Store(clamp(affine(hn::Load(kTag, values + i), scale, shift, gain), low, high), kTag,
                  values + i);
      }
    }
    activate_in_place(kind.activation, values, count);
  };

  if constexpr (kRows > 1) {
    for (std::size_t node = first; node < end; ++node) {
      finish(tile.slot(targets[node]), kRows, node);
    }
  } else {
    for (std::size_t node = first; node < end; node += kLanes) {
      const std::size_t count = std::min(kLanes, end - node);
      HWY_ALIGN T gathered[kLanes] = {};
      for (std::size_t i = 0; i < count; ++i) gathered[i] = *tile.slot(targets[node + i]);
      finish(gathered, kLanes, node);
      for (std::size_t i = 0; i < count; ++i) *tile.slot(targets[node + i]) = gathered[i];
    }
  }
}

template <typename T, std::size_t kRows>
HWY_INLINE void finish_groups(const Job<T>& job, Tile<T, kRows> tile,
                              std::span<const Group> groups) {
  const Kind& kind = job.program.kinds[groups[0].kind];
  if (!needs_second_pass(kind)) return;
  finish_nodes(job, tile, groups[0].kind, groups[0].first_node,
               groups[0].first_node + groups.size() * kind.width);
}

// The first pass over a run of any op but `sum`.
template <Op kOp, typename TileType>
HWY_NOINLINE void run_op(const RunContext<TileType>& context, std::span<const Group> groups) {
  const RunContext<TileType> run = context;  // A copy that no store can alias.
  using Vector = typename TileType::Vector;
  constexpr auto kTag = TileType::kTag;
  constexpr int kCount = largest_divisor(TileType::kVectors, 4);
  for (const Group group : groups) {
    for (std::size_t row = 0; row < TileType::kRows; row += kCount * TileType::kLanes) {
      const auto load = [&](std::uint32_t source, Vector(&into)[kCount]) HWY_ATTR {
        const auto* values = run.tile.slot(run.sources[group.sources + source]) + row;
        for (int i = 0; i < kCount; ++i) into[i] = hn::Load(kTag, values + i * TileType::kLanes);
      };
      const auto weight = [&](std::uint32_t source) HWY_ATTR {
        return hn::Set(kTag, run.weights[group.weights + source]);
      };
      Vector result[kCount];
      combine<kOp>(group.fan_in, hn::Set(kTag, run.biases[group.first_node]), load, weight, result);
      run.store(group.first_node, row, result);
    }
  }
}
