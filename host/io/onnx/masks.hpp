#pragma once

#include <optional>

#include "host/io/onnx/call.hpp"

namespace dagmill::onnx {

/// Which numbers a stored tensor holds, as far as that tells a mask.
MaskValues mask_values(Source& source, const StoredTensor& stored);

/// Input `operand` times input `mask`, if that is a mask. It becomes a fixed parameter.
std::optional<Tensor> apply_mask(Call& call, std::size_t operand, std::size_t mask);

}  // namespace dagmill::onnx
