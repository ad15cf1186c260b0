#include "host/io/csv.hpp"

#include <algorithm>
#include <utility>

#include "host/graph/message.hpp"
#include "host/io/csv_layout.hpp"
#include "host/io/parallel.hpp"
#include "host/io/row_source.hpp"

namespace dagmill::io {
namespace {

class CsvRows final : public RowSource {
 public:
  CsvRows(InputFile file, const RowSchema& schema, const ReadOptions& options)
      : stream_(std::move(file), std::size_t{1} << (options.threads > 1 ? 22 : 18)),
        options_(options) {
    const std::span<const Record> block = stream_.next_block();
    if (block.empty()) refuse(name(), ": the file is empty.");
    layout_ = find_layout(name(), block, schema, options);
    if (layout_.preamble > 0) next_line_ = block[layout_.preamble - 1].line + 1;
    take_rows(block.subspan(layout_.preamble));
  }

  [[nodiscard]] std::size_t columns() const override { return layout_.width; }
  [[nodiscard]] std::optional<std::size_t> rows() const override { return std::nullopt; }
  [[nodiscard]] std::optional<double> progress() const override {
    return stream_.file().progress();
  }
  std::size_t read(MatrixView<float> rows) override { return read_rows(rows); }
  std::size_t read(MatrixView<double> rows) override { return read_rows(rows); }

 private:
  [[nodiscard]] const std::string& name() const { return stream_.file().name(); }

  // Leaves out comments, and the bare separators that a spreadsheet writes for an empty row.
  void take_rows(std::span<const Record> block) {
    const char separator = layout_.dialect.separator;
    const auto is_filler = [&](char c) { return c == separator || c == '"' || is_blank(c); };
    // In a column that is left out, `# ` may begin a label.
    const bool labelled = !layout_.places.empty() && layout_.places[0] == CsvLayout::kLeftOut;
    waiting_.clear();
    next_ = 0;
    for (const Record& record : block) {
      // In a lone column, a blank line is also how a spreadsheet writes an empty cell.
      if (layout_.places.size() == 1 && record.line > next_line_) tell_of_empty_row(next_line_);
      next_line_ = record.line + 1;

      const auto parted = [&] { return record.text.find(separator) != std::string_view::npos; };
      if (is_comment(record.text) && !(labelled && parted())) continue;
      if (!std::ranges::all_of(record.text, is_filler) || !parted()) {
        waiting_.push_back(record);
      } else {
        tell_of_empty_row(record.line);
      }
    }
    if (!layout_.dialect.decimal) find_decimal_mark();
  }

  // The first block that shows a mark settles it for the rest of the file.
  void find_decimal_mark() {
    const char separator = layout_.dialect.separator;
    DecimalMarkFinder finder(separator);
    std::vector<std::string_view> cells;
    for (const Record& record : waiting_) {
      const auto has = [&](char c) { return record.text.find(c) != std::string_view::npos; };
      if (!has('.') && !has(separator == ',' ? '"' : ',')) continue;
      split_cells(name(), record, separator, cells);
      cells.resize(layout_.places.size());
      for (std::size_t column = 0; column < cells.size(); ++column) {
        if (layout_.places[column] >= 0) finder.see(cells[column]);
      }
      if (finder.is_sure()) break;
    }
    layout_.dialect.decimal = finder.mark();
  }

  void tell_of_empty_row(std::uint64_t line) {
    if (!options_.notice || std::exchange(told_of_empty_row_, true)) return;
    options_.notice(concat(name(), ": empty rows are left out, the first on line ", line, "."));
  }

  template <typename T>
  std::size_t read_rows(MatrixView<T> rows) {
    std::size_t done = 0;
    while (done < rows.rows) {
      if (next_ == waiting_.size()) {
        const std::span<const Record> block = stream_.next_block();
        if (block.empty()) break;
        take_rows(block);
      }
      const std::size_t count = std::min(rows.rows - done, waiting_.size() - next_);
      for_each_share(count, text_threads(count * columns(), options_.threads),
                     [&](std::size_t /*part*/, std::size_t first, std::size_t last) {
                       std::vector<std::string_view> cells;
                       for (std::size_t index = first; index < last; ++index) {
                         const Record& record = waiting_[next_ + index];
                         T* row = rows.row(done + index).data();
                         if (!parse_plain(record.text, row)) parse_any(record, row, cells);
                       }
                     });
      next_ += count;
      done += count;
    }
    return done;
  }

  // The fast path, for bare numbers with decimal points. It gives up on anything else.
  template <typename T>
  bool parse_plain(std::string_view text, T* row) const {
    if (layout_.dialect.decimal == ',') return false;
    const char separator = layout_.dialect.separator;
    const char* at = text.data();
    const char* const end = at + text.size();
    bool first = true;
    for (const std::int32_t place : layout_.places) {
      if (!std::exchange(first, false) && (at == end || *at++ != separator)) return false;
      while (at != end && *at == ' ') ++at;
      if (place >= 0) {
        at = scan_number(at, end, row[place]);
        if (at == nullptr) return false;
      } else if (place == CsvLayout::kLeftOut) {
        while (at != end && *at != separator && *at != '"' && *at != '\t') ++at;
      }
    }
    return at == end;
  }

  template <typename T>
  void parse_any(const Record& record, T* row, std::vector<std::string_view>& cells) const {
    const std::vector<std::int32_t>& places = layout_.places;
    split_cells(name(), record, layout_.dialect.separator, cells);
    while (cells.size() > places.size() && cells.back().empty()) cells.pop_back();
    if (cells.size() != places.size()) {
      refuse_width(name(), record.line, cells.size(), places.size());
    }
    for (std::size_t column = 0; column < cells.size(); ++column) {
      const std::string_view cell = cells[column];
      if (places[column] >= 0) {
        const std::optional<T> value = parse_cell<T>(cell, layout_.dialect);
        if (!value) refuse_cell(record, column, fault_of(cell, layout_.dialect));
        row[places[column]] = *value;
      } else if (places[column] == CsvLayout::kMargin && !cell.empty()) {
        refuse_cell(record, column, excerpt(cell) + " stands where the first rows have nothing.");
      }
    }
  }

  [[noreturn]] void refuse_cell(const Record& record, std::size_t column,
                                const std::string& fault) const {
    refuse(name(), ": line ", record.line, ", column ", column + 1, ": ", fault);
  }

  RecordStream stream_;
  ReadOptions options_;
  CsvLayout layout_;
  std::vector<Record> waiting_;  // The rows of the current block.
  std::size_t next_ = 0;
  std::uint64_t next_line_ = 1;
  bool told_of_empty_row_ = false;
};

}  // namespace

std::unique_ptr<RowSource> open_csv_rows(InputFile file, const RowSchema& schema,
                                         const ReadOptions& options) {
  return std::make_unique<CsvRows>(std::move(file), schema, options);
}

Matrix<double> read_csv(InputFile file) {
  return read_all<double>(*open_csv_rows(std::move(file), {}, {}));
}

}  // namespace dagmill::io
