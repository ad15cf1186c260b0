// The operators of the domain ai.onnx.ml that scikit-learn's linear models and networks use.

#include <array>
#include <string>

#include "host/io/onnx/call.hpp"
#include "host/io/onnx/operators.hpp"
#include "host/layers/formula.hpp"
#include "host/layers/shapes.hpp"

namespace dagmill::onnx {
namespace {

// [rows, features]; a vector is one row.
Tensor features(Call& call) {
  const Tensor x = call.input(0);
  return x.rank() == 2 ? x : x.reshape({-1, x.extent(-1)});
}

Tensor linear_scores(Call& call, const Tensor& x) {
  const Operation& operation = call.operation();
  const std::string prefix(operation.name.empty() ? operation.outputs[0] : operation.name);
  const std::vector<double>& coefficients = call.reals("coefficients");
  const std::vector<double>& intercepts = call.reals("intercepts");
  const std::int64_t outputs = std::ssize(coefficients) / std::max<std::int64_t>(x.extent(1), 1);
  Translator& translator = call.translator();
  const Tensor weights =
      translator.add_parameter(prefix + ".coefficients", {outputs, x.extent(1)}, coefficients);
  std::optional<Tensor> bias;
  if (!intercepts.empty()) {
    bias = translator.add_parameter(prefix + ".intercepts", {outputs}, intercepts);
  }
  return call.net().matmul(x, weights.move_axis(0, 1), bias);
}

Value transformed(Call& call, const Tensor& scores) {
  const std::string_view name = call.text("post_transform", "NONE");
  if (name == "SOFTMAX") return {call.net().softmax(scores)};
  if (name == "LOGISTIC") return {call.net().map(Activation::sigmoid, scores)};
  if (name != "NONE") refuse("the transform '", name, "' is not supported");
  return {scores};
}

void linear_classifier(Call& call) {
  TensorBuilder& net = call.net();
  const Shape labels = call.integers("classlabels_ints", {});
  const Attribute* names = call.attribute("classlabels_strings");
  const std::size_t classes = names == nullptr ? labels.size() : names->texts.size();
  Tensor scores = linear_scores(call, features(call));
  if (scores.extent(1) == 1 && classes == 2) {
    scores = concatenate(std::array{net.map(formula("-x"), scores), scores}, 1);
  }
  call.set(1, transformed(call, scores));

  Value label = arg_extreme(call, Reduce::max, scores, 1);
  label.tensor = label.tensor.reshape({-1});
  if (!labels.empty()) {
    const std::vector<double> numbers(labels.begin(), labels.end());
    label = {look_up(call, net.constant({std::ssize(labels)}, numbers), label), Type::int64};
  }
  call.set(0, label);
}

void scaler(Call& call) {
  TensorBuilder& net = call.net();
  const auto constants = [&](std::string_view name, double absent) {
    const std::vector<double>& numbers = call.reals(name);
    return numbers.empty() ? net.constant(absent) : net.constant({std::ssize(numbers)}, numbers);
  };
  const Tensor centred = net.subtract(call.input(0), constants("offset", 0));
  call.set(0, {net.multiply(centred, constants("scale", 1)), Type::float32});
}

void normalizer(Call& call) {
  TensorBuilder& net = call.net();
  const Tensor x = call.input(0);
  const std::string_view name = call.text("norm", "MAX");
  const Tensor norm = name == "MAX" ? net.reduce(Reduce::max, x, {-1})
                      : name == "L1"
                          ? net.reduce(Reduce::sum, net.map(Activation::abs, x), {-1})
                          : net.reduce(Activation::sqrt, net.map(Activation::square, x), {-1});
  const Function divide = Function::of_arguments("where(a[1], a[0] / a[1], a[0])");
  call.set(0, {net.map(divide, std::array{x, norm}), Type::float32});
}

void array_feature_extractor(Call& call) {
  const Tensor x = call.input(0);
  const Tensor picked = call.value(1).choices > 0 && x.rank() == 1 ? look_up(call, x, call.value(1))
                                                                   : x.gather(-1, call.integers(1));
  call.set(x.rank() == 1 ? picked.reshape({1, -1}) : picked);
}

template <typename Key>
Shape sorted_order(const std::vector<Key>& keys) {
  Shape order = counting(0, std::ssize(keys));
  std::ranges::sort(order, {}, [&](std::int64_t index) { return keys[index]; });
  return order;
}

// The maps become the rows of a matrix, in the order of their keys.
void zip_map(Call& call) {
  const Attribute* names = call.attribute("classlabels_strings");
  const Shape order = names == nullptr ? sorted_order(call.integers("classlabels_int64s", {}))
                                       : sorted_order(names->texts);
  const Tensor x = features(call);
  if (std::ssize(order) != x.extent(1)) refuse("it needs a label for each column");
  call.set(x.gather(1, order));
}

void binarizer(Call& call) {
  call.set(call.net().map(formula("less(", call.real("threshold", 0), ", x)"), call.input(0)));
}

constexpr Operator kOperators[] = {
    {"LinearClassifier", linear_classifier},
    {"LinearRegressor",
     [](Call& call) { call.set(0, transformed(call, linear_scores(call, features(call)))); }},
    {"Scaler", scaler},
    {"Normalizer", normalizer},
    {"Binarizer", binarizer},
    {"ArrayFeatureExtractor", array_feature_extractor},
    {"ZipMap", zip_map},
};

}  // namespace

std::span<const Operator> ml_operators() { return kOperators; }

}  // namespace dagmill::onnx
