#pragma once

// The values of one tile, and how its rows come in and go out.

#include <cstring>
#include <type_traits>

#include "kernels/cuda/kernels.hpp"
#include "kernels/cuda/primitives.cuh"

namespace dagmill::cuda {

/// Values that move in as few accesses as can be.
template <typename T, int kCount>
struct alignas(kCount * sizeof(T) < kPackBytes ? kCount * sizeof(T) : kPackBytes) Array {
  T at[kCount];
};

template <typename T>
inline constexpr int kPackRows = kPackBytes / sizeof(T);
template <typename T>
using Pack = Array<T, kPackRows<T>>;

/// Reads a record of the program or its weights, which nothing writes while a kernel runs.
template <typename Record>
DAGMILL_OP Record load_constant(const void* address) {
  using Word = std::conditional_t<sizeof(Record) == 4, unsigned,
                                  std::conditional_t<sizeof(Record) == 8, uint2, uint4>>;
  constexpr unsigned kWordBytes = sizeof(Word);
  Word words[sizeof(Record) / kWordBytes];
#pragma unroll
  for (unsigned i = 0; i < sizeof(Record) / kWordBytes; ++i) {
    words[i] = __ldg(static_cast<const Word*>(address) + i);
  }
  Record record;
  memcpy(&record, words, sizeof record);
  return record;
}

/// A thread's place among those that work on one tile: a block, or for the wave kernel a row of
/// blocks.
struct Rank {
  unsigned thread;
  unsigned of;
};

/// values[slot][row], so that the threads of one node read consecutive packs. For the row kernel a
/// pack is one value, and so is a slot.
template <typename Real, CudaKernel kTileKernel, Form kTileForm>
struct Tile {
  using T = Real;
  static constexpr Form kForm = kTileForm;
  static constexpr bool kShared = has_shared_values(kTileKernel);
  static constexpr int kRows = kTileKernel == CudaKernel::row ? 1 : kPackRows<T>;
  using Rows = Array<T, kRows>;
  using Slot = std::conditional_t<kShared, ShortSlot, std::uint32_t>;

  /// One pack of each slot: all that a thread sees while it computes a node.
  struct Lane {
    using Of = Tile;

    DAGMILL_OP Rows& operator[](std::uint32_t slot) const {
      using Offset = std::conditional_t<kShared, std::uint32_t, std::size_t>;
      const std::uint32_t byte = has_panels(kForm) ? (pack ^ swizzle_of(slot)) * kPackBytes : 0;
      return *reinterpret_cast<Rows*>(bytes + (Offset{slot} * slot_bytes + byte));
    }

    unsigned char* bytes;  ///< Without a swizzle, from the pack on.
    std::uint32_t slot_bytes;
    std::uint32_t pack;
  };

  DAGMILL_OP Lane lane(std::uint32_t pack) const {
    return {has_panels(kForm) ? bytes : bytes + pack * kPackBytes,
            kRows == 1 ? std::uint32_t{sizeof(T)} : slot_bytes, pack};
  }
  DAGMILL_OP std::uint32_t rows() const { return slot_bytes / sizeof(T); }

  unsigned char* bytes;
  std::uint32_t slot_bytes;
};

/// Copies between a tile and the first rows of a matrix: into the tile if the matrix is const, and
/// otherwise out of it. `slot_of(column)` gives a column's slot.
///
/// A thread transposes one pack. A warp takes 8 columns by 4 packs, so it uses whole sectors of
/// the matrix and 64 consecutive bytes of each slot. Rows past the matrix's end become zeros.
template <typename Element, typename TileType, typename SlotOf>
DAGMILL_OP void exchange_rows(Rank rank, TileType tile, Element* matrix, std::size_t stride,
                              std::uint32_t rows, std::uint32_t columns, SlotOf slot_of) {
  using T = std::remove_const_t<Element>;
  constexpr unsigned kPacksTogether = 4;
  constexpr unsigned kBandRows = kPacksTogether * kPackRows<T>;
  if (columns == 0) return;

  // Threads that the columns leave over take further bands of rows.
  const unsigned quad = rank.thread / kPacksTogether;
  const unsigned quads = rank.of / kPacksTogether;
  const unsigned bands_at_once = quads > columns ? quads / columns : 1;
  const unsigned first_band = quad / columns;
  if (first_band >= bands_at_once) return;

  for (unsigned row = first_band * kBandRows + rank.thread % kPacksTogether * kPackRows<T>;
       row < tile.rows(); row += bands_at_once * kBandRows) {
    Element* const first_row = matrix + row * stride;
#pragma unroll 2
    for (unsigned column = quad - first_band * columns; column < columns; column += quads) {
      Pack<T>& home = tile.lane(row / kPackRows<T>)[slot_of(column)];
      Pack<T> pack{};
      if constexpr (!std::is_const_v<Element>) pack = home;
#pragma unroll
      for (int i = 0; i < kPackRows<T>; ++i) {
        if (row + i >= rows) continue;
        if constexpr (std::is_const_v<Element>) {
          pack.at[i] = __ldg(first_row + i * stride + column);
        } else {
          first_row[i * stride + column] = pack.at[i];
        }
      }
      if constexpr (std::is_const_v<Element>) home = pack;
    }
  }
}

}  // namespace dagmill::cuda
