#pragma once

#include <cmath>
#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "host/io/onnx/proto.hpp"

namespace dagmill::onnx {

/// Integers pass through the importer as doubles. This remembers the doubles that are only near
/// their integer, which matters only if a result depends on them: the end of a Slice may be any.
class RoundedIntegers {
 public:
  template <typename Integer>
  double convert(Integer integer) {
    const auto number = static_cast<double>(integer);
    if (!is_extreme(number) && static_cast<Integer>(number) != integer) numbers_.insert(number);
    return number;
  }
  /// Notes the result of arithmetic on integers.
  void add_result(double number) {
    if (std::abs(number) >= 0x1p53 && !is_extreme(number)) numbers_.insert(number);
  }
  [[nodiscard]] bool contains(double number) const { return numbers_.contains(number); }

 private:
  // The largest and smallest integers of 64 bits stand for infinity.
  static bool is_extreme(double number) { return std::abs(number) == 0x1p63 || number == 0x1p64; }

  std::set<double> numbers_;
};

/// Reads the numbers of stored tensors, from the model's bytes or from files in its folder. It
/// takes memory only for numbers that are really there. A string is read as its index.
class Storage {
 public:
  using Take = std::function<void(std::span<const double>)>;

  using Found = std::function<void(const std::filesystem::path&)>;

  /// `found`, if there is one, is told of each file before it is read.
  Storage(std::optional<std::filesystem::path> folder, Found found)
      : folder_(std::move(folder)), found_(std::move(found)) {}

  /// Passes all the numbers to `take`, a piece at a time.
  void scan(const StoredTensor& tensor, const Take& take);
  std::vector<double> read(const StoredTensor& tensor);
  /// The flat position of each value of a sparse tensor.
  std::vector<std::int64_t> positions(const StoredTensor& tensor);
  RoundedIntegers& rounded_integers() { return rounded_; }

 private:
  void scan_external(const StoredTensor& tensor, const Take& take);
  [[nodiscard]] std::filesystem::path locate(const StoredTensor& tensor) const;

  std::optional<std::filesystem::path> folder_;
  Found found_;
  RoundedIntegers rounded_;
};

}  // namespace dagmill::onnx
