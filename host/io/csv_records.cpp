#include "host/io/csv_records.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "dagmill/limits.hpp"
#include "host/graph/message.hpp"
#include "host/io/text.hpp"

namespace dagmill::io {
namespace {

constexpr std::size_t kNone = std::string_view::npos;
constexpr std::size_t kFirstRecords = 4;

// The quote that closes the one at `open`. A doubled quote stands for itself.
std::size_t closing_quote(std::string_view text, std::size_t open) {
  std::size_t quote = text.find('"', open + 1);
  while (quote != kNone && text.substr(quote + 1).starts_with('"')) {
    quote = text.find('"', quote + 2);
  }
  return quote;
}

// The first line end outside quotes. A quote counts only where a cell could begin.
std::size_t find_record_end(std::string_view text, char line_end) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == line_end) return at;
    if (text[at] == '"' && (at == 0 || std::string_view(",;\t| ").find(text[at - 1]) != kNone)) {
      at = closing_quote(text, at);
      if (at == kNone) break;
    }
  }
  return kNone;
}

}  // namespace

RecordStream::RecordStream(InputFile file, std::size_t block_bytes) : file_(std::move(file)) {
  require_text(file_.name(), file_.peek(4096));
  if (file_.peek(kByteOrderMark.size()) == kByteOrderMark) {
    std::string mark(kByteOrderMark);
    file_.read(mark);
  }
  buffer_.resize(std::min<std::uint64_t>(block_bytes, file_.remaining().value_or(block_bytes) + 1));
}

std::span<const Record> RecordStream::next_block() {
  do {
    std::memmove(buffer_.data(), buffer_.data() + used_, filled_ - used_);
    filled_ -= used_;
    lines_before_ += lines_used_;
    fill();
    cut();
    // Too little in a full buffer means long lines, unless blank ones took the room.
    while (!at_end_ &&
           (records_.empty() ? used_ == 0 : at_start_ && records_.size() < kFirstRecords)) {
      if (buffer_.size() > limits::kLineBytes) {
        if (!records_.empty()) break;
        refuse(file_.name(), ": line ", lines_before_ + 1, " is longer than the limit of ",
               limits::kLineBytes >> 20, " MiB, or opens a quote that it does not close.");
      }
      buffer_.resize(std::min<std::uint64_t>(2 * buffer_.size(), limits::kLineBytes + 1));
      fill();
      cut();
    }
  } while (records_.empty() && !at_end_);
  at_start_ = false;
  return records_;
}

void RecordStream::fill() {
  if (at_end_) return;
  filled_ += file_.read(std::span(buffer_).subspan(filled_));
  at_end_ = filled_ < buffer_.size();
}

void RecordStream::cut() {
  const std::string_view text(buffer_.data(), filled_);
  if (at_start_) {
    const bool classic_mac = text.find('\n') == kNone && text.find('\r') < text.size() - 1;
    line_end_ = classic_mac ? '\r' : '\n';
  }
  const bool quoted = text.find('"') != kNone;
  records_.clear();
  used_ = 0;
  lines_used_ = 0;
  while (used_ < text.size()) {
    const std::string_view rest = text.substr(used_);
    const std::size_t end = quoted ? find_record_end(rest, line_end_) : rest.find(line_end_);
    if (end == kNone && !at_end_) break;
    std::string_view record = rest.substr(0, end);
    used_ = std::min(used_ + record.size() + 1, text.size());
    const std::uint64_t line = lines_before_ + ++lines_used_;
    if (quoted) lines_used_ += std::ranges::count(record, line_end_);
    while (record.ends_with('\r')) record.remove_suffix(1);
    if (!trim(record).empty()) records_.push_back({record, line});
  }
}

void split_cells(const std::string& file_name, Record record, char separator,
                 std::vector<std::string_view>& cells) {
  const auto parts = [&](char c) { return separator == ' ' ? is_blank(c) : c == separator; };
  const std::string_view text = separator == ' ' ? trim(record.text) : record.text;
  cells.clear();
  for (std::size_t at = 0; at <= text.size(); ++at) {
    while (at < text.size() && is_blank(text[at]) && (separator == ' ' || !parts(text[at]))) {
      ++at;
    }
    if (cells.size() == limits::kLineCells) {
      refuse(file_name, ": line ", record.line, " is past the limit of ", limits::kLineCells,
             " cells.");
    }
    const std::size_t first = at;
    const std::size_t close = text.substr(at).starts_with('"') ? closing_quote(text, at) : kNone;
    if (close != kNone) at = close;
    while (at < text.size() && !parts(text[at])) ++at;
    const std::string_view cell = trim(text.substr(first, at - first));
    const bool quoted = close == first + cell.size() - 1 && !cell.empty();
    cells.push_back(quoted ? trim(cell.substr(1, cell.size() - 2)) : cell);
  }
}

}  // namespace dagmill::io
