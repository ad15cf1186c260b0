#include "host/io/models/tensor_json.hpp"

#include <algorithm>
#include <utility>

#include "host/graph/shapes.hpp"
#include "host/io/models/json_parts.hpp"

namespace dagmill::io {
namespace {

// In the order of their enums.
constexpr auto kOperations = std::to_array<std::string_view>(
    {"map", "reduce", "softmax", "log_softmax", "convolution", "transposed_convolution", "pool"});
constexpr auto kPoolings = std::to_array<std::string_view>({"max", "mean", "padded_mean"});

constexpr std::array<std::pair<std::string_view, Shape Window::*>, 5> kWindowLists = {
    {{"kernel", &Window::kernel},
     {"stride", &Window::stride},
     {"padding", &Window::padding},
     {"end_padding", &Window::end_padding},
     {"dilation", &Window::dilation}}};

template <typename Enum>
Enum read_choice(JsonReader& json, std::string_view what, std::span<const std::string_view> names) {
  const std::string name = json.string();
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<Enum>(found - names.begin());
  std::string choices;
  for (const std::string_view each : names) choices += concat(choices.empty() ? "" : ", ", each);
  json.fail("unknown ", what, " '", name, "'; use one of ", choices);
}

// Along an axis of extent 1 a stride means nothing.
Shape plain_strides(const Shape& shape, Shape strides) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  return strides;
}

}  // namespace

Shape read_integers(JsonReader& json) {
  Shape numbers;
  json.list([&] { numbers.push_back(json.integer()); });
  return numbers;
}

void TensorText::write(JsonWriter& json, const TensorNode& node) {
  json.key("op").string(kOperations[static_cast<std::size_t>(node.kind)]);
  json.raw(", ").key("shape").shape(node.shape);
  if (!node.has_window()) return;
  const Window usual;
  for (const auto& [key, list] : kWindowLists) {
    if (node.window.*list != usual.*list) json.raw(", ").key(key).shape(node.window.*list);
  }
  if (node.window.ceil_mode) json.raw(", ").key("ceil_mode").raw("true");
  if (node.kind != TensorNode::Kind::pool) return;
  json.raw(", ").key("pooling").string(kPoolings[static_cast<std::size_t>(node.pooling)]);
}

void TensorText::read(JsonReader& json, std::string_view key) {
  keys_.push_back(*std::ranges::find(kKeys, key));
  if (key == "op") node_.kind = read_choice<TensorNode::Kind>(json, key, kOperations);
  if (key == "shape") node_.shape = read_shape(json);
  if (key == "ceil_mode") node_.window.ceil_mode = json.boolean();
  if (key == "pooling") node_.pooling = read_choice<Pooling>(json, key, kPoolings);
  for (const auto& [name, list] : kWindowLists) {
    if (key == name) node_.window.*list = read_integers(json);
  }
}

TensorNode TensorText::parse() const {
  for (const std::string_view key : kKeys) {
    const bool is_given = std::ranges::count(keys_, key) > 0;
    const bool is_common = key == "op" || key == "shape";
    const bool applies =
        key == "pooling" ? node_.kind == TensorNode::Kind::pool : is_common || node_.has_window();
    if (is_given && !applies) {
      refuse("'", key, "' does not apply to the op '",
             kOperations[static_cast<std::size_t>(node_.kind)], "'");
    }
    if (!is_given && applies && (is_common || key == "kernel" || key == "pooling")) {
      refuse("the key '", key, "' is missing");
    }
  }
  return node_;
}

OperandForm form_of(const Tensor& operand) {
  if (operand.is_sparse()) return OperandForm::sparse;
  if (operand.size() == 0) return OperandForm::list;
  const bool is_view = operand.is_strided() && operand.at(0).kind() != Ref::Kind::constant;
  return is_view || operand.without_broadcast().size() == 1 ? OperandForm::strided
                                                            : OperandForm::list;
}

void OperandText::write(JsonWriter& json, const Tensor& operand, OperandForm form) {
  const Shape& shape = operand.shape();
  const Shape stored = form == OperandForm::list ? operand.without_broadcast().shape() : shape;
  json.key("shape").shape(stored);
  if (stored != shape) json.raw(", ").key("broadcast").shape(shape);
  if (form != OperandForm::strided || operand.at(0).kind() == Ref::Kind::constant) return;
  const Shape strides = plain_strides(shape, operand.strides());
  if (strides != plain_strides(shape, contiguous_strides(shape))) {
    json.raw(", ").key("strides").shape(strides);
  }
}

void OperandText::read(JsonReader& json, std::string_view key) {
  const Shape& numbers = (key == "shape"     ? shape_
                          : key == "strides" ? strides_
                                             : broadcast_)
                             .emplace(read_integers(json));
  if (key != "strides") json.placing_errors([&] { volume(numbers); });
}

const Shape& OperandText::shape() const {
  if (!shape_) refuse("an operand has no 'shape'");
  return *shape_;
}

Tensor OperandText::strided(Ref first, Ref lowest, std::size_t count) const {
  if (broadcast_) refuse("'broadcast' applies only to a list; give strides of 0");
  if (first.kind() == Ref::Kind::constant) {
    if (strides_) refuse("a constant has no 'strides'");
    return Tensor::strided(shape(), Shape(shape().size()), first);
  }
  Tensor view = Tensor::strided(shape(), strides_.value_or(contiguous_strides(shape())), first);
  double low = first.index() - lowest.index();
  double high = low;
  for (std::size_t axis = 0; view.size() > 0 && axis < shape().size(); ++axis) {
    const auto stride = static_cast<double>(view.strides()[axis]);
    (stride < 0 ? low : high) += static_cast<double>(shape()[axis] - 1) * stride;
  }
  if (low < 0 || high >= static_cast<double>(count)) {
    refuse("an operand of shape ", to_string(shape()), " and strides ", to_string(view.strides()),
           " reaches outside the ", count, " values that it views");
  }
  return view;
}

Tensor OperandText::list(std::vector<Ref> refs) const {
  if (strides_) refuse("a list has no 'strides'");
  stored_volume(shape());
  return Tensor(shape(), std::move(refs)).broadcast_to(broadcast_.value_or(shape()));
}

Tensor OperandText::sparse(const Shape& positions, std::vector<Ref> refs) const {
  if (strides_ || broadcast_) refuse("a sparse operand has no 'strides' and no 'broadcast'");
  const Shape count = {std::ssize(refs)};
  return Tensor::sparse(shape(), positions, Tensor(count, std::move(refs)));
}

}  // namespace dagmill::io
