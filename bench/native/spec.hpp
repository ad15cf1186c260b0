#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace dagmill::bench {

/// A kind of workload and its sizes, as in `pruned90:widths=256x512x10,density=0.05`.
/// Each getter takes its key out, and throws InputError if the value is malformed.
class Spec {
 public:
  explicit Spec(std::string_view text);

  [[nodiscard]] const std::string& kind() const { return kind_; }
  std::string text(const std::string& key);
  double number(const std::string& key, double otherwise);
  std::size_t size(const std::string& key, std::size_t otherwise);
  /// Parted by `x`.
  std::vector<std::size_t> sizes(const std::string& key, std::vector<std::size_t> otherwise);
  /// Throws InputError if a key is left.
  void finish() const;

 private:
  std::string kind_;
  std::map<std::string, std::string> values_;
};

}  // namespace dagmill::bench
