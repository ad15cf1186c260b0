#pragma once

#include <span>

#include "host/io/onnx/call.hpp"

/// A model computes in one precision, and integers are numbers of that precision. These functions
/// set `Source::needs_float64` where float32 would round what the file's own types keep.
namespace dagmill::onnx {

/// For an operation that has been translated.
void note_precision(Call& call);
/// For a value that the network computes with or returns.
void note_precision(Translator& translator, const Value& value);
/// For an attribute that names the type in which an operator computes.
void note_precision(Call& call, std::string_view type_attribute);
/// For an operation whose nodes multiply its inputs' elements, and so may outgrow all of them.
void note_products(Call& call);

/// Throws InputError if one of these integers has been rounded, even in float64.
void require_exact(Source& source, std::span<const double> integers);

}  // namespace dagmill::onnx
