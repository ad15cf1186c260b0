#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "host/io/onnx/proto.hpp"

namespace dagmill::onnx {

/// Reads the numbers of stored tensors, from the model's bytes or from files in its folder. It
/// takes memory only for numbers that are really there. A string is read as its index.
class Storage {
 public:
  using Take = std::function<void(std::span<const double>)>;

  explicit Storage(std::optional<std::filesystem::path> folder) : folder_(std::move(folder)) {}

  /// Passes all the numbers to `take`, a piece at a time.
  void scan(const StoredTensor& tensor, const Take& take) const;
  [[nodiscard]] std::vector<double> read(const StoredTensor& tensor) const;
  /// The flat position of each value of a sparse tensor.
  [[nodiscard]] std::vector<std::int64_t> positions(const StoredTensor& tensor) const;

 private:
  void scan_external(const StoredTensor& tensor, const Take& take) const;
  [[nodiscard]] std::filesystem::path locate(const StoredTensor& tensor) const;

  std::optional<std::filesystem::path> folder_;
};

}  // namespace dagmill::onnx
