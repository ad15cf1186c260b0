// Reductions and normalizations over axes.

#include <array>
#include <limits>
#include <utility>

#include "host/graph/shapes.hpp"
#include "host/io/onnx/operators.hpp"
#include "host/io/onnx/precision.hpp"
#include "host/io/onnx/row_step.hpp"
#include "host/layers/formula.hpp"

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
      results.back() = fold_pair(reduce, results.back(), numbers[i]);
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
  TensorBuilder& net = call.net();
  Tensor x = call.input(0);
  Shape axes = call.list("axes", 1).value_or(Shape{});
  if (!call.flag("noop_with_empty_axes") && axes.empty()) axes = counting(0, x.rank());
  const Type type = call.value(0).type;
  if (!is_real(type) && (kReduce == Reduce::mean || kAfter != Activation::identity)) {
    refuse("it is not supported for integers");
  }
  if (kBefore != Activation::identity) x = net.map(kBefore, x);

  Tensor result = kAfter == Activation::identity ? reduce_axes(call, kReduce, x, axes)
                                                 : net.reduce({kReduce, kAfter}, x, axes);
  if ((kReduce == Reduce::product || kBefore == Activation::square) &&
      result.dependence() != Dependence::constants) {
    note_products(call);
  }
  if (x.size() == 0 && (kReduce == Reduce::max || kReduce == Reduce::logsumexp)) {
    result = net.constant(type == Type::boolean ? 0 : -kInfinity).broadcast_to(result.shape());
  } else if (x.size() == 0 && kReduce == Reduce::min) {
    result = net.constant(type == Type::boolean ? 1 : kInfinity).broadcast_to(result.shape());
  }

  Shape shape = result.shape();
  if (!call.flag("keepdims", true)) {
    for (const std::int64_t axis : axes) shape[x.axis(axis)] = -1;
    std::erase(shape, -1);
  }
  call.set(result.reshape(shape));
}

// The product of a shape's extents.
void follow_product(RowStep& step) {
  if (!step.track(0).counts || step.track(0).has_rows()) return;
  const std::vector<Count> factors =
      to_counts(step.call().numbers(0), step.larger_call().numbers(0), {});
  if (std::ranges::count_if(factors, &Count::varies) == 1) step.allow(RowStep::Counts::operand, 0);
}

void follow_sum(RowStep& step) { step.allow(RowStep::Counts::operand, 0); }

void cumulative_sum(Call& call) {
  const std::size_t first = call.flag("exclusive") ? 0 : 1;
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
  call.set(in_order(concatenate(std::span(sums).subspan(first, sums.size() - 1), axis)));
}

void follow_cumulative_sum(RowStep& step) { step.works_across(0, step.call().integer(1)); }

// Before opset 13, the axes from `axis` on count as one.
template <Tensor (TensorBuilder::*kApply)(const Tensor&, std::int64_t)>
void softmax(Call& call) {
  const Tensor x = call.input(0);
  if (call.opset() >= 13) return call.set((call.net().*kApply)(x, call.integer("axis", -1)));
  const std::int64_t rows = volume(extents(x.shape(), 0, x.axis(call.integer("axis", 1))));
  call.set((call.net().*kApply)(x.reshape({rows, -1}), 1).reshape(x.shape()));
}

void follow_axis(RowStep& step) {
  const Tensor x = step.call().input(0);
  const std::int64_t axis = x.axis(step.call().integer("axis", -1));
  if (axis == x.rank() - 1) return step.works_within_blocks(axis);
  step.works_across(0, axis);
}

void follow_softmax(RowStep& step) {
  if (step.call().opset() >= 13) return follow_axis(step);
  step.works_within_blocks(step.call().integer("axis", 1));
}

double epsilon(const Call& call) { return call.real("epsilon", 1e-5F); }

// Lines up a tensor that starts with the channels against [images, channels, ...].
Tensor by_channel(const Tensor& values, const Tensor& x) {
  Shape shape = values.shape();
  shape.resize(std::max(values.rank(), x.rank() - 1), 1);
  return values.reshape(shape);
}

void batch_normalization(Call& call) {
  // Only training reads the first, and the shapes of the statistics show the second.
  call.ignore({"momentum", "spatial"});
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
  note_precision(call, "stash_type");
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
  note_precision(call, "stash_type");
  const Tensor x = call.net().normalize_rms(call.input(0), call.integer("axis", -1), epsilon(call));
  call.set(call.net().multiply(x, call.input(1)));
}

void follow_last_axes(RowStep& step) {
  step.works_within_blocks(step.call().integer("axis", -1));
  // The scale and the shift may vary along more axes.
  std::int64_t& axes = *step.findings().last_axes;
  for (std::size_t i = 1; i < step.call().input_count(); ++i) {
    if (step.call().has(i)) axes = std::max(axes, std::ssize(step.call().value(i).shape()));
  }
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

void instance_normalization(Call& call) { normalize_groups(call, call.input(0).extent(1)); }

void group_normalization(Call& call) {
  note_precision(call, "stash_type");
  normalize_groups(call, call.integer("num_groups"));
}

template <std::int64_t kFirstAxis>
void follow_axes_from(RowStep& step) {
  step.works_across(0, kFirstAxis, -1);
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

using rows::by_shapes;

constexpr Operator kOperators[] = {
    {"ReduceSum", reduce<Reduce::sum>, follow_sum},
    {"ReduceMean", reduce<Reduce::mean>, by_shapes},
    {"ReduceMax", reduce<Reduce::max>, by_shapes},
    {"ReduceMin", reduce<Reduce::min>, by_shapes},
    {"ReduceProd", reduce<Reduce::product>, follow_product},
    {"ReduceLogSumExp", reduce<Reduce::logsumexp>, by_shapes},
    {"ReduceL1", reduce<Reduce::sum, Activation::abs>, by_shapes},
    {"ReduceL2", reduce<Reduce::sum, Activation::square, Activation::sqrt>, by_shapes},
    {"ReduceSumSquare", reduce<Reduce::sum, Activation::square>, by_shapes},
    {"ReduceLogSum", reduce<Reduce::sum, Activation::identity, Activation::log>, by_shapes},
    {"CumSum", cumulative_sum, follow_cumulative_sum},
    {"Softmax", softmax<&TensorBuilder::softmax>, follow_softmax},
    {"LogSoftmax", softmax<&TensorBuilder::log_softmax>, follow_softmax},
    {"BatchNormalization", batch_normalization, by_shapes},
    {"LayerNormalization", layer_normalization, follow_last_axes},
    {"RMSNormalization", rms_normalization, follow_last_axes},
    {"LpNormalization", lp_normalization, follow_axis},
    {"InstanceNormalization", instance_normalization, follow_axes_from<2>},
    {"GroupNormalization", group_normalization, follow_axes_from<1>},
};

}  // namespace

Tensor reduce_axes(Call& call, Reduce reduce, const Tensor& x, const Shape& axes) {
  const bool can_fold =
      reduce <= Reduce::min && x.dependence() == Dependence::constants && x.size() > 0;
  return can_fold ? fold_reduction(call, reduce, x, axes) : call.net().reduce(reduce, x, axes);
}

std::span<const Operator> reduction_operators() { return kOperators; }

}  // namespace dagmill::onnx
