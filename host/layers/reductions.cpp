// The operations that work along axes.

#include <numeric>
#include <utility>

#include "dagmill/tensor_builder.hpp"
#include "host/layers/formula.hpp"
#include "host/layers/shapes.hpp"

namespace dagmill {
namespace {

// The one edge of the node that gives `ref`, if all that the node does is to weight its source.
std::optional<Argument> lone_edge(const Architecture::Data& data, Ref ref,
                                  Builder::FunctionId plain_sum) {
  if (ref.kind() != Ref::Kind::value) return std::nullopt;
  const auto node = std::ranges::lower_bound(data.nodes, ref.index(), {}, &Node::first_value);
  if (node == data.nodes.end() || node->first_value != ref.index() || node->sources.size != 1 ||
      node->bias || node->function != static_cast<std::uint32_t>(plain_sum)) {
    return std::nullopt;
  }
  return Argument(RefSpan(node->sources, data.pool)[0], RefSpan(node->weights, data.pool)[0]);
}

}  // namespace

// A sum of weighted values reads them by weighted edges. That turns "gather, multiply, scatter",
// which is how tensor programs spell a list of edges, back into the list.
Ref TensorBuilder::add_reduction(Builder::FunctionId function, std::span<const Ref> terms) {
  const Builder::FunctionId plain_sum = builder_.add_function({});
  if (function != plain_sum) return add_unweighted(function, terms);
  std::vector<Ref> sources;
  std::vector<Ref> weights;
  for (const Ref term : terms) {
    if (term == Ref::zero()) continue;
    const Argument edge = lone_edge(builder_.data(), term, plain_sum).value_or(term);
    sources.push_back(edge.source);
    weights.push_back(edge.weight);
  }
  const RefList source_list = builder_.add_list(sources);
  return builder_.add_node(function, source_list, builder_.add_list(weights));
}

Tensor TensorBuilder::reduce(const Function& function, const Tensor& x, const Shape& axes) {
  if (function.result_count() != 1) refuse("a reduction must return one value");
  Shape shape = x.shape();
  Shape kept = counting(0, x.rank());
  Shape reduced;
  std::int64_t fan_in = 1;
  for (const std::int64_t axis : axes) {
    if (std::erase(kept, x.axis(axis)) == 0) refuse("axis ", axis, " is given twice");
    reduced.push_back(x.axis(axis));
    fan_in *= std::exchange(shape[x.axis(axis)], 1);
  }
  if (!admit(shape, static_cast<double>(fan_in), static_cast<double>(x.size()))) {
    return Tensor::placeholder(shape, computed_from(x));
  }

  std::ranges::sort(reduced);
  const std::vector<Ref> terms = x.transpose(joined(kept, reduced)).refs();
  const Builder::FunctionId id = builder_.add_function(function);
  std::vector<Ref> result(stored_volume(shape));
  for (std::size_t i = 0; i < result.size(); ++i) {
    result[i] = add_reduction(id, std::span(terms).subspan(i * fan_in, fan_in));
  }
  return {shape, std::move(result), computed_from(x)};
}

Tensor TensorBuilder::reduce_into(Reduce reduce, const Tensor& x,
                                  std::span<const std::int64_t> targets, std::int64_t count) {
  if (std::ssize(targets) != x.size()) {
    refuse("there are ", targets.size(), " targets for ", x.size(), " terms");
  }
  size_.edges += static_cast<double>(x.size());
  if (!admit({count}, 0, static_cast<double>(x.size()))) {
    return Tensor::placeholder({count}, computed_from(x));
  }

  // A counting sort, which keeps the order of each target's terms.
  std::vector<std::size_t> starts(count + 1);
  for (const std::int64_t target : targets) {
    if (target < 0 || target >= count) refuse("target ", target, " is not below ", count);
    ++starts[target];
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  const std::vector<Ref> terms = x.refs();
  std::vector<Ref> sorted(terms.size());
  for (std::size_t i = terms.size(); i-- > 0;) sorted[--starts[targets[i]]] = terms[i];

  const Builder::FunctionId id = builder_.add_function(reduce);
  std::vector<Ref> result(count);
  for (std::size_t i = 0; i < result.size(); ++i) {
    result[i] = add_reduction(id, std::span(sorted).subspan(starts[i], starts[i + 1] - starts[i]));
  }
  return {{count}, std::move(result), computed_from(x)};
}

Tensor TensorBuilder::map_vectors(const char* name, const Tensor& x, std::int64_t axis) {
  const Tensor vectors = x.move_axis(axis, -1);
  if (x.size() == 0) return x;
  if (!admit(x.shape(), 1, static_cast<double>(x.size()))) {
    return Tensor::placeholder(x.shape(), computed_from(x));
  }

  const std::int64_t width = x.extent(axis);
  std::string text = name;
  for (std::int64_t i = 0; i < width; ++i) {
    text.append(i == 0 ? "(a[" : ", a[").append(std::to_string(i)).append("]");
  }
  const Builder::FunctionId id = builder_.add_function(Function::of_arguments(text + ")"));
  std::vector<Ref> refs = vectors.refs();
  for (auto vector = refs.begin(); vector != refs.end(); vector += width) {
    const Ref first = add_unweighted(id, {vector, vector + width});
    for (std::int64_t i = 0; i < width; ++i) vector[i] = first + i;
  }
  return Tensor(vectors.shape(), std::move(refs), computed_from(x)).move_axis(-1, axis);
}

Tensor TensorBuilder::softmax(const Tensor& x, std::int64_t axis) {
  return map_vectors("softmax", x, axis);
}

Tensor TensorBuilder::log_softmax(const Tensor& x, std::int64_t axis) {
  return map_vectors("log_softmax", x, axis);
}

Tensor TensorBuilder::normalize_rms(const Tensor& x, std::int64_t first_axis, double epsilon) {
  first_axis = x.axis(first_axis);
  const std::int64_t count = volume(extents(x.shape(), 0, first_axis));
  const std::int64_t width = volume(extents(x.shape(), first_axis, x.rank()));
  const Tensor rows = x.reshape({count, 1, width});
  const Tensor scales =
      matmul(rows, rows.move_axis(1, 2), {},
             formula("1 / sqrt(x / ", static_cast<double>(width), " + ", epsilon, ")"));
  return multiply(rows, scales).reshape(x.shape());
}

Tensor TensorBuilder::standardize(const Tensor& x, std::int64_t first_axis, double epsilon) {
  const Tensor means = reduce(Reduce::mean, x, counting(x.axis(first_axis), x.rank()));
  return normalize_rms(subtract(x, means), first_axis, epsilon);
}

}  // namespace dagmill
