#pragma once

#include <memory>
#include <optional>

#include "dagmill/rows.hpp"
#include "host/io/file.hpp"

namespace dagmill::io {

/// One format's side of RowReader, whose contracts it has.
class RowSource {
 public:
  virtual ~RowSource() = default;

  [[nodiscard]] virtual std::size_t columns() const = 0;
  [[nodiscard]] virtual std::optional<std::size_t> rows() const = 0;
  [[nodiscard]] virtual std::optional<double> progress() const = 0;
  virtual std::size_t read(MatrixView<float> rows) = 0;
  virtual std::size_t read(MatrixView<double> rows) = 0;
};

/// Requires a format other than `automatic`.
std::unique_ptr<RowSource> open_rows(InputFile file, const RowSchema& schema,
                                     const ReadOptions& options);
std::unique_ptr<RowSource> open_csv_rows(InputFile file, const RowSchema& schema,
                                         const ReadOptions& options);

/// Every row that is left. Memory follows the rows that come, not those that the file claims.
template <typename T>
Matrix<T> read_all(RowSource& source) {
  const std::size_t columns = source.columns();
  const std::size_t step = (std::size_t{1} << 16) / (columns + 1) + 1;
  std::vector<T> values;
  std::size_t rows = 0;
  for (std::size_t count = step; count == step; rows += count) {
    values.resize((rows + step) * columns);
    count = source.read(MatrixView<T>{values.data() + rows * columns, step, columns});
  }
  return Matrix<T>(MatrixView<T>{values.data(), rows, columns});
}

}  // namespace dagmill::io
