#include "host/io/sparse.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <utility>

#include "dagmill/limits.hpp"
#include "host/graph/message.hpp"
#include "host/io/csv_dialect.hpp"
#include "host/io/text.hpp"

namespace dagmill::io {
namespace {

constexpr auto kLargestIndex = static_cast<std::uint32_t>(limits::kValues);

// Walks the lines that hold something, and splits each into its fields.
class Lines {
 public:
  // The name and the text outlive it.
  Lines(std::string_view name, std::string_view text, std::optional<char> decimal)
      : name_(name), rest_(text), dialect_{.decimal = decimal} {
    require_text(std::string(name), text);
    if (rest_.starts_with(kByteOrderMark)) rest_.remove_prefix(kByteOrderMark.size());
  }

  // Comments are skipped unless asked for.
  bool next(bool comments = false) {
    while (!rest_.empty()) {
      ++number_;
      line_ = trim(take_line(rest_));
      if (!comments && (line_.starts_with('%') || line_.starts_with('#'))) continue;
      split();
      if (count_ > 0) return true;
    }
    return false;
  }

  [[nodiscard]] std::size_t bytes_left() const { return rest_.size(); }
  [[nodiscard]] std::size_t count() const { return count_; }
  [[nodiscard]] std::string_view operator[](std::size_t field) const { return fields_[field]; }

  template <typename... Parts>
  [[noreturn]] void fail(const Parts&... parts) const {
    refuse(name_, ": line ", std::max<std::uint64_t>(number_, 1), ": ", parts...);
  }
  void expect_fields(std::size_t count, const char* meaning) const {
    if (count_ != count) fail("expected ", meaning, ", but found ", excerpt(line_), ".");
  }

  [[nodiscard]] double number(std::size_t field) {
    const std::string_view text = fields_[field];
    std::uint32_t whole = 0;  // Most fields are, and this is much faster.
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), whole);
    if (error == std::errc{} && end == text.data() + text.size()) return whole;
    if (!dialect_.decimal && !std::exchange(has_sought_mark_, true)) find_decimal_mark();
    const std::optional<double> value = parse_cell<double>(text, dialect_);
    if (!value) fail("in column ", field + 1, ", ", fault_of(text, dialect_));
    return *value;
  }
  // numpy.savetxt writes indices as 1.000e+00, so any whole number will do.
  [[nodiscard]] std::uint64_t whole(std::size_t field, std::uint64_t least, std::uint64_t most,
                                    const char* meaning) {
    const double value = number(field);
    if (value >= static_cast<double>(least) && value <= static_cast<double>(most)) {
      const auto result = static_cast<std::uint64_t>(value);
      if (static_cast<double>(result) == value) return result;
    }
    fail("the ", meaning, " is ", excerpt(fields_[field]), ", but must be a whole number from ",
         least, " to ", most, ".");
  }
  [[nodiscard]] SparseMatrix::Entry entry(std::uint32_t rows, std::uint32_t columns) {
    return {static_cast<std::uint32_t>(whole(0, 1, rows, "row") - 1),
            static_cast<std::uint32_t>(whole(1, 1, columns, "column") - 1),
            count_ > 2 ? number(2) : 1.0};
  }

 private:
  // Looks at this line and those below it.
  void find_decimal_mark() {
    DecimalMarkFinder finder(line_.find(';') != std::string_view::npos ? ';' : ' ');
    Lines ahead = *this;
    do {
      for (std::size_t field = 0; field < std::min(ahead.count_, fields_.size()); ++field) {
        finder.see(ahead[field]);
      }
    } while (!finder.is_sure() && ahead.next());
    dialect_.decimal = finder.mark();
  }

  // Commas part the fields only if one ends the first; otherwise they are decimal commas.
  void split() {
    const char* at = line_.data();
    const char* const last = at + line_.size();
    const auto skip_padding = [&] {
      while (at != last && (is_blank(*at) || *at == '"')) ++at;
    };
    bool commas = true;
    const auto at_separator = [&] { return at != last && (*at == ';' || (*at == ',' && commas)); };
    count_ = 0;
    skip_padding();
    for (std::size_t field = 0; at != last; ++field) {
      const char* first = at;
      while (at != last && !is_blank(*at) && *at != '"' && !at_separator()) ++at;
      if (field < fields_.size()) fields_[field] = {first, at};
      if (at != first) count_ = field + 1;
      skip_padding();
      if (field == 0) commas = at != last && *at == ',';
      if (at_separator()) ++at;
      skip_padding();
    }
  }

  std::string_view name_;
  std::string_view rest_;
  Dialect dialect_;
  bool has_sought_mark_ = false;
  std::string_view line_;
  std::uint64_t number_ = 0;
  std::array<std::string_view, 5> fields_;
  std::size_t count_ = 0;
};

struct Banner {
  bool coordinate = true;
  bool pattern = false;
  double mirror = 0;  // The factor for an entry's mirror image, or 0 if it has none.
};

Banner read_banner(Lines& lines) {
  const auto word = [&](std::size_t field) { return lower_case(std::string(lines[field])); };
  if (!lines.next(true) || lines.count() != 5 || word(0) != kMatrixMarketBanner ||
      word(1) != "matrix") {
    lines.fail(
        "a Matrix Market file begins like \"%%MatrixMarket matrix coordinate real general\".");
  }
  const auto choose = [&](std::size_t field, std::initializer_list<std::string_view> choices) {
    std::string choice = word(field);
    if (std::ranges::find(choices, choice) == choices.end()) {
      lines.fail("a Matrix Market file marked ", excerpt(choice),
                 " cannot be read as real numbers.");
    }
    return choice;
  };
  Banner banner;
  banner.coordinate = choose(2, {"coordinate", "array"}) == "coordinate";
  banner.pattern =
      choose(3, {"real", "double", "integer", "unsigned-integer", "pattern"}) == "pattern";
  const std::string symmetry = choose(4, {"general", "symmetric", "skew-symmetric", "hermitian"});
  if (symmetry != "general") banner.mirror = symmetry == "skew-symmetric" ? -1 : 1;
  if (banner.pattern && !banner.coordinate) lines.fail("an array cannot be a pattern.");
  return banner;
}

// Triples are taken by position, so a header such as `target,source,weight` must not pass.
void check_header_order(const Lines& header) {
  constexpr std::array<std::string_view, 3> kWords = {
      " row source src from ", " column col destination dst target to ", " value weight "};
  if (header.count() != kWords.size()) return;
  std::size_t reached = 0;
  for (std::size_t field = 0; field < kWords.size(); ++field) {
    const std::string word = ' ' + lower_case(std::string(header[field])) + ' ';
    for (std::size_t place = 0; place < kWords.size(); ++place) {
      if (kWords[place].find(word) == std::string_view::npos) continue;
      if (place < reached) {
        header.fail("the header's order has to be row (source), column (destination), value.");
      }
      reached = place;
    }
  }
}

}  // namespace

SparseMatrix read_matrix_market(InputFile file, std::optional<char> decimal) {
  const std::string text = file.read_rest();
  Lines lines(file.name(), text, decimal);
  const Banner banner = read_banner(lines);
  if (!lines.next()) lines.fail("the file is cut off before the line that gives its size.");
  lines.expect_fields(banner.coordinate ? 3 : 2, "the size of the matrix");
  SparseMatrix matrix;
  matrix.rows = static_cast<std::uint32_t>(lines.whole(0, 0, kLargestIndex, "row count"));
  matrix.columns = static_cast<std::uint32_t>(lines.whole(1, 0, kLargestIndex, "column count"));
  if (banner.mirror != 0 && matrix.rows != matrix.columns) {
    lines.fail("a symmetric matrix must be square.");
  }

  // An array goes down each column: from the top, the diagonal, or if skew just below that.
  const std::uint32_t skew = banner.mirror < 0 ? 1 : 0;
  const std::uint64_t side = matrix.rows;
  const std::uint64_t count = banner.coordinate ? lines.whole(2, 0, limits::kEdges, "entry count")
                              : banner.mirror == 0 ? side * matrix.columns
                                                   : side * (side + 1) / 2 - side * skew;
  SparseMatrix::Entry next_in_array = {skew, 0, 0};

  if (count <= lines.bytes_left() / 4 && banner.coordinate) matrix.entries.reserve(count);
  for (std::uint64_t done = 0; done < count; ++done) {
    if (!lines.next()) lines.fail("the file is cut off after ", done, " of ", count, " entries.");
    SparseMatrix::Entry entry = next_in_array;
    if (banner.coordinate) {
      lines.expect_fields(banner.pattern ? 2 : 3,
                          banner.pattern ? "a row and a column" : "a row, a column and a value");
      entry = lines.entry(matrix.rows, matrix.columns);
    } else {
      lines.expect_fields(1, "one value");
      entry.value = lines.number(0);
      if (++next_in_array.row == matrix.rows) {
        ++next_in_array.column;
        next_in_array.row = banner.mirror == 0 ? 0 : next_in_array.column + skew;
      }
      if (entry.value == 0) continue;
    }
    matrix.entries.push_back(entry);
    if (banner.mirror != 0 && entry.row != entry.column) {
      matrix.entries.push_back({entry.column, entry.row, banner.mirror * entry.value});
    }
  }
  if (lines.next()) lines.fail("the file goes on after the ", count, " entries that it announces.");
  return matrix;
}

SparseMatrix read_triples(InputFile file, std::optional<char> decimal) {
  const std::string text = file.read_rest();
  Lines lines(file.name(), text, decimal);
  SparseMatrix matrix;
  while (lines.next()) {
    // Above the first entry, a line that begins with two words is a title or a header.
    const auto is_word = [&](std::size_t field) {
      return field >= lines.count() || !parse_number<double>(lines[field]);
    };
    if (matrix.entries.empty() && is_word(0) && (is_word(1) || lines.count() != 3)) {
      check_header_order(lines);
      continue;
    }
    lines.expect_fields(3, "a row, a column and a value");
    const SparseMatrix::Entry entry = lines.entry(kLargestIndex, kLargestIndex);
    matrix.rows = std::max(matrix.rows, entry.row + 1);
    matrix.columns = std::max(matrix.columns, entry.column + 1);
    matrix.entries.push_back(entry);
  }
  if (matrix.entries.empty()) lines.fail("no line holds a row, a column and a value.");
  return matrix;
}

}  // namespace dagmill::io
