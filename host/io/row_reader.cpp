#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "dagmill/limits.hpp"
#include "dagmill/rows.hpp"
#include "host/graph/message.hpp"
#include "host/io/column_names.hpp"
#include "host/io/npy.hpp"
#include "host/io/row_source.hpp"
#include "host/io/sparse.hpp"
#include "host/io/text.hpp"

namespace dagmill {
namespace io {
namespace {

// A format that knows its size. `Derived::fill(rows)` writes the rows from `position()` on.
template <typename Derived>
class CountedRows : public RowSource {
 public:
  [[nodiscard]] std::size_t columns() const override { return columns_; }
  [[nodiscard]] std::optional<std::size_t> rows() const override { return rows_; }
  [[nodiscard]] std::optional<double> progress() const override {
    return rows_ == 0 ? 1 : static_cast<double>(position_) / static_cast<double>(rows_);
  }
  std::size_t read(MatrixView<float> rows) override { return advance(rows); }
  std::size_t read(MatrixView<double> rows) override { return advance(rows); }

 protected:
  void set_size(std::size_t rows, std::size_t columns) {
    rows_ = rows;
    columns_ = columns;
  }
  [[nodiscard]] std::size_t position() const { return position_; }

 private:
  template <typename T>
  std::size_t advance(MatrixView<T> rows) {
    rows.rows = std::min(rows.rows, rows_ - position_);
    if (rows.rows > 0) static_cast<Derived*>(this)->fill(rows);
    position_ += rows.rows;
    return rows.rows;
  }

  std::size_t rows_ = 0;
  std::size_t columns_ = 0;
  std::size_t position_ = 0;
};

bool accepts(const RowSchema& schema, std::size_t columns) {
  return schema.columns == 0 || columns == schema.columns || (schema.or_one_column && columns == 1);
}

Shape without_ones(std::span<const std::int64_t> shape) {
  Shape kept(shape.begin(), shape.end());
  std::erase(kept, 1);
  return kept;
}

class NpyRows final : public CountedRows<NpyRows> {
 public:
  NpyRows(InputFile file, const RowSchema& schema) : array_(std::move(file)) {
    const std::span<const std::int64_t> shape = array_.shape();
    const std::span<const std::int64_t> row = shape.subspan(shape.empty() ? 0 : 1);
    const double width = std::accumulate(row.begin(), row.end(), 1.0, std::multiplies());
    const Shape wanted = without_ones(schema.shape);
    const auto misfit = [&](const auto&... cause) {
      refuse(array_.name(), ": the array has shape ", to_string(shape), ", but ", cause...);
    };
    if (width > limits::kValues) misfit("a row can hold at most ", limits::kValues, " numbers.");

    if (accepts(schema, static_cast<std::size_t>(width))) {
      // The same count in another arrangement is most likely an image with its channels last.
      const Shape given = without_ones(row);
      if (given.size() > 1 && wanted.size() > 1 && given != wanted) {
        misfit("a row has to be ", to_string(schema.shape), ". Transpose it to that order.");
      }
      set_size(shape.empty() ? 1 : shape[0], static_cast<std::size_t>(width));
    } else if (array_.remaining() == schema.columns &&
               (shape.size() == 1 || (wanted.size() > 1 && without_ones(shape) == wanted))) {
      set_size(1, schema.columns);
    } else if (shape.size() == 1 && shape[0] == 0) {
      set_size(0, schema.columns);
    } else {
      misfit("it has to be [rows, ", schema.columns, "].");
    }
  }

  // Rows are held as they come, so only the width of one is taken on trust.
  void check_claims() override {
    if (columns() > limits::kUnusedValues) array_.check_remaining();
  }

  template <typename T>
  void fill(MatrixView<T> rows) {
    if (rows.stride == rows.columns) {
      array_.read(std::span(rows.data, rows.rows * rows.columns));
    } else {
      for (std::size_t row = 0; row < rows.rows; ++row) array_.read(rows.row(row));
    }
  }

 private:
  NpyReader array_;
};

// Holds the entries sorted into buckets of 2^shift rows. A bucket is one row, unless the file
// claims more rows than it has entries: memory follows the entries alone.
class SparseRows final : public CountedRows<SparseRows> {
 public:
  SparseRows(std::string name, const SparseMatrix& matrix, std::size_t columns)
      : name_(std::move(name)), entries_(matrix.entries.size()) {
    set_size(matrix.rows, columns);
    while ((matrix.rows >> shift_) > entries_.size()) ++shift_;
    starts_.resize((matrix.rows >> shift_) + 3);
    for (const Entry& entry : matrix.entries) ++starts_[(entry.row >> shift_) + 2];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for (const Entry& entry : matrix.entries) {
      entries_[starts_[(entry.row >> shift_) + 1]++] = entry;
    }
  }

  void check_claims() override {
    const std::size_t count = rows().value_or(0);
    const auto at_least_empty = [&](std::size_t all) {
      return all - std::min(all, entries_.size());
    };
    if (std::max(at_least_empty(count) * columns(), at_least_empty(columns())) >
        limits::kUnusedValues) {
      refuse(name_, ": the file claims ", count, " rows of ", columns(),
             " numbers, but gives only ", entries_.size(),
             " of them. Here all rows are held in memory, and empty ones may take ",
             limits::kUnusedValues, " numbers at most.");
    }
  }

  template <typename T>
  void fill(MatrixView<T> rows) {
    for (std::size_t row = 0; row < rows.rows; ++row) std::ranges::fill(rows.row(row), T{0});
    const std::size_t last = starts_[((position() + rows.rows - 1) >> shift_) + 1];
    for (std::size_t index = starts_[position() >> shift_]; index < last; ++index) {
      const Entry& entry = entries_[index];
      const std::size_t row = entry.row - position();  // Wraps around for earlier rows.
      if (row < rows.rows) rows.row(row)[entry.column] += static_cast<T>(entry.value);
    }
  }

 private:
  using Entry = SparseMatrix::Entry;

  std::string name_;
  std::vector<Entry> entries_;
  std::vector<std::size_t> starts_;
  int shift_ = 0;
};

std::unique_ptr<RowSource> open_sparse_rows(InputFile file, const RowSchema& schema,
                                            const ReadOptions& options) {
  const std::string name = file.name();
  const bool triples = options.format == RowFormat::triples;
  const SparseMatrix matrix =
      (triples ? read_triples : read_matrix_market)(std::move(file), options.decimal);
  const std::size_t columns = accepts(schema, matrix.columns) ? matrix.columns : schema.columns;
  if (triples ? matrix.columns > columns : matrix.columns != columns) {
    refuse(name, triples ? ": an entry lies in column " : ": the matrix's width is ",
           matrix.columns, ", but a row has to have ", columns, " numbers.");
  }
  return std::make_unique<SparseRows>(name, matrix, columns);
}

// Triples look like a table of three columns, so only their name can tell them.
RowFormat tell_format(const std::filesystem::path& path, InputFile& file) {
  const std::string start = lower_case(std::string(file.peek(32)));
  const std::string extension = format_extension(path);
  if (file.peek(kNpyMagic.size()) == kNpyMagic || extension == ".npy" || extension == ".npz") {
    return RowFormat::npy;
  }
  if (start.find(kMatrixMarketBanner) != std::string::npos || extension == ".mtx") {
    return RowFormat::matrix_market;
  }
  const bool images = lower_case(path.filename().string()).starts_with("sparse-images-");
  return images ? RowFormat::triples : RowFormat::csv;
}

std::unique_ptr<RowSource> open_path(const std::filesystem::path& path, const RowSchema& schema,
                                     ReadOptions options) {
  check_schema(schema);
  InputFile file(path);
  if (options.format == RowFormat::automatic) options.format = tell_format(path, file);
  std::string name = file.name();
  return checking_integers(open_rows(std::move(file), schema, options), std::move(name), schema);
}

template <typename T>
std::size_t read_checked(RowSource& source, MatrixView<T> rows) {
  if (rows.columns != source.columns() || !rows.memory.is_host()) {
    refuse("rows are read into host memory with ", source.columns(), " columns.");
  }
  return source.read(rows);
}

}  // namespace

std::unique_ptr<RowSource> open_rows(InputFile file, const RowSchema& schema,
                                     const ReadOptions& options) {
  if (options.format == RowFormat::npy) return std::make_unique<NpyRows>(std::move(file), schema);
  if (options.format == RowFormat::csv) return open_csv_rows(std::move(file), schema, options);
  return open_sparse_rows(std::move(file), schema, options);
}

}  // namespace io

RowReader::RowReader(const std::filesystem::path& path, const RowSchema& schema,
                     const ReadOptions& options)
    : source_(io::open_path(path, schema, options)) {}
RowReader::RowReader(RowReader&&) noexcept = default;
RowReader& RowReader::operator=(RowReader&&) noexcept = default;
RowReader::~RowReader() = default;

std::size_t RowReader::columns() const { return source_->columns(); }
std::optional<std::size_t> RowReader::rows() const { return source_->rows(); }
std::optional<double> RowReader::progress() const { return source_->progress(); }
std::size_t RowReader::read(MatrixView<float> rows) { return io::read_checked(*source_, rows); }
std::size_t RowReader::read(MatrixView<double> rows) { return io::read_checked(*source_, rows); }

template <typename T>
Matrix<T> read_rows(const std::filesystem::path& path, const RowSchema& schema,
                    const ReadOptions& options) {
  return io::read_all<T>(*io::open_path(path, schema, options));
}

template Matrix<float> read_rows(const std::filesystem::path&, const RowSchema&,
                                 const ReadOptions&);
template Matrix<double> read_rows(const std::filesystem::path&, const RowSchema&,
                                  const ReadOptions&);

}  // namespace dagmill
