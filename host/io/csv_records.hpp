#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "host/io/file.hpp"

namespace dagmill::io {

/// One line of CSV without its ending, or several if a quoted cell spans them.
struct Record {
  std::string_view text;
  std::uint64_t line;  ///< Counted from 1.
};

/// Cuts a file into records, a block at a time. Blank lines are left out.
class RecordStream {
 public:
  RecordStream(InputFile file, std::size_t block_bytes);

  [[nodiscard]] const InputFile& file() const { return file_; }
  /// Valid until the next call, and empty only at the end of the file. The first block reaches
  /// past a title and a header, however long the lines are.
  std::span<const Record> next_block();

 private:
  void fill();
  void cut();

  InputFile file_;
  std::string buffer_;
  std::size_t filled_ = 0;
  std::size_t used_ = 0;  ///< Where the last block's records end.
  std::uint64_t lines_before_ = 0;
  std::uint64_t lines_used_ = 0;
  bool at_start_ = true;
  bool at_end_ = false;
  char line_end_ = '\n';
  std::vector<Record> records_;
};

/// Replaces `cells` by those of `record`, without their blanks and outer quotes. A space as the
/// separator stands for any run of blanks. Throws InputError past `limits::kLineCells`.
void split_cells(const std::string& file_name, Record record, char separator,
                 std::vector<std::string_view>& cells);

}  // namespace dagmill::io
