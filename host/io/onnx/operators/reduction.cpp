// Reductions and normalizations over axes.

#include <array>
#include <limits>
#include <utility>

#include "host/io/onnx/call.hpp"
#include "host/io/onnx/operators.hpp"
#include "host/layers/formula.hpp"
#include "host/layers/shapes.hpp"

namespace dagmill::onnx {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Shape arithmetic takes products and extremes of extents.
Tensor fold_reduction(Call& call, Reduce reduce, const Tensor& x, const Shape& axes) {
  Tensor terms = x;
  for (const std::int64_t axis : axes) {
    const Tensor rows = terms.move_axis(axis, -1);
    const std::vector<double> numbers = call.translator().numbers({rows});
    std::vector<double> results;
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      if (i % rows.extent(-1) == 0) {
        results.push_back(numbers[i]);
        continue;
      }
      double& result = results.back();
      if (reduce == Reduce::sum) result += numbers[i];
      if (reduce == Reduce::product) result *= numbers[i];
      if (reduce == Reduce::max) result = std::max(result, numbers[i]);
      if (reduce == Reduce::min) result = std::min(result, numbers[i]);
    }
    const Shape shape = joined(extents(rows.shape(), 0, rows.rank() - 1), {1});
    terms = call.net().constant(shape, results).move_axis(-1, axis);
  }
  return terms;
}

// Computes `kAfter(kReduce(kBefore(x)))`.
template <Reduce kReduce, Activation kBefore = Activation::identity,
          Activation kAfter = Activation::identity>
void reduce(Call& call) {
  constexpr bool kIsPlain = kBefore == Activation::identity && kAfter == Activation::identity;
  TensorBuilder& net = call.net();
  Tensor x = call.input(0);
  Shape axes = call.list("axes", 1).value_or(Shape{});
  if (axes.empty() && !call.flag("noop_with_empty_axes")) axes = counting(0, x.rank());
  const bool is_integer = !is_real(call.value(0).type);
  if (is_integer && (kReduce == Reduce::mean || kAfter != Activation::identity)) {
    refuse("it is not supported for integers");
  }
  if (kBefore != Activation::identity) x = net.map(kBefore, x);

  const bool can_fold = kIsPlain && kReduce <= Reduce::min && call.is_constant(0) && x.size() > 0;
  Tensor result =
      can_fold ? fold_reduction(call, kReduce, x, axes) : net.reduce({kReduce, kAfter}, x, axes);
  if (x.size() == 0 && (kReduce == Reduce::max || kReduce == Reduce::logsumexp)) {
    result = net.constant(-kInfinity).broadcast_to(result.shape());
  } else if (x.size() == 0 && kReduce == Reduce::min) {
    result = net.constant(kInfinity).broadcast_to(result.shape());
  }

  Shape shape = result.shape();
  if (!call.flag("keepdims", true)) {
    for (const std::int64_t axis : axes) shape[x.axis(axis)] = -1;
    std::erase(shape, -1);
  }
  call.set(result.reshape(shape));
}

void cumulative_sum(Call& call) {
  const std::int64_t axis = call.integer(1);
  const auto in_order = [&](const Tensor& tensor) {
    const std::int64_t extent = tensor.extent(axis);
    return call.flag("reverse") ? tensor.slice(axis, extent - 1, extent, -1) : tensor;
  };
  const Tensor x = in_order(call.input(0));
  if (x.size() == 0) return call.set(x);
  call.translator().charge(x.extent(axis) * std::int64_t{sizeof(Tensor)});
  std::vector<Tensor> sums = {call.net().constant(0).broadcast_to(x.slice(axis, 0, 1).shape())};
  for (std::int64_t i = 0; i < x.extent(axis); ++i) {
    const std::array terms = {sums.back(), x.slice(axis, i, 1)};
    sums.push_back(call.is_constant(0)
                       ? fold_reduction(call, Reduce::sum, concatenate(terms, axis), {axis})
                       : call.net().add(terms[0], terms[1]));
  }
  const std::size_t first = call.flag("exclusive") ? 0 : 1;
  call.set(in_order(concatenate(std::span(sums).subspan(first, sums.size() - 1), axis)));
}

// Before opset 13, the axes from `axis` on count as one.
template <Tensor (TensorBuilder::*kApply)(const Tensor&, std::int64_t)>
void softmax(Call& call) {
  const Tensor x = call.input(0);
  if (call.opset() >= 13) return call.set((call.net().*kApply)(x, call.integer("axis", -1)));
  const std::int64_t rows = volume(extents(x.shape(), 0, x.axis(call.integer("axis", 1))));
  call.set((call.net().*kApply)(x.reshape({rows, -1}), 1).reshape(x.shape()));
}

double epsilon(const Call& call) { return call.real("epsilon", 1e-5F); }

// Lines up a tensor that starts with the channels against [images, channels, ...].
Tensor by_channel(const Tensor& values, const Tensor& x) {
  Shape shape = values.shape();
  shape.resize(std::max(values.rank(), x.rank() - 1), 1);
  return values.reshape(shape);
}

void batch_normalization(Call& call) {
  if (call.flag("training_mode") || call.wants(1)) {
    refuse("it is in training mode, which mixes rows; export the model after calling eval()");
  }
  TensorBuilder& net = call.net();
  const Tensor x = call.input(0);
  const Tensor scale = call.input(1);
  const Tensor shift = call.input(2);
  const Tensor mean = call.fixed_input(3);
  const Function ratio =
      Function::of_arguments("a[0] / sqrt(a[1] + " + formula_text(epsilon(call)) + ")");
  const Tensor factor = net.map(ratio, std::array{scale, call.fixed_input(4)});
  call.set(net.multiply_add(net.subtract(x, by_channel(mean, x)), by_channel(factor, x),
                            by_channel(shift, x)));
}

void layer_normalization(Call& call) {
  TensorBuilder& net = call.net();
  const Tensor x = call.input(0);
  const std::int64_t axis = x.axis(call.integer("axis", -1));
  const Tensor scale = call.input(1);
  const Tensor shift = call.optional_input(2).value_or(net.constant(0));
  call.set(net.multiply_add(net.standardize(x, axis, epsilon(call)), scale, shift));
  if (!call.wants(1) && !call.wants(2)) return;

  const Shape axes = counting(axis, x.rank());
  const Tensor mean = net.reduce(Reduce::mean, x, axes);
  const Tensor variance =
      net.reduce(Reduce::mean, net.map(Activation::square, net.subtract(x, mean)), axes);
  call.set(1, mean);
  call.set(2, net.map(formula("1 / sqrt(x + ", epsilon(call), ")"), variance));
}

void rms_normalization(Call& call) {
  const Tensor x = call.net().normalize_rms(call.input(0), call.integer("axis", -1), epsilon(call));
  call.set(call.net().multiply(x, call.input(1)));
}

// The scale and shift have an entry for each channel or, in opset 18, for each group.
void normalize_groups(Call& call, std::int64_t groups) {
  TensorBuilder& net = call.net();
  const Tensor x = call.input(0);
  if (groups < 1 || x.extent(1) % groups != 0) refuse("the groups do not divide the channels");
  const Tensor scale = call.input(1).reshape({-1, 1});
  const Tensor normal = net.standardize(x.reshape({x.extent(0), groups, -1}), 2, epsilon(call));
  call.set(net.multiply_add(normal.reshape({x.extent(0), scale.size(), -1}), scale,
                            call.input(2).reshape({-1, 1}))
               .reshape(x.shape()));
}

void lp_normalization(Call& call) {
  TensorBuilder& net = call.net();
  const Tensor x = call.input(0);
  const std::int64_t p = call.integer("p", 2);
  if (p != 1 && p != 2) refuse("p must be 1 or 2");
  const Tensor norm = net.reduce(p == 1 ? Activation::identity : Activation::sqrt,
                                 net.map(p == 1 ? Activation::abs : Activation::square, x),
                                 {call.integer("axis", -1)});
  call.set(net.map(Function::of_arguments("where(a[1], a[0] / a[1], 0)"), std::array{x, norm}));
}

constexpr Operator kOperators[] = {
    {"ReduceSum", reduce<Reduce::sum>},
    {"ReduceMean", reduce<Reduce::mean>},
    {"ReduceMax", reduce<Reduce::max>},
    {"ReduceMin", reduce<Reduce::min>},
    {"ReduceProd", reduce<Reduce::product>},
    {"ReduceLogSumExp", reduce<Reduce::logsumexp>},
    {"ReduceL1", reduce<Reduce::sum, Activation::abs>},
    {"ReduceL2", reduce<Reduce::sum, Activation::square, Activation::sqrt>},
    {"ReduceSumSquare", reduce<Reduce::sum, Activation::square>},
    {"ReduceLogSum", reduce<Reduce::sum, Activation::identity, Activation::log>},
    {"CumSum", cumulative_sum},
    {"Softmax", softmax<&TensorBuilder::softmax>},
    {"LogSoftmax", softmax<&TensorBuilder::log_softmax>},
    {"BatchNormalization", batch_normalization},
    {"LayerNormalization", layer_normalization},
    {"RMSNormalization", rms_normalization},
    {"LpNormalization", lp_normalization},
    {"InstanceNormalization", [](Call& call) { normalize_groups(call, call.input(0).extent(1)); }},
    {"GroupNormalization", [](Call& call) { normalize_groups(call, call.integer("num_groups")); }},
};

}  // namespace

std::span<const Operator> reduction_operators() { return kOperators; }

}  // namespace dagmill::onnx
