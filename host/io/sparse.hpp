#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "dagmill/sparse.hpp"
#include "host/io/file.hpp"

namespace dagmill::io {

inline constexpr std::string_view kMatrixMarketBanner = "%%matrixmarket";

struct SparseMatrix {
  /// Indices start at 0 here, and at 1 in the files.
  using Entry = SparseEntry;

  /// At most `limits::kValues` each, but only claims: check them before allocating by them.
  std::uint32_t rows = 0;
  std::uint32_t columns = 0;
  /// In the file's order. Repeated ones add.
  std::vector<Entry> entries;
};

/// Reads coordinate and array files of real, integer or pattern values. The half that a symmetric
/// or skew-symmetric file leaves out is filled in, and an array's zeros are left out.
/// Numbers are spelt as in CSV, with the `decimal` mark if one is given. Throws InputError.
SparseMatrix read_matrix_market(InputFile file, std::optional<char> decimal = {});

/// Reads lines of row, column and value, parted by tabs, spaces, commas or semicolons, perhaps
/// below a header. Such a file does not state its size, so that is taken from the largest indices.
/// Numbers are spelt as above. Throws InputError.
SparseMatrix read_triples(InputFile file, std::optional<char> decimal = {});

}  // namespace dagmill::io
