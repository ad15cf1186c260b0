#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "dagmill/rows.hpp"
#include "host/io/csv_dialect.hpp"
#include "host/io/csv_records.hpp"

namespace dagmill::io {

/// Where the numbers of a CSV file lie.
struct CsvLayout {
  static constexpr std::int32_t kLeftOut = -1;  ///< A column that may hold anything.
  static constexpr std::int32_t kMargin = -2;   ///< A column that has to stay empty.

  Dialect dialect;
  /// The records above the first row: titles and the header.
  std::size_t preamble = 0;
  /// For each column of the file, its place in a row. Columns past these are margin.
  std::vector<std::int32_t> places;
  /// The numbers in a row.
  std::size_t width = 0;
};

/// Works the layout out from the first records of the file `name`. Throws InputError if they do not
/// fit the schema, or could be read in two ways.
CsvLayout find_layout(const std::string& name, std::span<const Record> records,
                      const RowSchema& schema, const ReadOptions& options);

/// Whether a record is a comment as numpy.savetxt writes it. `#N/A` is not.
inline bool is_comment(std::string_view record) {
  return record == "#" || record.starts_with("# ");
}

/// Throws the InputError for a line with `found` columns.
[[noreturn]] void refuse_width(const std::string& name, std::uint64_t line, std::size_t found,
                               std::size_t expected, std::string_view advice = {});

}  // namespace dagmill::io
