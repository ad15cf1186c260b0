// Keeps the values of integer inputs from being rounded.

#include <algorithm>
#include <cmath>
#include <utility>

#include "host/graph/message.hpp"
#include "host/io/in_file.hpp"
#include "host/io/row_source.hpp"

namespace dagmill {
namespace {

// Up to these, every integer has a number of its own.
constexpr double kFloat32Integers = 0x1p24;
constexpr double kFloat64Integers = 0x1p53;

bool is_rounded(double number, Precision precision) {
  const double size = std::abs(number);
  if (size <= kFloat32Integers || !std::isfinite(size)) return false;
  return size >= kFloat64Integers ||
         (precision == Precision::float32 && static_cast<float>(number) != number);
}

[[noreturn]] void refuse_rounding(const RowSchema& schema, std::size_t row, std::size_t column,
                                  double number) {
  const std::string place =
      concat("row ", row, " (counting from 0), input '",
             schema.names.empty() ? concat("x[", column, "]") : schema.names[column], "': ");
  if (std::abs(number) >= kFloat64Integers) {
    refuse(place, "an integer near ", spell_exactly(number),
           " would be rounded: from 2^53 on, even float64 does not hold every integer");
  }
  refuse(place, "the integer ", spell_exactly(number), " would be rounded to ",
         spell_exactly(static_cast<float>(number)),
         " in float32; compute in the precision float64");
}

// `schema_of()` is called only to refuse.
template <typename SchemaOf>
void check(std::span<const std::uint32_t> columns, MatrixView<const double> rows,
           Precision precision, std::size_t first_row, std::size_t first_column,
           SchemaOf schema_of) {
  columns = {std::ranges::lower_bound(columns, first_column),
             std::ranges::lower_bound(columns, first_column + rows.columns)};
  for (std::size_t row = 0; row < rows.rows && !columns.empty(); ++row) {
    for (const std::uint32_t column : columns) {
      const double number = rows.row(row)[column - first_column];
      if (is_rounded(number, precision)) {
        refuse_rounding(schema_of(), first_row + row, column, number);
      }
    }
  }
}

// Reads another source's rows as doubles, and checks them before they are narrowed.
class CheckedRows final : public io::RowSource {
 public:
  CheckedRows(std::unique_ptr<RowSource> source, std::string name, RowSchema schema)
      : source_(std::move(source)), name_(std::move(name)), schema_(std::move(schema)) {}

  [[nodiscard]] std::size_t columns() const override { return source_->columns(); }
  [[nodiscard]] std::optional<std::size_t> rows() const override { return source_->rows(); }
  [[nodiscard]] std::optional<double> progress() const override { return source_->progress(); }
  void check_claims() override { source_->check_claims(); }

  std::size_t read(MatrixView<double> rows) override { return read(rows, Precision::float64); }
  std::size_t read(MatrixView<float> rows) override {
    wide_.resize(rows.rows * rows.columns);
    const MatrixView<double> wide{wide_.data(), rows.rows, rows.columns};
    const std::size_t count = read(wide, Precision::float32);
    for (std::size_t row = 0; row < count; ++row) {
      std::ranges::copy(wide.row(row), rows.row(row).begin());
    }
    return count;
  }

 private:
  std::size_t read(MatrixView<double> rows, Precision precision) {
    rows.rows = source_->read(rows);
    io::in_file(name_, [&] {
      check(schema_.integer_columns, rows, precision, done_, 0, [&] { return schema_; });
    });
    done_ += rows.rows;
    return rows.rows;
  }

  std::unique_ptr<RowSource> source_;
  std::string name_;
  RowSchema schema_;
  std::vector<double> wide_;
  std::size_t done_ = 0;
};

}  // namespace

std::unique_ptr<io::RowSource> io::checking_integers(std::unique_ptr<RowSource> source,
                                                     std::string name, const RowSchema& schema) {
  if (schema.integer_columns.empty()) return source;
  return std::make_unique<CheckedRows>(std::move(source), std::move(name), schema);
}

void check_integer_inputs(const Architecture& architecture, MatrixView<const double> rows,
                          Precision precision, std::size_t first_row, std::size_t first_column) {
  check(architecture.description().integer_inputs, rows, precision, first_row, first_column,
        [&] { return input_schema(architecture); });
}

}  // namespace dagmill
