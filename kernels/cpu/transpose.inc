// Moves a tile between the caller's rows and its slots, in squares that are transposed in
// registers.

// The address may lie past the array's end, which a pointer may not.
HWY_INLINE void prefetch(const void* base, std::size_t bytes_on) {
  hwy::Prefetch(reinterpret_cast<const char*>(reinterpret_cast<std::uintptr_t>(base) +
                                              bytes_on));  // NOLINT(performance-no-int-to-ptr)
}

// Each round deals the even and the odd lanes of two vectors apart; log2(lanes) rounds transpose.
template <typename Tag, std::size_t kLanes>
HWY_INLINE void transpose([[maybe_unused]] Tag tag,
                          [[maybe_unused]] hn::Vec<Tag> (&square)[kLanes]) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kLanes > 1) {
    HWY_UNROLL(4)
    for (std::size_t round = 1; round < kLanes; round *= 2) {
      hn::Vec<Tag> dealt[kLanes];
      HWY_UNROLL(16)
      for (std::size_t i = 0; i < kLanes / 2; ++i) {
        dealt[i] = hn::ConcatEven(tag, square[2 * i + 1], square[2 * i]);
        dealt[i + kLanes / 2] = hn::ConcatOdd(tag, square[2 * i + 1], square[2 * i]);
      }
      HWY_UNROLL(16)
      for (std::size_t i = 0; i < kLanes; ++i) square[i] = dealt[i];
    }
  }
#endif
}

// Copies between a tile of kTileRows rows and a matrix of at most that many: into the tile if the
// matrix is const, and otherwise out of it. `slot_of(column)` is where a column's rows start.
//
// The last square of a row overlaps the one before, and a matrix narrower than a square takes
// smaller ones. Past the matrix's end, the tile repeats its last row, which is harmless both ways.
template <std::size_t kTileRows, std::size_t kLanes, typename Element, typename SlotOf>
void exchange_rows(MatrixView<Element> matrix, SlotOf slot_of) {
  constexpr hn::CappedTag<std::remove_const_t<Element>, kLanes> kTag;
  constexpr bool kIntoTile = std::is_const_v<Element>;
  if constexpr (kLanes > 1) {
    if (matrix.columns < kLanes) return exchange_rows<kTileRows, kLanes / 2>(matrix, slot_of);
  }

  const std::size_t bytes_ahead =
      std::max<std::size_t>(kLanes * matrix.stride * sizeof(Element), 4096);
  for (std::size_t first_row = 0; first_row < (kIntoTile ? kTileRows : matrix.rows);
       first_row += kLanes) {
    Element* rows[kLanes];
    HWY_UNROLL(16)
    for (std::size_t i = 0; i < kLanes; ++i) {
      rows[i] = matrix.data + std::min(first_row + i, matrix.rows - 1) * matrix.stride;
    }

    for (std::size_t next = 0; next < matrix.columns; next += kLanes) {
      const std::size_t column = std::min(next, matrix.columns - kLanes);
      hn::Vec<decltype(kTag)> square[kLanes];
      HWY_UNROLL(16)
      for (std::size_t i = 0; i < kLanes; ++i) {
        square[i] = hn::LoadU(kTag, kIntoTile ? rows[i] + column : slot_of(column + i) + first_row);
      }
      transpose(kTag, square);
      HWY_UNROLL(16)
      for (std::size_t i = 0; i < kLanes; ++i) {
        // So many rows at once are more streams than the hardware prefetches.
        if constexpr (kLanes * sizeof(Element) >= 32) prefetch(rows[i] + column, bytes_ahead);
        if constexpr (kIntoTile) {
          hn::StoreU(square[i], kTag, slot_of(column + i) + first_row);
        } else {
          hn::StoreU(square[i], kTag, rows[i] + column);
        }
      }
    }
  }
}
