#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "host/io/onnx/translator.hpp"

namespace dagmill::onnx {

/// One operation as its operator sees it: inputs, attributes, and outputs to define. Whatever is
/// missing or cannot be known at import throws InputError. It notes what is read, since the rest
/// would have no effect.
class Call {
 public:
  /// Computes one element of a result from the operands' elements.
  using Fold = std::function<double(std::span<const double>)>;

  Call(Translator& translator, const Operation& operation);

  Translator& translator() { return translator_; }
  TensorBuilder& net() { return translator_.net(); }
  [[nodiscard]] const Operation& operation() const { return operation_; }
  [[nodiscard]] std::int64_t opset() const { return opset_; }

  [[nodiscard]] std::size_t input_count() const { return operation_.inputs.size(); }
  void require_inputs(std::size_t count) const;
  [[nodiscard]] bool has(std::size_t input) const;
  [[nodiscard]] const Value& value(std::size_t input) const;
  Tensor input(std::size_t input) { return translator_.tensor(value(input)); }
  std::optional<Tensor> optional_input(std::size_t input);
  std::vector<Tensor> inputs();
  /// An input that is not trained, if it is a parameter.
  Tensor fixed_input(std::size_t input);

  [[nodiscard]] bool is_constant(std::size_t input) const {
    return translator_.is_constant(value(input));
  }
  /// Whether an input is one number, and either a constant or an initializer that `looks_literal`.
  [[nodiscard]] bool is_literal(std::size_t input) const;
  std::vector<double> numbers(std::size_t input) { return translator_.numbers(value(input)); }
  /// Those of a constant or an initializer, broadcast to `shape`.
  std::vector<double> numbers(std::size_t input, const Shape& shape);
  double number(std::size_t input);
  Shape integers(std::size_t input);
  std::int64_t integer(std::size_t input);
  /// Whether it was read by one of those two, as a shape, an index or the like.
  [[nodiscard]] bool is_setting(std::size_t input) const { return uses_[input] == Use::setting; }

  /// Null if it is absent.
  [[nodiscard]] const Attribute* attribute(std::string_view name) const;
  /// Without a fallback, the attribute is required.
  [[nodiscard]] std::int64_t integer(std::string_view name,
                                     std::optional<std::int64_t> fallback = {}) const;
  [[nodiscard]] bool flag(std::string_view name, bool fallback = false) const {
    return integer(name, fallback ? 1 : 0) != 0;
  }
  [[nodiscard]] double real(std::string_view name, float fallback) const;
  [[nodiscard]] std::string_view text(std::string_view name, std::string_view fallback) const;
  /// A text that must be one of `choices`. The first is the default.
  [[nodiscard]] std::string_view choice(std::string_view name,
                                        std::initializer_list<std::string_view> choices) const;
  [[nodiscard]] Shape integers(std::string_view name, const Shape& fallback) const;
  /// Integers that are numbers to compute with, and not settings.
  std::vector<double> integer_data(std::string_view name);
  [[nodiscard]] const std::vector<std::string_view>& texts(std::string_view name) const;
  [[nodiscard]] const std::vector<double>& reals(std::string_view name) const;
  /// A list that is an attribute in early opsets and an input in later ones.
  std::optional<Shape> list(std::string_view name, std::size_t input);

  /// For attributes and inputs that the standard has, and that cannot change this result.
  void ignore(std::initializer_list<std::string_view> names) const;
  void ignore(std::size_t input) const;
  /// Throws InputError if an attribute or an input was neither read nor ignored.
  void check_all_read() const;

  [[nodiscard]] bool wants(std::size_t output) const;
  void set(std::size_t output, Value value);
  /// Gives an output the type of the first input.
  void set(std::size_t output, Tensor tensor) { set(output, {std::move(tensor), value(0).type}); }
  void set(Tensor tensor) { set(0, std::move(tensor)); }
  /// The same for elements of the first input, moved: an index from ArgMax stays one.
  void set_moved(Tensor tensor) {
    set(0, {std::move(tensor), value(0).type, {}, value(0).choices});
  }
  /// Sets the first output to constants, rounded to their type.
  void set_constants(Shape shape, std::vector<double> numbers, Type type);

  /// Whether the inputs are constants, with perhaps some literals among them.
  [[nodiscard]] bool can_fold() const;
  /// Computes the first output now, from the broadcast inputs.
  void fold(Type type, const Fold& element);

 private:
  enum class Use : std::uint8_t { none, operand, setting };

  template <typename Item>
  const std::vector<Item>& items(std::string_view name, std::vector<Item> Attribute::* list,
                                 const char* kind) const;

  Translator& translator_;
  const Operation& operation_;
  std::int64_t opset_;
  mutable std::vector<Use> uses_;
  mutable std::vector<const Attribute*> read_attributes_;
};

/// Rounds toward zero, and saturates well within the range of int64, so that sums do not overflow.
std::int64_t to_integer(double number);
/// A sum, product or extreme of two constants. A NaN wins.
double fold_pair(Reduce reduce, double first, double second);
/// An index that may count from the end, as one that counts from 0.
std::int64_t from_start(std::int64_t index, std::int64_t extent);

/// `first` where `condition` is not 0 and `second` elsewhere. A constant condition makes no nodes.
Tensor select(Call& call, const Value& condition, const Tensor& first, const Tensor& second);
/// `reduce` along `axes`, which stay with extent 1. Sums, products and extremes of constants are
/// constants.
Tensor reduce_axes(Call& call, Reduce reduce, const Tensor& x, const Shape& axes);
/// The graph that an If runs.
const Graph& taken_branch(Call& call);
/// The index of the largest or smallest element along an axis, which stays with extent 1.
Value arg_extreme(Call& call, Reduce extreme, const Tensor& x, std::int64_t axis,
                  bool prefer_last = false);
/// The elements of a vector at indices that `arg_extreme` has computed.
Tensor look_up(Call& call, const Tensor& table, const Value& indices);

}  // namespace dagmill::onnx
