#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dagmill/architecture.hpp"
#include "dagmill/matrix.hpp"

// Files of rows. Any may be gzipped, and `-` is standard input or output. Everything here throws
// FileError if the operating system fails, and InputError, naming the file, the place and the
// cause, if the content is at fault.

namespace dagmill {

namespace io {
class RowSource;
}

enum class RowFormat : std::uint8_t { automatic, npy, csv, matrix_market, triples };

/// What a row has to be.
struct RowSchema {
  /// The numbers in a row, or 0 for as many as the file has.
  std::size_t columns = 0;
  /// One for each column, or none for `x[0]`, `x[1]`, ...
  std::vector<std::string> names{};
  /// If a row is one tensor, its shape: an array whose axes lie in another order is refused.
  Shape shape{};
  /// Whether a file of one column will do as well, as where targets may be class indices.
  bool or_one_column = false;
  /// The columns that hold integers, in rising order. Reading refuses to round one.
  std::vector<std::uint32_t> integer_columns{};
};

/// It lists no names for a tensor that is wider than any header, `limits::kLineCells`.
RowSchema input_schema(const Architecture& architecture);
/// An output is named after its tensor or its node, or else `y[0]`, `y[1]`, ...
RowSchema output_schema(const Architecture& architecture);
/// The targets of cross-entropy and accuracy: one column of labels, or one for each class. If the
/// architecture lists its `classes`, their labels name the columns.
RowSchema class_schema(const Architecture& architecture);

/// Throws InputError, naming the place, if `precision` would round a value of an integer input.
/// From 2⁵³ on, a double may already be rounded, and is refused too. `rows` lie on the host, and
/// may be a block of the whole that starts at the given place.
void check_integer_inputs(const Architecture& architecture, MatrixView<const double> rows,
                          Precision precision, std::size_t first_row = 0,
                          std::size_t first_column = 0);

/// For each column of the schema, the position of the label that names it; or nothing if no label
/// names any, and columns go in order. This is how headers, data frames and members are matched.
///
/// Letter case, blanks and underscores count only between spellings that differ in nothing else.
/// Other labels are passed over. Throws InputError if only some columns are named, or one twice;
/// but labels that are numbers and fit only some columns name none.
std::optional<std::vector<std::size_t>> match_columns(const RowSchema& schema,
                                                      std::span<const std::string> labels);

/// What is left unset is worked out from the file.
struct ReadOptions {
  RowFormat format = RowFormat::automatic;

  // CSV.
  std::optional<char> separator{};  ///< A space stands for any run of spaces and tabs.
  std::optional<char> decimal{};    ///< `.` or `,`. It holds for sparse files too.
  std::optional<bool> header{};     ///< Whether the first line is a header, whatever it holds.
  int threads = 1;

  /// Is told, a sentence at a time, what was left out or assumed.
  std::function<void(std::string_view)> notice{};
};

/// Reads rows from front to back. CSV and .npy in C order stream in constant memory; the other
/// forms are held as they are stored, and made into rows on demand.
class RowReader {
 public:
  explicit RowReader(const std::filesystem::path& path, const RowSchema& schema = {},
                     const ReadOptions& options = {});
  RowReader(RowReader&&) noexcept;
  RowReader& operator=(RowReader&&) noexcept;
  ~RowReader();

  [[nodiscard]] std::size_t columns() const;
  /// The rows that the file claims to have. CSV does not say.
  [[nodiscard]] std::optional<std::size_t> rows() const;
  /// The share that has been read, where that can be known.
  [[nodiscard]] std::optional<double> progress() const;

  /// Fills `rows`, which lie on the host, and returns their count, or less at the end of the file.
  std::size_t read(MatrixView<float> rows);
  std::size_t read(MatrixView<double> rows);

 private:
  std::unique_ptr<io::RowSource> source_;
};

/// A whole file. T is float or double. A sparse file whose empty rows or columns would take more
/// than `limits::kUnusedValues` is refused; RowReader streams it.
template <typename T>
Matrix<T> read_rows(const std::filesystem::path& path, const RowSchema& schema = {},
                    const ReadOptions& options = {});

struct WriteOptions {
  /// `npy` or `csv`. By default the name tells, and `.tsv` is parted by tabs.
  RowFormat format = RowFormat::automatic;
  /// For CSV: a name for each column, or none for no header.
  std::vector<std::string> header{};
  /// Makes the array [members, rows, columns]. In CSV, each member's rows follow the last one's.
  std::optional<std::size_t> members{};
  /// The count of rows, if known. It can save a pass through a temporary file.
  std::optional<std::size_t> rows{};
  int threads = 1;
};

/// Writes rows of float or double in constant memory, such that they read back to the same bits.
/// The file appears whole, on `commit`, or not at all; until then an existing one is untouched.
template <typename T>
class RowWriter {
 public:
  RowWriter(const std::filesystem::path& path, std::size_t columns, WriteOptions options = {});
  RowWriter(RowWriter&&) noexcept;
  RowWriter& operator=(RowWriter&&) noexcept;
  ~RowWriter();

  /// Appends rows that lie on the host.
  void write(MatrixView<const T> rows) { write(StackView<const T>{rows}); }
  /// Appends rows to every member.
  void write(StackView<const T> rows);
  void commit();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// A whole file.
void write_rows(const std::filesystem::path& path, MatrixView<const float> rows,
                WriteOptions options = {});
void write_rows(const std::filesystem::path& path, MatrixView<const double> rows,
                WriteOptions options = {});

/// Writes the categories of the Sparse DNN Graph Challenge: one a line, the number of each row that
/// is not all zero, counting from 1. The file appears as RowWriter's does.
class CategoryWriter {
 public:
  explicit CategoryWriter(const std::filesystem::path& path);
  CategoryWriter(CategoryWriter&&) noexcept;
  CategoryWriter& operator=(CategoryWriter&&) noexcept;
  ~CategoryWriter();

  void write(MatrixView<const float> rows);
  void write(MatrixView<const double> rows);
  void commit();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace dagmill
