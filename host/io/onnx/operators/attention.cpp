// The operators of transformers.

#include <array>
#include <cmath>
#include <limits>

#include "host/graph/shapes.hpp"
#include "host/io/onnx/operators.hpp"
#include "host/io/onnx/precision.hpp"
#include "host/io/onnx/row_step.hpp"
#include "host/layers/formula.hpp"

namespace dagmill::onnx {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Attention's inputs after the queries, keys and values.
constexpr std::size_t kMask = 3;
constexpr std::size_t kPastKeys = 4;
constexpr std::size_t kPastValues = 5;
constexpr std::size_t kValidKeys = 6;

// Returns [batch, heads, tokens, width], from that or from [batch, tokens, heads * width].
Tensor split_heads(Call& call, const Tensor& x, std::string_view count) {
  if (x.rank() == 4) {
    if (call.integer(count, 0) > 0 && call.integer(count) != x.extent(1)) {
      refuse("'", count, "' is not that of a tensor of shape ", to_string(x.shape()));
    }
    return x;
  }
  if (x.rank() != 3) refuse("a tensor of shape ", to_string(x.shape()), " has no heads");
  return x.reshape({x.extent(0), x.extent(1), call.integer(count), -1}).move_axis(2, 1);
}

Tensor merge_heads(const Tensor& x, std::int64_t rank) {
  return rank == 4 ? x : x.move_axis(1, 2).reshape({x.extent(0), x.extent(2), -1});
}

// Gives each head of keys or values to a group of neighbouring heads of queries.
Tensor repeat_heads(const Tensor& x, std::int64_t heads) {
  if (x.extent(1) == 0 || heads % x.extent(1) != 0) refuse("the numbers of heads do not fit");
  return x.broadcast_to(joined({heads / x.extent(1)}, x.shape()))
      .move_axis(0, 2)
      .reshape({x.extent(0), heads, x.extent(2), x.extent(3)});
}

// How far to the left and to the right of its own position a query sees.
struct Reach {
  double left = kInfinity;
  double right = kInfinity;

  [[nodiscard]] bool is_bounded() const { return left != kInfinity || right != kInfinity; }
};

Reach read_reach(const Call& call) {
  const auto side = [&](std::string_view name) {
    const std::int64_t size = call.integer(name, -1);
    if (size < -1) refuse("'", name, "' must be -1 or more, not ", size);
    return size < 0 ? kInfinity : static_cast<double>(size);
  };
  Reach reach{side("left_window_size"), side("right_window_size")};
  if (call.flag("is_causal")) reach.right = 0;
  return reach;
}

// Which keys each query sees by their positions, as truth values that broadcast to [batch, heads,
// queries, keys]; nothing if it sees all. The queries follow the `past` keys. With a count of valid
// keys they are the last of those, so each pair is seen for a range of that count.
std::optional<Tensor> positions_seen(Call& call, std::int64_t queries, std::int64_t keys,
                                     std::int64_t past) {
  const Reach reach = read_reach(call);
  const bool has_counts = call.has(kValidKeys);
  if (!reach.is_bounded() && !has_counts) return std::nullopt;
  TensorBuilder& net = call.net();
  const Shape pairs = {reach.is_bounded() ? queries : 1, keys};
  call.translator().charge(volume(pairs));
  std::vector<double> least;
  std::vector<double> most;
  for (std::int64_t query = 0; query < pairs[0]; ++query) {
    for (std::int64_t key = 0; key < keys; ++key) {
      const auto aligned = static_cast<double>(key - query + (has_counts ? queries : 0));
      least.push_back(
          std::max(aligned - reach.right, has_counts ? static_cast<double>(key + 1) : -kInfinity));
      most.push_back(aligned + reach.left);
    }
  }

  if (has_counts && !call.is_constant(kValidKeys)) {
    return net.map(Function::of_arguments("1 - max(less(a[0], a[1]), less(a[2], a[0]))"),
                   std::array{call.input(kValidKeys).reshape({-1, 1, 1, 1}),
                              net.constant(pairs, least), net.constant(pairs, most)});
  }
  const std::vector<double> counts =
      has_counts ? call.numbers(kValidKeys) : std::vector{static_cast<double>(past)};
  const Shape shape = joined({std::ssize(counts), 1}, pairs);
  call.translator().charge(volume(shape));
  std::vector<Ref> is_seen;
  for (const double count : counts) {
    for (std::size_t i = 0; i < least.size(); ++i) {
      is_seen.push_back(count >= least[i] && count <= most[i] ? Ref::one() : Ref::zero());
    }
  }
  return Tensor(shape, std::move(is_seen));
}

// The mask, with `fill` for the keys past its end. Opset 23 broadcasts it instead.
Tensor padded_mask(Call& call, std::int64_t keys, double fill) {
  Tensor mask = call.fixed_input(kMask);
  if (mask.rank() == 0 || (call.opset() < 24 && mask.extent(-1) == 1) || mask.extent(-1) >= keys)
    return mask;
  Shape missing = mask.shape();
  missing.back() = keys - missing.back();
  return concatenate(std::array{mask, call.net().constant(fill).broadcast_to(missing)}, -1);
}

// Scores, and what has been added to them. A key that is hidden has -inf in both.
struct Masked {
  Tensor scores;
  Tensor bias;
};

Masked apply_masks(Call& call, const Tensor& scores, std::int64_t past) {
  TensorBuilder& net = call.net();
  const std::int64_t keys = scores.extent(3);
  Masked masked{scores, net.constant(0).reshape({1})};
  const auto keep_only = [&](const Tensor& is_seen) {
    const Tensor hidden = net.constant(-kInfinity);
    masked = {select(call, {is_seen}, masked.scores, hidden),
              select(call, {is_seen}, masked.bias, hidden)};
  };
  if (call.has(kMask) && call.value(kMask).type == Type::boolean) {
    keep_only(padded_mask(call, keys, 0));
  } else if (call.has(kMask)) {
    const Tensor mask = padded_mask(call, keys, -kInfinity);
    masked = {net.add(scores, mask), mask.broadcast_to(broadcast_shape(mask.shape(), {1}))};
  }
  if (const auto is_seen = positions_seen(call, scores.extent(2), keys, past)) keep_only(*is_seen);
  return masked;
}

// A query that may see no key has the probability 0 for all, where a softmax would give NaN.
Tensor probabilities(Call& call, const Masked& masked) {
  TensorBuilder& net = call.net();
  const Tensor softmax = net.softmax(masked.scores);
  Tensor is_blind = reduce_axes(call, Reduce::max, masked.bias, {-1});
  if (call.translator().is_constant({is_blind})) {
    std::vector<double> numbers = call.translator().numbers({is_blind});
    if (std::ranges::count(numbers, -kInfinity) == 0) return softmax;
    for (double& number : numbers) number = number == -kInfinity ? 1 : 0;
    is_blind = net.constant(is_blind.shape(), numbers);
  } else {
    is_blind = net.map(formula("equal(x, -inf)"), is_blind);
  }
  return select(call, {is_blind}, net.constant(0), softmax);
}

void attention(Call& call) {
  TensorBuilder& net = call.net();
  note_precision(call, "softmax_precision");
  const Tensor queries = split_heads(call, call.input(0), "q_num_heads");
  Tensor keys = split_heads(call, call.input(1), "kv_num_heads");
  Tensor values = split_heads(call, call.input(2), "kv_num_heads");
  std::int64_t past = 0;
  if (call.has(kPastKeys) || call.has(kPastValues)) {
    if (call.has(kValidKeys)) refuse("it cannot have both past keys and nonpad_kv_seqlen");
    past = call.input(kPastKeys).extent(2);
    keys = concatenate(std::array{call.input(kPastKeys), keys}, 2);
    values = concatenate(std::array{call.input(kPastValues), values}, 2);
  }
  call.set(1, keys);
  call.set(2, values);

  const std::int64_t heads = queries.extent(1);
  const double scale = call.reals("scale").empty()
                           ? 1 / std::sqrt(static_cast<double>(queries.extent(3)))
                           : call.real("scale", 1);
  const double cap = call.real("softcap", 0);
  const Tensor scores =
      net.matmul(queries, repeat_heads(keys, heads).move_axis(2, 3), {}, formula("x * ", scale));
  const Tensor capped = cap > 0 ? net.map(formula(cap, " * tanh(x / ", cap, ")"), scores) : scores;
  const Masked masked = apply_masks(call, capped, past);
  const std::array stages = {scores, capped, masked.scores, probabilities(call, masked)};
  call.set(3, stages[from_start(call.integer("qk_matmul_output_mode", 0), std::ssize(stages))]);
  call.set(merge_heads(net.matmul(stages[3], repeat_heads(values, heads)), call.input(0).rank()));
}

// Rows may be the batch. They may be the queries if nothing depends on a query's position, or the
// heads if each has keys and values of its own.
void follow_attention(RowStep& step) {
  Call& call = step.call();
  const bool has_heads = call.value(0).shape().size() == 4;
  const bool rows_are_heads =
      has_heads && step.has_rows_on(0, 1) && step.track(1).extent == step.track(0).extent;
  step.works_across(0, read_reach(call).is_bounded() ? -2 : -1, -1);
  if (has_heads && !rows_are_heads && call.input(1).extent(1) > 1) step.works_across(0, 1);
  for (const std::size_t input : {std::size_t{1}, std::size_t{2}, kPastKeys, kPastValues}) {
    step.works_across(input, rows_are_heads ? 2 : 1, -1);
  }
  step.works_across(kMask, -1);
}

void rotary_embedding(Call& call) {
  TensorBuilder& net = call.net();
  const Tensor x = split_heads(call, call.input(0), "num_heads");
  std::int64_t rotated = call.integer("rotary_embedding_dim", 0);
  if (rotated == 0) rotated = x.extent(3);
  const std::int64_t half = rotated / 2;
  const auto table = [&](std::size_t input) {
    Tensor cache = call.fixed_input(input).slice(-1, 0, half);
    if (call.has(3)) cache = cache.gather(0, call.integers(3));
    return cache.reshape({-1, 1, x.extent(2), half});
  };
  const Tensor cos = table(1);
  const Tensor sin = table(2);

  const bool is_interleaved = call.flag("interleaved");
  const std::int64_t step = is_interleaved ? 2 : 1;
  const Tensor first = x.slice(3, 0, half, step);
  const Tensor second = x.slice(3, is_interleaved ? 1 : half, half, step);
  const std::array operands = {first, second, cos, sin};
  const Shape stacked = joined({1}, first.shape());
  const std::array pair = {
      net.map(Function::of_arguments("a[0] * a[2] - a[1] * a[3]"), operands).reshape(stacked),
      net.map(Function::of_arguments("a[0] * a[3] + a[1] * a[2]"), operands).reshape(stacked)};
  const Tensor turned = concatenate(pair, 0)
                            .move_axis(0, is_interleaved ? 4 : 3)
                            .reshape(x.slice(3, 0, rotated).shape());
  const std::array parts = {turned, x.slice(3, rotated, x.extent(3) - rotated)};
  call.set(merge_heads(concatenate(parts, 3), call.input(0).rank()));
}

void follow_rotary_embedding(RowStep& step) {
  for (const std::size_t input : {0, 1, 2}) {
    const bool is_looked_up = input > 0 && step.call().has(3);
    step.works_across(input, is_looked_up ? 0 : -1, -1);
  }
}

constexpr Operator kOperators[] = {{"Attention", attention, follow_attention},
                                   {"RotaryEmbedding", rotary_embedding, follow_rotary_embedding}};

}  // namespace

std::span<const Operator> attention_operators() { return kOperators; }

}  // namespace dagmill::onnx
