#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dagmill::cli {

/// Writes to standard output at once. Throws FileError.
void print(std::string_view text);
/// Writes a notice or an error to standard error, as plain text whatever it holds.
void notify(std::string_view message);

/// Aligns the cells. The first `text_columns` and the last `closing_columns` go to the left, and
/// the others to the right.
std::string table(const std::vector<std::vector<std::string>>& rows, std::size_t text_columns,
                  std::size_t closing_columns = 0);

std::string format_count(std::uint64_t count);  ///< 1,234,567
std::string format_bytes(std::uint64_t bytes);  ///< 1.18 MiB
std::string format_seconds(double seconds);     ///< 12.3 ms
std::string format_rate(double per_second);     ///< 45.6 G

class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// A line on standard error, if that is a terminal, from when the work has proved long until it
/// ends.
class ProgressBar {
 public:
  explicit ProgressBar(bool wanted = true);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  /// `share` is how much is done, where that is known.
  void update(std::optional<double> share, std::string_view status);

 private:
  Stopwatch stopwatch_;
  bool enabled_;
  bool drawn_ = false;
  double next_drawing_ = 0.5;
};

}  // namespace dagmill::cli
