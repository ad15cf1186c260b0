// The operations that work along axes.

#include <numeric>
#include <utility>

#include "dagmill/tensor_builder.hpp"
#include "host/graph/nodes.hpp"
#include "host/graph/shapes.hpp"
#include "host/layers/formula.hpp"

namespace dagmill {
namespace {

// A sum of weighted values reads them by weighted edges. That turns "gather, multiply, scatter",
// which is how tensor programs spell a list of edges, back into the list.
Argument edge_for(const Architecture::Data& data, Ref term) {
  const std::optional<OnlyTerm> only = only_term(data, term);
  const bool is_edge = only && only->is(Activation::identity) && only->bias == Ref::zero();
  return is_edge ? Argument(only->source, only->weight) : term;
}

bool is_plain_sum(const Function& function) {
  return function.reduce() == Reduce::sum &&
         function.expressions()[0].text() == to_string(Activation::identity);
}

void read_by_edges(const Architecture::Data& data, Tensor& terms, Tensor& weights) {
  if (terms.size() == 0 || terms.is_placeholder() ||
      edge_for(data, terms.at(0)).source == terms.at(0)) {
    return;
  }
  std::vector<Ref> sources = terms.refs();
  std::vector<Ref> factors(sources.size());
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const Argument edge = edge_for(data, sources[i]);
    sources[i] = edge.source;
    factors[i] = edge.weight;
  }
  weights = Tensor(terms.shape(), std::move(factors), terms.dependence());
  terms = Tensor(terms.shape(), std::move(sources), terms.dependence());
}

}  // namespace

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
  std::ranges::sort(reduced);
  Tensor terms = x.transpose(joined(kept, reduced)).reshape(joined(shape, {fan_in}));
  Tensor weights = with_rank(constant(1).broadcast_to({fan_in}), shape.size() + 1);
  if (is_plain_sum(function)) read_by_edges(builder_.data(), terms, weights);
  return record({.kind = TensorNode::Kind::reduce,
                 .shape = shape,
                 .operands = {terms, weights, with_rank(constant(0), shape.size())}},
                function);
}

Tensor TensorBuilder::reduce_into(Reduce reduce, const Tensor& x,
                                  std::span<const std::int64_t> targets, std::int64_t count) {
  if (std::ssize(targets) != x.size()) {
    refuse("there are ", targets.size(), " targets for ", x.size(), " terms");
  }
  const Dependence dependence = std::max(Dependence::parameters, x.dependence());
  size_.nodes += static_cast<double>(volume(Shape{count}));
  size_.edges += static_cast<double>(x.size());
  size_.listed_refs +=
      static_cast<double>(x.size()) + static_cast<double>(count) * sizeof(Node) / sizeof(Ref);
  if (mode_ == Mode::count) return Tensor::placeholder({count}, dependence);
  size_.check();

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
  std::vector<Ref> sources;
  std::vector<Ref> weights;
  for (std::size_t i = 0; i < result.size(); ++i) {
    sources.clear();
    weights.clear();
    for (const Ref term : std::span(sorted).subspan(starts[i], starts[i + 1] - starts[i])) {
      if (reduce == Reduce::sum && term == Ref::zero()) continue;
      const Argument edge = reduce == Reduce::sum ? edge_for(builder_.data(), term) : term;
      sources.push_back(edge.source);
      weights.push_back(edge.weight);
    }
    const RefList source_list = builder_.add_list(sources);
    result[i] = builder_.add_node(id, source_list, builder_.add_list(weights));
  }
  return {{count}, std::move(result), dependence};
}

Tensor TensorBuilder::map_vectors(TensorNode::Kind kind, const Tensor& x, std::int64_t axis) {
  const Tensor vectors = x.move_axis(axis, -1);
  if (x.size() == 0) return x;
  return record({.kind = kind, .shape = vectors.shape(), .operands = {vectors}})
      .move_axis(-1, axis);
}

Tensor TensorBuilder::softmax(const Tensor& x, std::int64_t axis) {
  return map_vectors(TensorNode::Kind::softmax, x, axis);
}

Tensor TensorBuilder::log_softmax(const Tensor& x, std::int64_t axis) {
  return map_vectors(TensorNode::Kind::log_softmax, x, axis);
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
