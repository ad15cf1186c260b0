#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "host/io/onnx/translator.hpp"

namespace dagmill::onnx {

/// For a graph that was traced with `traced_rows` rows: an operand that repeats itself for each of
/// them, as a mask does, and that an operation broadcasts against the rows. Returns one slice of
/// each such operand, by name. Throws InputError, once the elements are known, if the slices
/// differ.
std::vector<std::pair<std::string_view, Value>> without_repeats(Translator& translator,
                                                                const Operation& operation);

}  // namespace dagmill::onnx
