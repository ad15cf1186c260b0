#include "host/layers/linear_map.hpp"

#include "dagmill/tensor_builder.hpp"
#include "host/layers/shapes.hpp"

namespace dagmill {

LinearMap::LinearMap(Builder& builder, Tensor weights, const Function& function)
    : builder_(builder),
      weights_(std::move(weights)),
      entries_(weights_.entries()),
      function_(builder.add_function(function)) {
  if (function.reduce() != Reduce::sum) refuse("the function of a layer's nodes must be a sum");
}

double LinearMap::fan_in(const Tensor& weights) {
  if (!weights.is_sparse() || weights.size() == 0) return static_cast<double>(weights.extent(-1));
  return static_cast<double>(weights.entry_count()) / static_cast<double>(weights.size()) *
         static_cast<double>(weights.extent(-1));
}

RefList LinearMap::list(std::span<const Ref> refs, const Columns& columns) {
  scratch_.clear();
  for (const std::uint32_t column : columns) scratch_.push_back(refs[column]);
  return builder_.add_list(scratch_);
}

LinearMap::Row LinearMap::make_row(std::int64_t row, std::span<const Ref> sources) {
  Row result;
  scratch_.clear();
  if (weights_.is_sparse()) {
    const std::int64_t start = row * std::ssize(sources);
    for (auto entry = std::ranges::lower_bound(entries_, start, {}, &Tensor::Entry::position);
         entry != entries_.end() && entry->position - start < std::ssize(sources); ++entry) {
      const auto column = static_cast<std::uint32_t>(entry->position - start);
      if (sources[column] == Ref::zero()) continue;
      result.columns.push_back(column);
      scratch_.push_back(entry->ref);
    }
  } else {
    const std::vector<Ref> weights = weights_.slice(0, row, 1).refs();
    for (std::size_t column = 0; column < sources.size(); ++column) {
      if (sources[column] != Ref::zero()) scratch_.push_back(weights[column]);
    }
  }
  result.weights = builder_.add_list(scratch_);
  return result;
}

void LinearMap::apply(std::span<const Ref> sources, std::int64_t first_row,
                      std::span<const Ref> biases, std::vector<Ref>& results) {
  Columns present;
  Columns absent;
  for (std::uint32_t column = 0; column < sources.size(); ++column) {
    (sources[column] == Ref::zero() ? absent : present).push_back(column);
  }
  std::vector<Row>& rows = rows_[{first_row, absent}];
  while (rows.size() < biases.size()) {
    const std::int64_t row = first_row + std::ssize(rows);
    const auto run = absent.empty() ? weights_.slice(0, row, 1).as_run() : std::nullopt;
    rows.push_back(run ? Row{*run} : make_row(row, sources));
  }

  const bool is_sparse = weights_.is_sparse();
  RefList source_list = is_sparse ? RefList{} : list(sources, present);
  for (std::size_t i = 0; i < biases.size(); ++i) {
    if (is_sparse && (i == 0 || rows[i].columns != rows[i - 1].columns)) {
      source_list = list(sources, rows[i].columns);
    }
    const Ref bias = biases[i] == Ref::zero() ? Ref() : biases[i];
    results.push_back(builder_.add_node(function_, source_list, rows[i].weights, bias));
  }
}

Tensor TensorBuilder::matmul(const Tensor& a, const Tensor& b, const std::optional<Tensor>& bias,
                             const Function& function) {
  if (a.rank() == 0 || b.rank() == 0 || a.extent(-1) != b.extent(b.rank() == 1 ? 0 : -2)) {
    refuse("the shapes ", to_string(a.shape()), " and ", to_string(b.shape()),
           " cannot be multiplied as matrices");
  }
  const std::int64_t depth = a.extent(-1);
  Tensor vectors = a.rank() == 1 ? a.reshape({1, depth}) : a;
  Tensor weights = b.rank() == 1 ? b.reshape({1, depth}) : b.move_axis(-1, -2);
  const Shape stack = broadcast_shape(extents(vectors.shape(), 0, vectors.rank() - 2),
                                      extents(weights.shape(), 0, weights.rank() - 2));
  Shape shape = stack;
  if (a.rank() > 1) shape.push_back(a.extent(-2));
  if (b.rank() > 1) shape.push_back(b.extent(-1));
  Tensor biases = bias.value_or(constant(0))
                      .broadcast_to(shape)
                      .reshape(joined(stack, {vectors.extent(-2), weights.extent(-2)}));

  // The operand that varies with the row gives the sources, on whichever side it stands.
  const bool is_swapped = a.dependence() != Dependence::inputs && b.dependence() > a.dependence();
  if (is_swapped) {
    std::swap(vectors, weights);
    biases = biases.move_axis(-1, -2);
  }
  const std::int64_t outputs = weights.extent(-2);
  vectors = vectors.broadcast_to(joined(stack, {vectors.extent(-2), depth}));
  const double fan_in = LinearMap::fan_in(weights);
  const double listed = weights.is_sparse() ? fan_in * static_cast<double>(biases.size())
                                            : static_cast<double>(vectors.size());
  const Dependence dependence = computed_from(a, b, biases);
  if (!admit(shape, fan_in, listed)) return Tensor::placeholder(shape, dependence);
  if (biases.size() == 0) return biases.reshape(shape);

  const bool is_one_matrix = volume(extents(weights.shape(), 0, weights.rank() - 2)) == 1;
  const std::int64_t matrices = is_one_matrix ? 1 : volume(stack);
  if (!is_one_matrix) weights = weights.broadcast_to(joined(stack, {outputs, depth}));
  LinearMap map(builder_, weights.reshape({matrices * outputs, depth}), function);
  const std::vector<Ref> sources = vectors.refs();
  const std::vector<Ref> bias_refs = biases.refs();
  const std::int64_t count = biases.size() / outputs;
  std::vector<Ref> results;
  for (std::int64_t i = 0; i < count; ++i) {
    map.apply(std::span(sources).subspan(i * depth, depth), i / (count / matrices) * outputs,
              std::span(bias_refs).subspan(i * outputs, outputs), results);
  }
  const Tensor product(biases.shape(), std::move(results), dependence);
  return (is_swapped ? product.move_axis(-1, -2) : product).reshape(shape);
}

}  // namespace dagmill
