#pragma once

#include <optional>
#include <span>

#include "dagmill/architecture.hpp"
#include "dagmill/checkpoint.hpp"

namespace dagmill {

/// An architecture and a checkpoint that fits it. Immutable and cheap to copy.
class Model {
 public:
  /// Without a checkpoint, a model with parameters can be inspected and saved but not run.
  explicit Model(Architecture architecture);
  /// Throws InputError if the checkpoint does not fit.
  Model(Architecture architecture, const Checkpoint& checkpoint);

  [[nodiscard]] const Architecture& architecture() const { return architecture_; }
  [[nodiscard]] bool has_checkpoint() const { return checkpoint_.has_value(); }
  /// In the architecture's order. Throws InputError if there is none.
  [[nodiscard]] const Checkpoint& checkpoint() const;
  [[nodiscard]] std::span<const double> theta() const { return checkpoint().values(); }

  [[nodiscard]] std::size_t input_count() const { return architecture_.input_count(); }
  [[nodiscard]] std::size_t output_count() const { return architecture_.output_count(); }

 private:
  Architecture architecture_;
  std::optional<Checkpoint> checkpoint_;
};

}  // namespace dagmill
