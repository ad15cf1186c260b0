#include "host/io/csv_layout.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "dagmill/limits.hpp"
#include "host/graph/message.hpp"
#include "host/io/column_names.hpp"
#include "host/io/in_file.hpp"

namespace dagmill::io {
namespace {

constexpr std::size_t kSampleRecords = 200;
constexpr std::size_t kSampleBytes = std::size_t{1} << 15;
constexpr std::size_t kSampleRows = 2;

// One record of the sample, under one separator.
struct Line {
  std::size_t index = 0;  // Among the records.
  std::uint64_t number = 0;
  std::vector<std::string_view> cells;  // Without the empty ones at the end.
  std::size_t numbers = 0;
  std::size_t broken = 0;
  std::size_t words = 0;
  std::size_t names = 0;  // Of the schema's columns.
  bool comment = false;

  [[nodiscard]] bool is_text() const { return comment || numbers + broken == 0; }
  [[nodiscard]] bool has_point() const {
    return std::ranges::any_of(
        cells, [](std::string_view cell) { return cell.find('.') != std::string_view::npos; });
  }
  [[nodiscard]] bool is_clean() const { return !comment && words + broken == 0; }
};

class LayoutFinder {
 public:
  LayoutFinder(const std::string& name, const RowSchema& schema, const ReadOptions& options)
      : name_(name), schema_(schema), options_(options), names_(schema) {}

  CsvLayout find(std::span<const Record> records) {
    choose_separator(records);
    const std::size_t first_row = find_first_row();
    layout_.preamble = first_row < lines_.size() ? lines_[first_row].index
                       : lines_.empty()          ? 0
                                                 : lines_.back().index + 1;
    rows_ = std::span(lines_).subspan(first_row);
    const std::span<const Line> above = std::span(lines_).first(first_row);

    const auto named = std::ranges::max_element(above, {}, &Line::names);
    if (named != above.end() && named->names > 0) {
      place_by_name(*named);
    } else if (!above.empty() && above.back().is_clean() && names_.are_all_in(above.back().cells)) {
      place_by_name(above.back());
    } else {
      place_in_order(above.empty() ? nullptr : &above.back());
    }
    layout_.dialect.decimal = options_.decimal;
    return std::move(layout_);
  }

 private:
  template <typename... Parts>
  void notice(const Parts&... parts) const {
    if (options_.notice) options_.notice(concat(name_, ": ", parts...));
  }

  [[nodiscard]] bool names_all(const Line& line) const {
    return line.names > 0 && line.names == schema_.columns;
  }

  [[nodiscard]] std::vector<Line> sample(std::span<const Record> records, char separator) const {
    std::vector<Line> lines;
    std::size_t bytes = 0;
    std::size_t rows = 0;
    for (std::size_t index = 0; index < records.size() && lines.size() < kSampleRecords; ++index) {
      const std::string_view text = records[index].text;
      if (bytes > kSampleBytes && (rows >= kSampleRows || bytes > 256 * kSampleBytes)) break;
      bytes += text.size();
      Line line{.index = index, .number = records[index].line, .comment = is_comment(text)};
      split_cells(name_, {text.substr(line.comment ? 1 : 0), line.number}, separator, line.cells);
      const bool lone_cell = line.cells.size() == 1 && !line.comment;
      while (!line.cells.empty() && line.cells.back().empty()) line.cells.pop_back();
      if (line.cells.empty() && !lone_cell) continue;
      for (const std::string_view cell : line.cells) {
        const CellKind kind = classify(cell);
        line.numbers += kind == CellKind::number ? 1 : 0;
        line.broken += kind == CellKind::broken ? 1 : 0;
        line.words += kind == CellKind::word ? 1 : 0;
      }
      if (line.cells.empty()) line.broken = 1;  // pandas writes "" for a missing lone value.
      if (line.words + line.broken > 0) line.names = names_.count(line.cells);
      rows += line.is_text() ? 0 : 1;
      lines.push_back(std::move(line));
    }
    return lines;
  }

  // The best separator shows the header, or else makes the most numbers and the fewest words.
  void choose_separator(std::span<const Record> records) {
    const auto occurs = [&](char c) {
      const auto has = [c](const Record& record) {
        return record.text.find(c) != std::string_view::npos;
      };
      return std::ranges::any_of(records.first(std::min(records.size(), kSampleRecords)), has);
    };
    std::string candidates = options_.decimal == ',' && !occurs('"') ? ";\t| " : ",\t;| ";
    if (options_.separator) candidates = *options_.separator;

    std::optional<std::tuple<bool, std::size_t, std::size_t, std::int64_t>> best;
    for (const char separator : candidates) {
      if (best && !occurs(separator)) continue;
      std::vector<Line> lines = sample(records, separator);
      decltype(best)::value_type score;
      auto& [has_header, clean_numbers, numbers, tidiness] = score;
      for (const Line& line : lines) {
        has_header |= names_all(line) && line.cells.size() > 1;
        if (line.comment) continue;
        clean_numbers += line.is_clean() ? line.numbers : 0;
        numbers += line.numbers;
        tidiness -= static_cast<std::int64_t>(line.words + line.broken);
      }
      if (!best || score > *best) {
        best = score;
        lines_ = std::move(lines);
        layout_.dialect.separator = separator;
      }
    }
    if (!options_.separator && is_one_column_with_decimal_commas()) {
      layout_.dialect.separator = ';';
      lines_ = sample(records, ';');
    }
  }

  // A lone column shows no separator, so `1,5` may be one number or two. It is one if the header is
  // one cell, or if a part such as the `05` of `1,05` could be no number of its own.
  [[nodiscard]] bool is_one_column_with_decimal_commas() const {
    if (schema_.columns != 1 || layout_.dialect.separator != ',') return false;
    bool evidence = false;
    std::int64_t balance = 0;
    for (const Line& line : lines_) {
      if (line.is_text()) {
        evidence = line.cells.size() == 1;
        continue;
      }
      if (!line.is_clean() || line.cells.size() > 2 || line.has_point()) return false;
      balance += line.cells.size() == 2 ? 1 : -1;
      evidence |= line.cells.size() == 2 && line.cells[1].size() > 1 && line.cells[1][0] == '0';
    }
    return evidence && balance > 0;
  }

  // A line with a value in it is a row, even a faulty one, unless a header follows it.
  [[nodiscard]] std::size_t find_first_row() const {
    if (options_.header) return std::min<std::size_t>(*options_.header ? 1 : 0, lines_.size());
    const auto clean = std::ranges::find_if(lines_, [&](const Line& line) {
      return line.is_clean() && (line.numbers > 1 || schema_.columns <= 1);
    });
    const auto named =
        std::find_if(lines_.begin(), clean, [&](auto& line) { return names_all(line); });
    if (named != clean) return named - lines_.begin() + 1;

    std::size_t first_row = 0;
    for (auto line = lines_.begin(); line != clean; ++line) {
      if (line->is_text() || line->names > 0) {
        // Below a full header, a line of words is a faulty row.
        if (first_row > 0 && !line->comment && is_full_header(lines_[first_row - 1])) break;
        first_row = line - lines_.begin() + 1;
      } else if (line->words == 0 ? line->numbers > 0
                                  : classify(line->cells[0]) != CellKind::word) {
        break;
      }
    }
    const bool numbered = first_row < lines_.size() && is_numbered_header(first_row);
    return first_row + (numbered ? 1 : 0);
  }

  [[nodiscard]] bool is_full_header(const Line& line) const {
    return !line.comment && layout_.dialect.separator != ' ' && line.words > 1 &&
           line.words == schema_.columns;
  }

  // pandas heads unnamed columns 0, 1, 2, ... Without its index column, that looks like a row, as
  // does a header whose names are all numbers.
  [[nodiscard]] bool is_numbered_header(std::size_t index) const {
    const Line& line = lines_[index];
    const std::span<const Line> below = std::span(lines_).subspan(index + 1);
    if (line.cells.empty()) return false;
    const bool indexed = line.cells[0].empty();
    const auto cells = std::span(line.cells).subspan(indexed ? 1 : 0);
    bool counts_up = true;
    for (std::size_t column = 0; column < cells.size() && counts_up; ++column) {
      counts_up = cells[column] == std::to_string(column);
    }
    if (!counts_up && !names_.are_all_in(cells)) return false;
    if (indexed && schema_.columns > 0 && cells.size() != schema_.columns) return false;
    if (indexed) return below.empty() || (!below[0].cells.empty() && !below[0].cells[0].empty());
    if (index > 0 && !lines_[index - 1].comment && lines_[index - 1].words == cells.size()) {
      return false;  // The header is above it.
    }

    if (counts_up && stands_out(cells.size(), below)) {
      refuse(name_, ": line ", line.number, ", columns 1 to ", cells.size(),
             ": 0, 1, ... may be a row or the header that pandas writes. Say which with "
             "--input-header yes or no.");
    }
    notice("line ", line.number, " is taken as a row, but may be a header: ",
           counts_up ? "pandas numbers unnamed columns so" : "its numbers are the columns' names",
           ". Say which with --input-header yes or no.");
    return false;
  }

  // Whether 0, 1, ... in so many columns is too unlike the lines below to pass for one of them.
  static bool stands_out(std::size_t columns, std::span<const Line> below) {
    if (columns < 2 || below.empty() || below[0].cells.empty()) return false;
    const bool spelt_otherwise = std::ranges::all_of(below, [](const Line& row) {
      return std::ranges::none_of(row.cells, [](std::string_view cell) {
        return std::ranges::all_of(cell.substr(cell.starts_with('-') ? 1 : 0), is_digit);
      });
    });
    const bool counts_on = below[0].cells[0] == std::to_string(columns);
    return spelt_otherwise ? columns * below.size() >= 6 : columns >= 16 && !counts_on;
  }

  // Requires a header that names some column.
  void place_by_name(const Line& header) {
    const std::vector<std::size_t> order = in_file(concat(name_, ": line ", header.number), [&] {
      return names_.match(header.cells).value();
    });
    layout_.width = schema_.columns;
    layout_.places.assign(header.cells.size(), CsvLayout::kLeftOut);
    for (std::int32_t place = 0; place < std::ssize(order); ++place) {
      layout_.places[order[place]] = place;
    }
    std::string left_out;
    for (std::size_t column = 0; column < header.cells.size() && left_out.size() < 200; ++column) {
      const std::string_view cell = header.cells[column];
      if (layout_.places[column] < 0 && !cell.empty()) left_out += ", " + excerpt(cell);
    }
    if (!left_out.empty()) notice("columns left out: ", left_out.substr(2), ".");
  }

  // `above` is the line above the first row, if any: a header with other names, or a title.
  void place_in_order(const Line* above) {
    const Line* model = rows_.empty() ? above : &rows_[0];
    layout_.width = schema_.columns;
    if (model == nullptr) return;
    if (rows_.empty() && schema_.columns > 0 && above->words != schema_.columns &&
        above->numbers != schema_.columns) {
      refuse(name_, ": line ", above->number, ", column 1: no line up to here holds numbers.");
    }

    std::size_t count = std::max<std::size_t>(model->cells.size(), 1);
    const bool headed = above != nullptr && above->cells.size() >= count && !above->comment &&
                        (above->cells.size() == count || layout_.dialect.separator != ' ');
    if (headed && (above->cells.size() == schema_.columns || count == schema_.columns - 1)) {
      count = above->cells.size();
    }
    skip_margin_and_index(headed ? above : nullptr, count);

    if (schema_.columns == 0) layout_.width = count - layout_.places.size();
    check_width(*model, headed ? above : nullptr, count);
    for (std::size_t place = 0; place < layout_.width; ++place) {
      layout_.places.push_back(static_cast<std::int32_t>(place));
    }
    if (above != nullptr && !above->comment) {
      notice("line ", above->number, " is taken as a ",
             headed ? "header; the columns are taken in order." : "title.");
    }
  }

  // Places the first of `count` columns while they are empty, or have no name in the header.
  void skip_margin_and_index(const Line* header, std::size_t count) {
    const bool headed = header != nullptr;
    for (std::size_t column = 0; column + 1 < count; ++column) {
      const auto is_empty = [&](const Line& row) {
        return column >= row.cells.size() || row.cells[column].empty();
      };
      const bool unnamed = headed && (is_empty(*header) || header->cells[column] == "Unnamed: 0");
      const bool margin = std::ranges::all_of(rows_, is_empty) && (unnamed || !headed);
      if (margin ? count == schema_.columns : !unnamed) break;
      layout_.places.push_back(margin ? CsvLayout::kMargin : CsvLayout::kLeftOut);
    }
  }

  // Whether the columns that are left of `count`, as on `line`, can be the rows'.
  void check_width(const Line& line, const Line* header, std::size_t count) const {
    const std::size_t found = count - layout_.places.size();
    if (found < layout_.width && count == layout_.width &&
        layout_.places[0] == CsvLayout::kLeftOut) {
      refuse(name_, ": line ", header->number,
             ", column 1: a column without a name is an index, which leaves ", found, " of the ",
             layout_.width, " columns that are needed. If it holds values, give it a name.");
    }
    // Too few may be empty cells at the end of the line, which the rows' own check reports.
    if (found > layout_.width) {
      refuse_width(name_, line.number, count, count - found + layout_.width,
                   layout_.width == 1 && found == 2 && header == nullptr
                       ? " If the commas are decimal marks, say so with --decimal ','."
                       : concat(" To pick columns, give them a header with names like ",
                                excerpt(names_.name(0)), "."));
    }
  }

  const std::string& name_;
  const RowSchema& schema_;
  const ReadOptions& options_;
  ColumnNames names_;
  std::vector<Line> lines_;
  std::span<const Line> rows_;
  CsvLayout layout_;
};

bool has_one_column(const std::string& name, std::span<const Record> records, ReadOptions options) {
  options.notice = {};
  try {
    return LayoutFinder(name, {}, options).find(records).width == 1;
  } catch (const InputError&) {
    return false;  // The schema's names may yet make sense of it.
  }
}

}  // namespace

CsvLayout find_layout(const std::string& name, std::span<const Record> records,
                      const RowSchema& schema, const ReadOptions& options) {
  if (schema.columns > limits::kLineCells) {
    refuse(name, ": a row needs ", schema.columns, " numbers, and a line's limit is ",
           limits::kLineCells, " cells. Save the rows as .npy.");
  }
  const RowSchema any;
  const bool is_lone = schema.or_one_column && has_one_column(name, records, options);
  return LayoutFinder(name, is_lone ? any : schema, options).find(records);
}

void refuse_width(const std::string& name, std::uint64_t line, std::size_t found,
                  std::size_t expected, std::string_view advice) {
  refuse(name, ": line ", line, ", column ", std::min(found, expected) + 1, ": the line has ",
         found, found == 1 ? " column" : " columns", ", but needs ", expected, ".", advice);
}

}  // namespace dagmill::io
