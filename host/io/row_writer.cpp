#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "dagmill/printable.hpp"
#include "dagmill/rows.hpp"
#include "host/graph/message.hpp"
#include "host/io/descriptor.hpp"
#include "host/io/file.hpp"
#include "host/io/npy.hpp"
#include "host/io/parallel.hpp"
#include "host/io/system_failure.hpp"
#include "host/io/text.hpp"

namespace dagmill {
namespace io {
namespace {

// A temporary file without a name, written from front to back and then read in any order.
class Spool {
 public:
  Spool() {
    std::error_code error;
    std::string path = std::filesystem::temp_directory_path(error) / "dagmill-XXXXXX";
    const int descriptor = clear_of_streams(mkostemp(path.data(), O_CLOEXEC));
    if (descriptor < 0) system_failure(path, "create");
    unlink(path.c_str());
    file_.reset(fdopen(descriptor, "w+"));
    if (!file_) system_failure(path, "create");
    name_ = "the temporary file " + path;
  }

  template <typename T>
  void append(std::span<const T> values) {
    if (std::fwrite(values.data(), sizeof(T), values.size(), file_.get()) != values.size()) {
      system_failure(name_, "write");
    }
  }
  // `first` counts values.
  template <typename T>
  void read(std::size_t first, std::span<T> values) {
    if (fseeko(file_.get(), static_cast<off_t>(first * sizeof(T)), SEEK_SET) != 0) {
      system_failure(name_, "write");
    }
    if (std::fread(values.data(), sizeof(T), values.size(), file_.get()) != values.size()) {
      system_failure(name_, "read");
    }
  }

 private:
  struct Closer {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  std::string name_;
  std::unique_ptr<std::FILE, Closer> file_;
};

// Calls `function` with the rows' values, in as few spans as their stride allows.
template <typename T, typename Function>
void for_each_run(MatrixView<const T> rows, Function function) {
  if (rows.rows == 0 || rows.columns == 0) return;
  if (rows.stride == rows.columns) return function(std::span(rows.data, rows.rows * rows.columns));
  for (std::size_t row = 0; row < rows.rows; ++row) function(rows.row(row));
}

// Quoted where it has to be, and never a formula to a spreadsheet or a command to a terminal.
std::string header_cell(std::string_view name) {
  std::string cell = printable(name);
  const bool formula = cell.find_first_of("=+-@") == cell.find_first_not_of(' ');
  if (formula && !cell.empty() && !parse_number<double>(cell)) cell.insert(0, "'");
  if (cell.find_first_of(",;\" ") == std::string::npos) return cell;
  std::string quoted = "\"";
  for (const char c : cell) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

// The shortest digits that read back to the same bits. `text` is scratch space.
template <typename T>
std::string_view print(MatrixView<const T> rows, char separator, std::string& text) {
  constexpr std::size_t kLongest = sizeof("-2.2250738585072014e-308");
  text.resize(std::max(text.size(), rows.rows * (rows.columns * kLongest + 1)));
  char* at = text.data();
  for (std::size_t row = 0; row < rows.rows; ++row) {
    for (const T value : rows.row(row)) {
      at = std::to_chars(at, at + kLongest, value).ptr;
      *at++ = separator;
    }
    at -= rows.columns > 0 ? 1 : 0;
    *at++ = '\n';
  }
  return {text.data(), at};
}

RowFormat format_to_write(const std::filesystem::path& path, RowFormat format) {
  // CSV under one of these names would not open.
  const std::initializer_list<std::string_view> others = {
      ".h5", ".json", ".mat", ".mtx", ".npz", ".parquet", ".pt", ".safetensors", ".xls", ".xlsx"};
  const std::string extension = format_extension(path);
  if (format == RowFormat::automatic && std::ranges::count(others, extension) == 0) {
    return extension == ".npy" ? RowFormat::npy : RowFormat::csv;
  }
  if (format != RowFormat::npy && format != RowFormat::csv) {
    refuse(path.string(), ": rows are written as .npy or CSV.");
  }
  return format;
}

template <typename T>
void write_whole(const std::filesystem::path& path, MatrixView<const T> rows,
                 WriteOptions options) {
  options.rows = rows.rows;
  RowWriter<T> writer(path, rows.columns, std::move(options));
  writer.write(rows);
  writer.commit();
}

}  // namespace
}  // namespace io

// Rows go straight to the file where they can. They wait in a spool if they come in another order
// than the file's, as a stack's do, or if an .npy header that cannot be rewritten needs their
// count.
template <typename T>
class RowWriter<T>::Impl {
 public:
  Impl(const std::filesystem::path& path, std::size_t columns, WriteOptions options)
      : options_(std::move(options)),
        columns_(columns),
        npy_(io::format_to_write(path, options_.format) == RowFormat::npy),
        separator_(io::format_extension(path) == ".tsv" ? '\t' : ','),
        file_(path) {
    if (!options_.header.empty() && options_.header.size() != columns) {
      refuse(file_.name(), ": ", columns, " columns cannot have ", options_.header.size(),
             " names.");
    }
  }

  void write(StackView<const T> stack) {
    const std::size_t count = stack.first.rows;
    if (stack.members != members() || stack.first.columns != columns_ ||
        !stack.first.memory.is_host()) {
      refuse(file_.name(), ": expected host rows of shape [", members(), ", rows, ", columns_,
             "].");
    }
    if (count == 0) return;
    if (rows_ == 0) {
      const bool in_order = members() == 1 || options_.rows == count;
      if (in_order && (!npy_ || options_.rows || file_.can_rewrite())) {
        file_.write(header(options_.rows.value_or(0)));
      } else {
        spool_.emplace();
      }
    }
    for (std::size_t member = 0; member < members(); ++member) {
      if (spool_) {
        io::for_each_run(stack[member], [&](std::span<const T> run) { spool_->append(run); });
      } else {
        emit(stack[member]);
      }
    }
    if (spool_) spooled_counts_.push_back(count);
    rows_ += count;
  }

  void commit() {
    if (options_.rows.value_or(rows_) != rows_) {
      refuse(file_.name(), ": ", *options_.rows, " rows were announced, and ", rows_, " written.");
    }
    if (spool_ || rows_ == 0) {
      file_.write(header(rows_));
      emit_spool();
    } else if (npy_ && !options_.rows) {
      file_.rewrite_start(header(rows_));
    }
    file_.commit();
  }

 private:
  [[nodiscard]] std::size_t members() const { return options_.members.value_or(1); }

  [[nodiscard]] std::string header(std::size_t rows) const {
    if (npy_) {
      Shape shape = {static_cast<std::int64_t>(rows), static_cast<std::int64_t>(columns_)};
      if (options_.members) shape.insert(shape.begin(), static_cast<std::int64_t>(members()));
      return io::npy_header(sizeof(T) == 4 ? Precision::float32 : Precision::float64, shape);
    }
    std::string line;
    for (const std::string& name : options_.header) line += io::header_cell(name) + separator_;
    if (!line.empty()) line.back() = '\n';
    return line;
  }

  void emit(MatrixView<const T> rows) {
    if (npy_) {
      return io::for_each_run(rows, [&](std::span<const T> run) { file_.write_array(run); });
    }
    const std::size_t parts = io::text_threads(rows.rows * columns_, options_.threads);
    const std::size_t step = parts * ((std::size_t{1} << 17) / (columns_ + 1) + 1);
    scratch_.resize(std::max(parts, scratch_.size()));
    std::vector<std::string_view> texts(parts);
    for (std::size_t done = 0; done < rows.rows; done += step) {
      io::for_each_share(std::min(step, rows.rows - done), parts,
                         [&](std::size_t part, std::size_t first, std::size_t last) {
                           texts[part] = io::print(rows.slice(done + first, last - first),
                                                   separator_, scratch_[part]);
                         });
      for (const std::string_view text : texts) file_.write(text);
    }
  }

  void emit_spool() {
    std::vector<T> values;
    for (std::size_t member = 0; member < members(); ++member) {
      std::size_t rows_before = 0;
      for (const std::size_t count : spooled_counts_) {
        values.resize(count * columns_);
        if (!values.empty()) {
          spool_->read((rows_before * members() + member * count) * columns_, std::span(values));
        }
        emit({values.data(), count, columns_});
        rows_before += count;
      }
    }
  }

  WriteOptions options_;
  std::size_t columns_;
  bool npy_;
  char separator_;
  io::OutputFile file_;
  std::size_t rows_ = 0;
  std::optional<io::Spool> spool_;
  std::vector<std::size_t> spooled_counts_;  // The rows of each call, which holds every member's.
  std::vector<std::string> scratch_;
};

template <typename T>
RowWriter<T>::RowWriter(const std::filesystem::path& path, std::size_t columns,
                        WriteOptions options)
    : impl_(std::make_unique<Impl>(path, columns, std::move(options))) {}
template <typename T>
RowWriter<T>::RowWriter(RowWriter&&) noexcept = default;
template <typename T>
RowWriter<T>& RowWriter<T>::operator=(RowWriter&&) noexcept = default;
template <typename T>
RowWriter<T>::~RowWriter() = default;

template <typename T>
void RowWriter<T>::write(StackView<const T> rows) {
  impl_->write(rows);
}
template <typename T>
void RowWriter<T>::commit() {
  impl_->commit();
}

template class RowWriter<float>;
template class RowWriter<double>;

void write_rows(const std::filesystem::path& path, MatrixView<const float> rows,
                WriteOptions options) {
  io::write_whole(path, rows, std::move(options));
}
void write_rows(const std::filesystem::path& path, MatrixView<const double> rows,
                WriteOptions options) {
  io::write_whole(path, rows, std::move(options));
}

}  // namespace dagmill
