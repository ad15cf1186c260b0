// The weighted sums, where nearly all the time goes.

// Accumulators in flight: half the vector registers, and at least enough to cover an FMA's latency.
constexpr std::size_t kAccumulators = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 8 : 16;
constexpr std::size_t kFewestChains = 4;

// Calls `step(i, edge)` for each whole kStep edges of kGroups groups of falling fan-in, keeping
// each group's own order, and taking them in turn while all have edges left so that their latencies
// overlap.
template <std::size_t kGroups, std::size_t kStep = 1, typename Step>
HWY_INLINE void interleave_edges(const Group* groups, Step step) {
  const std::size_t common = groups[kGroups - 1].fan_in / kStep * kStep;
  for (std::size_t edge = 0; edge < common; edge += kStep) {
    HWY_UNROLL(8)
    for (std::size_t i = 0; i < kGroups; ++i) step(i, edge);
  }
  HWY_UNROLL(8)
  for (std::size_t i = 0; i + 1 < kGroups; ++i) {
    const std::size_t fan_in = groups[i].fan_in / kStep * kStep;
    for (std::size_t edge = common; edge < fan_in; edge += kStep) step(i, edge);
  }
}

// θ is read once, in runs too short for the hardware to follow. But the next groups' weights, and
// then the next checkpoint, usually come right after: so for kCount values used, fetch as many
// more.
template <std::size_t kCount, typename T>
HWY_INLINE void prefetch_theta(const T* used) {
  constexpr std::size_t kBytesAhead = 8192;
  HWY_UNROLL(8)
  for (std::size_t byte = 0; byte < kCount * sizeof(T); byte += kNarrowTileBytes) {
    prefetch(used, kBytesAhead + byte);
  }
}

// A block of kGroups groups × kNodes of their kWidth nodes × kVectors vectors of rows, in
// registers. Each load of a source feeds kNodes multiply-adds, and each broadcast weight kVectors.
template <bool kPacked, std::size_t kWidth, std::size_t kGroups, std::size_t kNodes,
          std::size_t kVectors, typename TileType>
HWY_INLINE void sum_block(const RunContext<TileType>& run, const Group* groups,
                          std::size_t first_node, std::size_t first_row) {
  using T = typename TileType::T;
  constexpr auto kTag = TileType::kTag;
  const std::ptrdiff_t node_stride = kPacked ? 1 : run.node_stride;
  const std::ptrdiff_t edge_stride = kPacked ? kWidth : run.edge_stride;

  const std::uint32_t* sources[kGroups];
  const T* weights[kGroups];
  typename TileType::Vector sums[kGroups][kNodes][kVectors];
  HWY_UNROLL(8)
  for (std::size_t i = 0; i < kGroups; ++i) {
    sources[i] = run.sources + groups[i].sources;
    weights[i] =
        run.weights + groups[i].weights + static_cast<std::ptrdiff_t>(first_node) * node_stride;
    HWY_UNROLL(8)
    for (std::size_t node = 0; node < kNodes; ++node) {
      run.start(groups[i].first_node + first_node + node, first_row, sums[i][node]);
    }
  }

  const TileType rows{run.tile.values + first_row};
  interleave_edges<kGroups>(groups, [&](std::size_t i, std::size_t edge) DAGMILL_INLINE_LAMBDA {
    const T* source = rows.slot(sources[i][edge]);
    const T* edge_weights = weights[i] + static_cast<std::ptrdiff_t>(edge) * edge_stride;
    if constexpr (!kPacked && kNodes > 1) prefetch_theta<kNodes>(weights[i] + edge * kNodes);
    // A large layer's weights come from far away, and too slowly for the hardware to run ahead.
    if constexpr (kPacked && kWidth == kMaxWidth) prefetch(edge_weights, 4096);
    typename TileType::Vector values[kVectors];
    HWY_UNROLL(8)
    for (std::size_t vector = 0; vector < kVectors; ++vector) {
      values[vector] = hn::Load(kTag, source + vector * TileType::kLanes);
    }
    HWY_UNROLL(8)
    for (std::size_t node = 0; node < kNodes; ++node) {
      const auto weight =
          hn::Set(kTag, edge_weights[static_cast<std::ptrdiff_t>(node) * node_stride]);
      HWY_UNROLL(8)
      for (std::size_t vector = 0; vector < kVectors; ++vector) {
        sums[i][node][vector] = mul_add(weight, values[vector], sums[i][node][vector]);
      }
    }
  });

  HWY_UNROLL(8)
  for (std::size_t i = 0; i < kGroups; ++i) {
    HWY_UNROLL(8)
    for (std::size_t node = 0; node < kNodes; ++node) {
      run.store(groups[i].first_node + first_node + node, first_row, sums[i][node]);
    }
  }
}

// Adds a square of edges to the sums of as many nodes, whose weights lie node by node, as in most
// checkpoints. Transposing them puts lanes across the nodes, and keeps each sum's order.
template <typename Tag, typename T>
HWY_INLINE void add_square(Tag tag, const RunContext<Tile<T, 1>>& run, const std::uint32_t* sources,
                           const T* weights, hn::Vec<Tag>& sums) {
  constexpr std::size_t kLanes = hn::MaxLanes(Tag());
  hn::Vec<Tag> square[kLanes];
  HWY_UNROLL(8)
  for (std::size_t node = 0; node < kLanes; ++node) {
    square[node] = hn::LoadU(tag, weights + static_cast<std::ptrdiff_t>(node) * run.node_stride);
  }
  transpose(tag, square);
  HWY_UNROLL(8)
  for (std::size_t edge = 0; edge < kLanes; ++edge) {
    sums = mul_add(square[edge], hn::Set(tag, *run.tile.slot(sources[edge])), sums);
  }
}

// For a single row: kGroups groups, with lanes across each one's nodes. Either the weights of an
// edge are adjacent, or with kByNode those of a node are.
template <bool kByNode, std::size_t kWidth, std::size_t kGroups, typename T>
HWY_INLINE void sum_across_nodes(const RunContext<Tile<T, 1>>& run, const Group* groups) {
  constexpr hn::CappedTag<T, kWidth> kTag;
  constexpr std::size_t kLanes = hn::MaxLanes(kTag);
  constexpr std::size_t kVectors = kWidth / kLanes;
  hn::Vec<decltype(kTag)> sums[kGroups][kVectors];
  const std::uint32_t* sources[kGroups];
  const T* weights[kGroups];
  HWY_UNROLL(8)
  for (std::size_t i = 0; i < kGroups; ++i) {
    sources[i] = run.sources + groups[i].sources;
    weights[i] = run.weights + groups[i].weights;
    T resumed[kWidth];
    for (std::size_t node = 0; run.resumes && node < kWidth; ++node) {
      resumed[node] = *run.tile.slot(run.targets[groups[i].first_node + node]);
    }
    const T* starts = run.resumes ? resumed : run.biases + groups[i].first_node;
    for (std::size_t vector = 0; vector < kVectors; ++vector) {
      sums[i][vector] = hn::LoadU(kTag, starts + vector * kLanes);
    }
  }

  interleave_edges<kGroups, kByNode ? kLanes : 1>(
      groups, [&](std::size_t i, std::size_t edge) DAGMILL_INLINE_LAMBDA {
        for (std::size_t vector = 0; vector < kVectors; ++vector) {
          if constexpr (kByNode) {
            prefetch_theta<kLanes * kLanes>(weights[i] + edge * kWidth + vector * kLanes * kLanes);
            add_square(
                kTag, run, sources[i] + edge,
                weights[i] + edge + static_cast<std::ptrdiff_t>(vector * kLanes) * run.node_stride,
                sums[i][vector]);
          } else {
            const T* edge_weights =
                weights[i] + static_cast<std::ptrdiff_t>(edge) * run.edge_stride + vector * kLanes;
            sums[i][vector] =
                mul_add(hn::LoadU(kTag, edge_weights),
                        hn::Set(kTag, *run.tile.slot(sources[i][edge])), sums[i][vector]);
          }
        }
      });

  HWY_UNROLL(8)
  for (std::size_t i = 0; i < kGroups; ++i) {
    HWY_ALIGN T results[kWidth];
    if constexpr (kByNode) {
      // The edges that fill no square.
      for (std::size_t edge = groups[i].fan_in / kLanes * kLanes; edge < groups[i].fan_in; ++edge) {
        for (std::size_t node = 0; node < kWidth; ++node) {
          results[node] = (weights[i] + edge)[static_cast<std::ptrdiff_t>(node) * run.node_stride];
        }
        for (std::size_t vector = 0; vector < kVectors; ++vector) {
          sums[i][vector] =
              mul_add(hn::Load(kTag, results + vector * kLanes),
                      hn::Set(kTag, *run.tile.slot(sources[i][edge])), sums[i][vector]);
        }
      }
    }
    for (std::size_t vector = 0; vector < kVectors; ++vector) {
      hn::Store(clamp(sums[i][vector], hn::Set(kTag, run.low), hn::Set(kTag, run.high)), kTag,
                results + vector * kLanes);
    }
    HWY_UNROLL(8)
    for (std::size_t node = 0; node < kWidth; ++node) {
      *run.tile.slot(run.targets[groups[i].first_node + node]) = results[node];
    }
  }
}

// Calls `block(count, first)` over the groups: kGroups at a time, and then the rest one by one.
template <std::size_t kGroups, typename Block>
HWY_INLINE void for_each_block(std::span<const Group> groups, Block block) {
  std::size_t first = 0;
  if constexpr (kGroups > 1) {
    for (; first + kGroups <= groups.size(); first += kGroups) {
      block(std::integral_constant<std::size_t, kGroups>(), &groups[first]);
    }
  }
  for (; first < groups.size(); ++first) {
    block(std::integral_constant<std::size_t, 1>(), &groups[first]);
  }
}

// The first pass over a run of sums, in the largest blocks that the registers hold.
template <bool kPacked, std::size_t kWidth, typename TileType>
HWY_NOINLINE void run_sums_of_width(const RunContext<TileType>& context,
                                    std::span<const Group> groups) {
  const RunContext<TileType> run = context;  // A copy that no store can alias.
  if constexpr (TileType::kRows == 1 && kWidth > 1) {
    if (kPacked || run.node_stride == 1) {
      return for_each_block<kFewestChains>(
          groups, [&](auto count, const Group* first) DAGMILL_INLINE_LAMBDA {
            sum_across_nodes<false, kWidth, count()>(run, first);
          });
    }
    if constexpr (!kPacked && kWidth == kMaxWidth) {
      if (run.edge_stride == 1) {
        return for_each_block<kFewestChains>(
            groups, [&](auto count, const Group* first) DAGMILL_INLINE_LAMBDA {
              sum_across_nodes<true, kWidth, count()>(run, first);
            });
      }
    }
  }
  constexpr std::size_t kVectors =
      largest_divisor(TileType::kVectors, kAccumulators / std::min<std::size_t>(kWidth, 4));
  constexpr std::size_t kNodes = largest_divisor(kWidth, kAccumulators / kVectors);
  constexpr std::size_t kGroups =
      std::clamp<std::size_t>(2 * kFewestChains / (kNodes * kVectors), 1, kFewestChains);
  for_each_block<kGroups>(groups, [&](auto count, const Group* first) DAGMILL_INLINE_LAMBDA {
    HWY_UNROLL(1)
    for (std::size_t row = 0; row < TileType::kRows; row += kVectors * TileType::kLanes) {
      HWY_UNROLL(1)
      for (std::size_t node = 0; node < kWidth; node += kNodes) {
        sum_block<kPacked, kWidth, count(), kNodes, kVectors>(run, first, node, row);
      }
    }
  });
}

template <bool kPacked, typename TileType>
HWY_INLINE void run_sums(const RunContext<TileType>& run, std::size_t width,
                         std::span<const Group> groups) {
  switch (width) {
    case 1:
      return run_sums_of_width<kPacked, 1>(run, groups);
    case 2:
      return run_sums_of_width<kPacked, 2>(run, groups);
    case 4:
      return run_sums_of_width<kPacked, 4>(run, groups);
    default:
      return run_sums_of_width<kPacked, kMaxWidth>(run, groups);
  }
}
