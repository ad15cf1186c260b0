#include "host/cli/terminal.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <initializer_list>
#include <system_error>

#include "dagmill/errors.hpp"
#include "dagmill/printable.hpp"

namespace dagmill::cli {
namespace {

constexpr const char* kClearLine = "\r\x1b[K";

// Three digits, in the first unit that needs no more.
std::string scaled(double value, double step, std::initializer_list<std::string_view> units) {
  const std::string_view* unit = units.begin();
  for (; value >= 999.5 && unit + 1 != units.end(); ++unit) value /= step;
  return fmt::format("{:.{}f} {}", value, value < 9.995 ? 2 : value < 99.95 ? 1 : 0, *unit);
}

}  // namespace

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw FileError("standard output: cannot write: " + std::generic_category().message(errno));
  }
}

// Later lines are indented, so that a name cannot pose as a message of its own.
void notify(std::string_view message) {
  std::string text = "dagmill: ";
  for (std::size_t end = 0; (end = message.find('\n')) != std::string_view::npos;) {
    text += printable(message.substr(0, end)) + "\n  ";
    message.remove_prefix(end + 1);
  }
  std::fputs((text + printable(message) + "\n").c_str(), stderr);
}

std::string table(const std::vector<std::vector<std::string>>& rows, std::size_t text_columns,
                  std::size_t closing_columns) {
  std::vector<std::size_t> widths;
  for (const std::vector<std::string>& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], printable(row[column]).size());
    }
  }
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::string cell = printable(row[column]);
      const std::string padding(widths[column] - cell.size(), ' ');
      const bool is_text = column < text_columns || column + closing_columns >= widths.size();
      line += (is_text ? cell + padding : padding + cell) + "  ";
    }
    text += line.erase(line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

std::string format_count(std::uint64_t count) { return fmt::to_string(fmt::group_digits(count)); }

std::string format_bytes(std::uint64_t bytes) {
  if (bytes < 1000) return fmt::format("{} bytes", bytes);
  return scaled(static_cast<double>(bytes) / 1024, 1024, {"KiB", "MiB", "GiB"});
}

std::string format_seconds(double seconds) {
  return scaled(seconds * 1e9, 1000, {"ns", "us", "ms", "s"});
}

std::string format_rate(double per_second) {
  return scaled(per_second, 1000, {" ", "k", "M", "G", "T"});
}

ProgressBar::ProgressBar(bool wanted) : enabled_(wanted && isatty(STDERR_FILENO) != 0) {}

ProgressBar::~ProgressBar() {
  if (drawn_) std::fputs(kClearLine, stderr);
}

void ProgressBar::update(std::optional<double> share, std::string_view status) {
  const double elapsed = stopwatch_.seconds();
  if (!enabled_ || elapsed < next_drawing_) return;
  next_drawing_ = elapsed + 0.1;

  std::string line = fmt::format("{}, {:.0f} s", status, elapsed);
  if (share && *share > 0) {
    constexpr int kCells = 30;
    const double done = std::min(*share, 1.0);
    line = fmt::format("[{:<{}}] {:3.0f}%  {}, {:.0f} s left",
                       std::string(static_cast<std::size_t>(done * kCells), '#'), kCells,
                       100 * done, status, elapsed * (1 - done) / done);
  }
  winsize size = {};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) {
    line.resize(std::min<std::size_t>(line.size(), size.ws_col - 1));
  }
  std::fputs((kClearLine + line).c_str(), stderr);
  drawn_ = true;
}

}  // namespace dagmill::cli
