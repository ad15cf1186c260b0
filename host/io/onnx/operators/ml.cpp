// The operators of the domain ai.onnx.ml that scikit-learn's linear models and networks use.

#include <array>
#include <string>

#include "host/graph/shapes.hpp"
#include "host/io/onnx/operators.hpp"
#include "host/io/onnx/precision.hpp"
#include "host/io/onnx/row_step.hpp"
#include "host/layers/formula.hpp"

namespace dagmill::onnx {
namespace {

// [rows, features]; a vector is one row.
Tensor features(Call& call) {
  const Tensor x = call.input(0);
  return x.rank() == 2 ? x : x.reshape({-1, x.extent(-1)});
}

// Of the names of the parameters that an operation's attributes become.
std::string prefix_of(const Operation& operation) {
  return std::string(operation.name.empty() ? operation.outputs[0] : operation.name);
}

Tensor fixed_attribute(Call& call, const char* name, double absent) {
  const std::vector<double>& numbers = call.reals(name);
  if (numbers.empty()) return call.net().constant(absent);
  return call.translator().add_fixed(concat(prefix_of(call.operation()), ".", name),
                                     {std::ssize(numbers)}, numbers);
}

Tensor linear_scores(Call& call, const Tensor& x) {
  const std::string prefix = prefix_of(call.operation());
  const std::vector<double>& coefficients = call.reals("coefficients");
  const std::vector<double>& intercepts = call.reals("intercepts");
  const std::int64_t outputs = std::ssize(coefficients) / std::max<std::int64_t>(x.extent(1), 1);
  if (const std::int64_t targets = call.integer("targets", outputs); targets != outputs) {
    refuse("it has coefficients for ", outputs, " targets, not ", targets);
  }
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
  const std::string_view name = call.choice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC"});
  if (name == "SOFTMAX") return {call.net().softmax(scores)};
  if (name == "LOGISTIC") return {call.net().map(Activation::sigmoid, scores)};
  return {scores};
}

void linear_classifier(Call& call) {
  TensorBuilder& net = call.net();
  call.ignore({"multi_class"});  // It says how the model was fitted.
  const std::vector<double> labels = call.integer_data("classlabels_ints");
  const std::size_t classes = std::max(labels.size(), call.texts("classlabels_strings").size());
  Tensor scores = linear_scores(call, features(call));
  if (scores.extent(1) == 1 && classes == 2) {
    scores = concatenate(std::array{net.map(formula("-x"), scores), scores}, 1);
  }
  call.set(1, transformed(call, scores));

  Value label = arg_extreme(call, Reduce::max, scores, 1);
  label.tensor = label.tensor.reshape({-1});
  if (!labels.empty()) {
    const Value table{net.constant({std::ssize(labels)}, labels), Type::int64};
    note_precision(call.translator(), table);
    label = {look_up(call, table.tensor, label), Type::int64};
  }
  call.set(0, label);
}

void scaler(Call& call) {
  TensorBuilder& net = call.net();
  const Tensor centred = net.subtract(call.input(0), fixed_attribute(call, "offset", 0));
  call.set(0, {net.multiply(centred, fixed_attribute(call, "scale", 1)), Type::float32});
}

void normalizer(Call& call) {
  TensorBuilder& net = call.net();
  const Tensor x = call.input(0);
  const std::string_view name = call.choice("norm", {"MAX", "L1", "L2"});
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
  const std::vector<double> numbers = call.integer_data("classlabels_int64s");
  const std::vector<std::string_view>& names = call.texts("classlabels_strings");
  const Shape order = names.empty() ? sorted_order(numbers) : sorted_order(names);
  const Tensor x = features(call);
  if (std::ssize(order) != x.extent(1)) refuse("it needs a label for each column");
  call.set(x.gather(1, order));
}

void binarizer(Call& call) {
  const Tensor threshold = fixed_attribute(call, "threshold", 0);
  if (threshold.size() > 1) refuse("the attribute 'threshold' must be one value, not a list");
  call.set(call.net().map(Function::of_arguments(false_for_nan("less(a[1], a[0])")),
                          std::array{call.input(0), threshold.reshape({})}));
}

void linear_regressor(Call& call) {
  call.set(0, transformed(call, linear_scores(call, features(call))));
}

void follow_normalizer(RowStep& step) { step.works_across(0, -1); }

// `features` joins the axes before the last.
void follow_features(RowStep& step) {
  step.works_across(0, -1);
  const std::int64_t width = std::max<std::int64_t>(step.call().input(0).extent(-1), 1);
  step.set_runs(RowRuns(step.flat_run_length(0) / width));
}

// The indices become one axis.
void follow_extractor(RowStep& step) {
  step.works_across(0, -1);
  if (step.track(1).has_rows()) step.set_runs(RowRuns(step.flat_run_length(1)));
}

constexpr Operator kOperators[] = {
    {"LinearClassifier", linear_classifier, follow_features},
    {"LinearRegressor", linear_regressor, follow_features},
    {"Scaler", scaler, rows::by_shapes},
    {"Normalizer", normalizer, follow_normalizer},
    {"Binarizer", binarizer, rows::by_shapes},
    {"ArrayFeatureExtractor", array_feature_extractor, follow_extractor},
    {"ZipMap", zip_map, follow_features},
};

}  // namespace

std::span<const Operator> ml_operators() { return kOperators; }

}  // namespace dagmill::onnx
