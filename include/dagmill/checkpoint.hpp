#pragma once

#include <memory>
#include <span>
#include <vector>

#include "dagmill/architecture.hpp"

namespace dagmill {

/// Values for the parameters of an architecture. Immutable and cheap to copy.
class Checkpoint {
 public:
  /// For an architecture without parameters.
  Checkpoint();
  /// θ as one vector, in the architecture's order.
  explicit Checkpoint(std::vector<double> theta, Metadata metadata = {});
  /// Named tensors in any order; `values` is their concatenation. Throws InputError if it is not.
  Checkpoint(std::vector<TensorInfo> tensors, std::vector<double> values, Metadata metadata = {});

  /// Empty for a plain vector.
  [[nodiscard]] std::span<const TensorInfo> tensors() const { return tensors_; }
  [[nodiscard]] std::span<const double> values() const { return *values_; }
  [[nodiscard]] const Metadata& metadata() const { return metadata_; }

  /// The same values with the names, shapes and order of `architecture`, so that `values()` is θ.
  /// A parameter with defaults may be left out; from a plain vector, all those at its end. What a
  /// PyTorch `state_dict` adds is understood: a pair `*_orig` and `*_mask`, a count of batches.
  /// Throws an InputError that lists every missing, surplus and wrongly shaped tensor.
  [[nodiscard]] Checkpoint fitted_to(const Architecture& architecture) const;

 private:
  std::vector<TensorInfo> tensors_;
  std::shared_ptr<const std::vector<double>> values_;
  Metadata metadata_;
};

}  // namespace dagmill
