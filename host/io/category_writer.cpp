#include <algorithm>
#include <string>

#include "dagmill/rows.hpp"
#include "host/graph/message.hpp"
#include "host/io/file.hpp"

namespace dagmill {

class CategoryWriter::Impl {
 public:
  explicit Impl(const std::filesystem::path& path) : file_(text_path(path)) {}

  template <typename T>
  void write(MatrixView<const T> rows) {
    for (std::size_t row = 0; row < rows.rows; ++row) {
      ++rows_;
      if (std::ranges::any_of(rows.row(row), [](T value) { return value != 0; })) {
        file_.write(std::to_string(rows_) + '\n');
      }
    }
  }
  void commit() { file_.commit(); }

 private:
  static std::filesystem::path text_path(const std::filesystem::path& path) {
    if (io::format_extension(path) == ".npy") {
      refuse(path.string(), ": categories are written as text. Name the file .tsv or .csv.");
    }
    return path;
  }

  io::OutputFile file_;
  std::size_t rows_ = 0;
};

CategoryWriter::CategoryWriter(const std::filesystem::path& path)
    : impl_(std::make_unique<Impl>(path)) {}
CategoryWriter::CategoryWriter(CategoryWriter&&) noexcept = default;
CategoryWriter& CategoryWriter::operator=(CategoryWriter&&) noexcept = default;
CategoryWriter::~CategoryWriter() = default;

void CategoryWriter::write(MatrixView<const float> rows) { impl_->write(rows); }
void CategoryWriter::write(MatrixView<const double> rows) { impl_->write(rows); }
void CategoryWriter::commit() { impl_->commit(); }

}  // namespace dagmill
