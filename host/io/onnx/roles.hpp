#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "host/io/onnx/proto.hpp"

namespace dagmill::onnx {

class Call;
struct Source;

/// Whether a name is an exporter's, and not one that the model's author gave.
bool has_made_up_name(std::string_view name);

/// Whether an initializer is one number under a name that an exporter has made up, and so a literal
/// of the model's code. A scalar that was learned has the name that its author gave it.
bool looks_literal(const StoredTensor& stored);

/// Whether training leaves an initializer as it is, once a translation has shown its uses.
bool is_fixed(Source& source, const StoredTensor& stored);

/// A file does not say which initializers were learned. This follows one translation, and adds to
/// `Source::fixed` those that mask or standardize the data.
class RoleFinder {
 public:
  /// For an operation that has been translated.
  void note(Call& call);

 private:
  using Tensors = std::vector<const StoredTensor*>;

  struct Flow {
    /// For a value that depends on no input, a few of the initializers that it is computed from.
    /// For one that does, those of a mean that has just been subtracted from it.
    Tensors tensors;
    bool is_raw = true;  ///< Whether no initializer has gone into it, but those.
  };

  [[nodiscard]] Flow flow_of(Call& call, std::size_t input) const;
  Flow note_scaling(Call& call, std::size_t data) const;

  std::unordered_map<std::string_view, Flow> flows_;
};

}  // namespace dagmill::onnx
