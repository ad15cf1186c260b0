// The operators of transformers.

#include <array>
#include <cmath>
#include <limits>

#include "host/io/onnx/call.hpp"
#include "host/io/onnx/operators.hpp"
#include "host/layers/formula.hpp"
#include "host/layers/shapes.hpp"

namespace dagmill::onnx {
namespace {

// Returns [batch, heads, tokens, width], from that or from [batch, tokens, heads * width].
Tensor split_heads(Call& call, const Tensor& x, std::string_view count) {
  if (x.rank() == 4) return x;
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

// Takes the scores [batch, heads, queries, keys] of what may not be attended to down to -inf.
Tensor mask_scores(Call& call, Tensor scores, std::int64_t past_tokens) {
  TensorBuilder& net = call.net();
  const Tensor hidden = net.constant(-std::numeric_limits<double>::infinity());
  const std::int64_t keys = scores.extent(3);
  if (call.has(3)) {
    const Tensor mask = call.fixed_input(3);
    const std::int64_t covered = mask.extent(-1) == 1 ? keys : mask.extent(-1);
    const Tensor front = scores.slice(3, 0, covered);
    const Tensor masked = call.value(3).type == Type::boolean ? select(call, {mask}, front, hidden)
                                                              : net.add(front, mask);
    const Tensor back = hidden.broadcast_to(scores.slice(3, covered, keys - covered).shape());
    scores = concatenate(std::array{masked, back}, 3);
  }

  const auto keep_first = [&](const Shape& shape, const Shape& counts) {
    call.translator().charge(volume(shape));
    std::vector<Ref> is_kept;
    for (const std::int64_t count : counts) {
      for (std::int64_t key = 0; key < keys; ++key) {
        is_kept.push_back(key < count ? Ref::one() : Ref::zero());
      }
    }
    scores = select(call, {Tensor(shape, std::move(is_kept))}, scores, hidden);
  };
  if (call.flag("is_causal")) {
    const std::int64_t queries = scores.extent(2);
    call.translator().charge(queries);
    keep_first({queries, keys}, counting(past_tokens + 1, past_tokens + 1 + queries));
  }
  if (call.has(6)) keep_first({volume(call.value(6).shape()), 1, 1, keys}, call.integers(6));
  return scores;
}

void attention(Call& call) {
  TensorBuilder& net = call.net();
  const Tensor queries = split_heads(call, call.input(0), "q_num_heads");
  Tensor keys = split_heads(call, call.input(1), "kv_num_heads");
  Tensor values = split_heads(call, call.input(2), "kv_num_heads");
  if (call.has(4)) keys = concatenate(std::array{call.input(4), keys}, 2);
  if (call.has(5)) values = concatenate(std::array{call.input(5), values}, 2);
  call.set(1, keys);
  call.set(2, values);

  const std::int64_t heads = queries.extent(1);
  const double scale = call.reals("scale").empty()
                           ? 1 / std::sqrt(static_cast<double>(queries.extent(3)))
                           : call.real("scale", 1);
  const double cap = call.real("softcap", 0);
  std::array<Tensor, 4> stages;
  stages[0] =
      net.matmul(queries, repeat_heads(keys, heads).move_axis(2, 3), {}, formula("x * ", scale));
  stages[1] = mask_scores(call, stages[0], call.has(4) ? call.input(4).extent(2) : 0);
  stages[2] = cap > 0 ? net.map(formula(cap, " * tanh(x / ", cap, ")"), stages[1]) : stages[1];
  stages[3] = net.softmax(stages[2]);
  call.set(3, stages[from_start(call.integer("qk_matmul_output_mode", 0), std::ssize(stages))]);
  call.set(merge_heads(net.matmul(stages[3], repeat_heads(values, heads)), call.input(0).rank()));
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

constexpr Operator kOperators[] = {{"Attention", attention}, {"RotaryEmbedding", rotary_embedding}};

}  // namespace

std::span<const Operator> attention_operators() { return kOperators; }

}  // namespace dagmill::onnx
