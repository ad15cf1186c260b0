#pragma once

#include <cstddef>
#include <span>

#include "dagmill/builder.hpp"

namespace dagmill::onnx {

/// A builder that holds the parameters of `graph`, its first `input_count` inputs, and only those
/// of its nodes and constants that `outputs` and `others` need. It renumbers `others` to match.
Builder live_part(const Architecture::Data& graph, std::size_t input_count,
                  std::span<const Ref> outputs, std::span<Ref> others);

}  // namespace dagmill::onnx
