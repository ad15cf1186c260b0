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

  using Found = std::function<void(const std::filesystem::path&)>;

  /// `found`, if there is one, is told of each file before it is read.
  Storage(std::optional<std::filesystem::path> folder, Found found)
      : folder_(std::move(folder)), found_(std::move(found)) {}

  /// Passes all the numbers to `take`, a piece at a time.
  void scan(const StoredTensor& tensor, const Take& take) const;
  [[nodiscard]] std::vector<double> read(const StoredTensor& tensor) const;
  /// The flat position of each value of a sparse tensor.
  [[nodiscard]] std::vector<std::int64_t> positions(const StoredTensor& tensor) const;

 private:
  void scan_external(const StoredTensor& tensor, const Take& take) const;
  [[nodiscard]] std::filesystem::path locate(const StoredTensor& tensor) const;

  std::optional<std::filesystem::path> folder_;
  Found found_;
};

}  // namespace dagmill::onnx
