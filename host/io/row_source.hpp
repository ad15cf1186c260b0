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
  /// Throws InputError if holding every row would take much memory on the file's word alone.
  virtual void check_claims() {}
};

/// Requires a format other than `automatic`.
std::unique_ptr<RowSource> open_rows(InputFile file, const RowSchema& schema,
                                     const ReadOptions& options);
std::unique_ptr<RowSource> open_csv_rows(InputFile file, const RowSchema& schema,
                                         const ReadOptions& options);

/// `source`, refusing to round a value in one of the schema's `integer_columns`.
std::unique_ptr<RowSource> checking_integers(std::unique_ptr<RowSource> source, std::string name,
                                             const RowSchema& schema);

/// Every row that is left. Memory follows the rows that come, not those that the file claims.
template <typename T>
Matrix<T> read_all(RowSource& source) {
  source.check_claims();
  const std::size_t columns = source.columns();
  if (columns == 0 || source.rows() == 0) return {source.rows().value_or(0), columns};
  const std::size_t step = (std::size_t{1} << 16) / columns + 1;
  std::vector<T> values;
  std::size_t rows = 0;
  for (std::size_t count = step; count == step && rows != source.rows(); rows += count) {
    values.resize((rows + step) * columns);
    count = source.read(MatrixView<T>{values.data() + rows * columns, step, columns});
  }
  return Matrix<T>(MatrixView<T>{values.data(), rows, columns});
}

}  // namespace dagmill::io
