#pragma once

#include <span>
#include <string>
#include <string_view>

#include "host/io/onnx/proto.hpp"

namespace dagmill::onnx {

class Call;
class RowStep;

struct Operator {
  std::string_view name;
  void (*translate)(Call&);
  /// Says what it does with the rows of a batch, as far as its results' shapes do not show that.
  void (&follow_rows)(RowStep&);
};

// Each family is the file of that name in operators/.
std::span<const Operator> activation_operators();
std::span<const Operator> arithmetic_operators();
std::span<const Operator> attention_operators();
std::span<const Operator> constant_operators();
std::span<const Operator> image_operators();
std::span<const Operator> index_operators();
std::span<const Operator> linear_operators();
std::span<const Operator> logic_operators();
std::span<const Operator> ml_operators();
std::span<const Operator> movement_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> resize_operators();
std::span<const Operator> shape_operators();

/// Throws one InputError that lists every operation that cannot be translated.
void check_supported(const File& file);
/// For an operation of a file that has passed that check.
const Operator& operator_of(const Operation& operation);
/// Whether it is a function of its inputs' broadcast elements.
bool works_on_elements(const Operation& operation);
std::int64_t opset_of(const File& file, const Operation& operation);
/// Its name, operator and opset, for a message.
std::string describe(const File& file, const Operation& operation);

}  // namespace dagmill::onnx
