#pragma once

// The values of one tile, and how its rows come in and go out.

#include <cstring>
#include <type_traits>

#include "kernels/cuda/kernels.hpp"
#include "kernels/cuda/primitives.cuh"

namespace dagmill::cuda {

/// Values that move in 16-byte accesses.
template <typename T, int kCount>
struct alignas(kPackBytes) Array {
  T at[kCount];
};

template <typename T>
inline constexpr int kPackRows = kPackBytes / sizeof(T);
template <typename T>
using Pack = Array<T, kPackRows<T>>;

/// Reads a record of the program or its weights, which nothing writes while a kernel runs.
template <typename Record>
DAGMILL_OP Record load_constant(const void* address) {
  using Word = std::conditional_t<sizeof(Record) == sizeof(uint2), uint2, uint4>;
  Word words[sizeof(Record) / sizeof(Word)];
#pragma unroll
  for (unsigned i = 0; i < sizeof(Record) / sizeof(Word); ++i) {
    words[i] = __ldg(static_cast<const Word*>(address) + i);
  }
  Record record;
  memcpy(&record, words, sizeof record);
  return record;
}

/// The threads that work on one tile: a block, or for the wave kernel a row of blocks.
struct Team {
  unsigned thread;
  unsigned size;
};

/// values[slot][row], so that the threads of one node read consecutive packs. In shared memory,
/// 32-bit offsets are enough.
template <typename T, bool kShared>
struct Tile {
  using Offset = std::conditional_t<kShared, std::uint32_t, std::size_t>;

  unsigned char* bytes;
  std::uint32_t slot_bytes;

  DAGMILL_OP Pack<T>& pack(std::uint32_t slot, std::uint32_t byte) const {
    return *reinterpret_cast<Pack<T>*>(bytes + byte + Offset{slot} * slot_bytes);
  }
  DAGMILL_OP std::uint32_t rows() const { return slot_bytes / sizeof(T); }
};

/// Copies between a tile and the first rows of a matrix: into the tile if the matrix is const, and
/// otherwise out of it. `slot_of(column)` gives a column's slot.
///
/// A thread transposes one pack. A warp takes 8 columns by 4 packs, so it uses whole sectors of
/// the matrix and 64 consecutive bytes of each slot. Rows past the matrix's end become zeros.
template <typename Element, typename TileType, typename SlotOf>
DAGMILL_OP void exchange_rows(Team team, TileType tile, Element* matrix, std::size_t stride,
                              std::uint32_t rows, std::uint32_t columns, SlotOf slot_of) {
  using T = std::remove_const_t<Element>;
  constexpr unsigned kPacksTogether = 4;
  constexpr unsigned kBandRows = kPacksTogether * kPackRows<T>;
  if (columns == 0) return;

  // Threads that the columns leave over take further bands of rows.
  const unsigned quad = team.thread / kPacksTogether;
  const unsigned quads = team.size / kPacksTogether;
  const unsigned bands_at_once = quads > columns ? quads / columns : 1;
  const unsigned first_band = quad / columns;
  if (first_band >= bands_at_once) return;

  for (unsigned row = first_band * kBandRows + team.thread % kPacksTogether * kPackRows<T>;
       row < tile.rows(); row += bands_at_once * kBandRows) {
    Element* const first_row = matrix + row * stride;
#pragma unroll 2
    for (unsigned column = quad - first_band * columns; column < columns; column += quads) {
      Pack<T>& home = tile.pack(slot_of(column), row * sizeof(T));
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
