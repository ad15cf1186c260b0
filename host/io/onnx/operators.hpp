#pragma once

#include <span>
#include <string_view>

namespace dagmill::onnx {

class Call;

struct Operator {
  std::string_view name;
  void (*translate)(Call&);
};

// Each family is the file of that name in operators/.
std::span<const Operator> activation_operators();
std::span<const Operator> arithmetic_operators();
std::span<const Operator> attention_operators();
std::span<const Operator> constant_operators();
std::span<const Operator> image_operators();
std::span<const Operator> index_operators();
std::span<const Operator> linear_operators();
std::span<const Operator> ml_operators();
std::span<const Operator> movement_operators();
std::span<const Operator> reduction_operators();

}  // namespace dagmill::onnx
