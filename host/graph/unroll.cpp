// Writes each tensor node out as the scalar nodes that it stands for.

#include <algorithm>
#include <iomanip>
#include <map>
#include <unordered_map>
#include <utility>

#include "dagmill/builder.hpp"
#include "host/graph/memory.hpp"
#include "host/graph/nodes.hpp"
#include "host/graph/ref_pool.hpp"
#include "host/graph/shapes.hpp"
#include "host/graph/sliding.hpp"

namespace dagmill {
namespace {

using Kind = TensorNode::Kind;
using FunctionId = Builder::FunctionId;

Ref as_bias(Ref ref) { return ref == Ref::zero() ? Ref() : ref; }

// Applies one matrix to many vectors, in the form that compiles best: the nodes of one vector share
// a source list, and the nodes of one row of the matrix share a weight list.
class LinearMap {
 public:
  // `weights` is [rows, terms].
  LinearMap(Builder& builder, Tensor weights, FunctionId function)
      : builder_(builder),
        weights_(std::move(weights)),
        entries_(weights_.entries()),
        function_(function),
        is_sum_(builder.data().functions[static_cast<std::size_t>(function)].reduce() ==
                Reduce::sum) {}

  // They must outlast the nodes that are added for them.
  void set_sources(std::span<const Ref> sources) {
    sources_ = sources;
    Columns absent;
    present_.clear();
    for (std::uint32_t column = 0; column < sources.size(); ++column) {
      (has_edge(column) ? present_ : absent).push_back(column);
    }
    rows_ = &rows_by_absent_columns_[absent];
    listed_ = nullptr;
  }

  void add_node(std::int64_t index, Ref bias) {
    const auto [entry, is_new] = rows_->try_emplace(index);
    if (is_new) entry->second = make_row(index);
    const Columns* columns = weights_.is_sparse() ? &entry->second.columns : &present_;
    if (listed_ != columns && (listed_ == nullptr || *listed_ != *columns)) {
      source_list_ = list(sources_, *columns);
    }
    listed_ = columns;
    builder_.add_node(function_, source_list_, entry->second.weights, as_bias(bias));
  }

 private:
  using Columns = std::vector<std::uint32_t>;

  // One row of the matrix, cut down to the sources that are present.
  struct Row {
    RefList weights;
    Columns columns{};  // For a sparse matrix only.
  };

  [[nodiscard]] bool has_edge(std::uint32_t column) const {
    return !is_sum_ || sources_[column] != Ref::zero();
  }

  RefList list(std::span<const Ref> refs, const Columns& columns) {
    scratch_.clear();
    for (const std::uint32_t column : columns) scratch_.push_back(refs[column]);
    return builder_.add_list(scratch_);
  }

  Row make_row(std::int64_t index) {
    if (!weights_.is_sparse()) {
      const Tensor row = weights_.slice(0, index, 1);
      const auto run = present_.size() == sources_.size() ? row.as_run() : std::nullopt;
      return {run ? *run : list(row.refs(), present_)};
    }
    Columns columns;
    scratch_.clear();
    const std::int64_t start = index * std::ssize(sources_);
    for (auto entry = std::ranges::lower_bound(entries_, start, {}, &Tensor::Entry::position);
         entry != entries_.end() && entry->position - start < std::ssize(sources_); ++entry) {
      const auto column = static_cast<std::uint32_t>(entry->position - start);
      if (!has_edge(column)) continue;
      columns.push_back(column);
      scratch_.push_back(entry->ref);
    }
    return {builder_.add_list(scratch_), std::move(columns)};
  }

  Builder& builder_;
  Tensor weights_;
  std::vector<Tensor::Entry> entries_;
  FunctionId function_;
  bool is_sum_;
  std::map<Columns, std::unordered_map<std::int64_t, Row>> rows_by_absent_columns_;
  std::unordered_map<std::int64_t, Row>* rows_ = nullptr;
  std::span<const Ref> sources_;
  Columns present_;
  const Columns* listed_ = nullptr;  // The columns of `source_list_`.
  RefList source_list_;
  std::vector<Ref> scratch_;
};

void add_unweighted(Builder& builder, FunctionId function, std::span<const Ref> terms) {
  const RefList sources = builder.add_list(terms);
  builder.add_node(function, sources, RefList::run(Ref::one(), sources.size, 0));
}

void unroll_map(Builder& builder, const TensorNode& node) {
  std::vector<std::vector<Ref>> elements;
  elements.reserve(node.operands.size());
  for (const Tensor& operand : node.operands) {
    elements.push_back(operand.broadcast_to(node.shape).refs());
  }
  std::vector<Ref> terms(elements.size());
  for (std::int64_t i = 0, count = volume(node.shape); i < count; ++i) {
    for (std::size_t term = 0; term < terms.size(); ++term) terms[term] = elements[term][i];
    add_unweighted(builder, FunctionId{node.function}, terms);
  }
}

// For each element of the result, which of an operand's vectors it reads.
std::vector<Ref> vector_numbers(const Tensor& operand, const Shape& shape) {
  return Tensor(extents(operand.shape(), 0, operand.rank() - 1), Ref::input(0))
      .broadcast_to(shape)
      .refs();
}

void unroll_reduce(Builder& builder, const TensorNode& node) {
  const Tensor& weights = node.operands[1];
  const std::int64_t terms = weights.extent(-1);
  const std::vector<Ref> sources = node.operands[0].refs();
  const std::vector<Ref> vectors = vector_numbers(node.operands[0], node.shape);
  const std::vector<Ref> rows = vector_numbers(weights, node.shape);
  const std::vector<Ref> biases = node.operands[2].broadcast_to(node.shape).refs();
  const FunctionId function{node.function};

  if (terms == 1 && !weights.is_sparse() && std::ranges::count(sources, Ref::zero()) == 0) {
    const std::vector<Ref> scales = weights.refs();
    for (std::size_t i = 0; i < biases.size(); ++i) {
      builder.add_node(function, RefList::run(sources[vectors[i].index()], 1, 0),
                       RefList::run(scales[rows[i].index()], 1, 0), as_bias(biases[i]));
    }
    return;
  }
  LinearMap map(builder, weights.reshape({rows.back().index() + 1, terms}), function);
  for (std::size_t i = 0; i < biases.size(); ++i) {
    if (i == 0 || vectors[i] != vectors[i - 1]) {
      map.set_sources(std::span(sources).subspan(vectors[i].index() * terms, terms));
    }
    map.add_node(rows[i].index(), biases[i]);
  }
}

void unroll_softmax(Builder& builder, const TensorNode& node) {
  const auto width = static_cast<std::uint32_t>(node.shape.back());
  const FunctionId function =
      builder.add_function(Function::softmax(width, node.kind == Kind::log_softmax));
  const std::vector<Ref> refs = node.operands[0].refs();
  for (std::size_t first = 0; first < refs.size(); first += width) {
    add_unweighted(builder, function, std::span(refs).subspan(first, width));
  }
}

void unroll_convolution(Builder& builder, const TensorNode& node) {
  const Sliding sliding(node);
  const Tensor& x = node.operands[0];
  const std::vector<Ref> elements = x.refs();
  const std::vector<Ref> biases = node.operands[2].refs();
  const std::int64_t group_channels = node.operands[1].extent(1) / sliding.tap_count();
  const std::int64_t group_outputs = std::ssize(biases) / (x.extent(1) / group_channels);
  const std::int64_t image_size = sliding.image_size();
  LinearMap map(builder, node.operands[1], FunctionId{node.function});
  std::vector<Ref> sources;
  for (std::int64_t image = 0; image < x.extent(0); ++image) {
    Shape position(sliding.positions().size());
    do {
      const std::vector<std::int64_t> taps = sliding.taps_at(position);
      const Ref* channel = elements.data() + image * x.extent(1) * image_size;
      for (std::int64_t output = 0; output < std::ssize(biases); ++output) {
        if (output % group_outputs == 0) {
          sources.clear();
          for (std::int64_t i = 0; i < group_channels; ++i, channel += image_size) {
            for (const std::int64_t tap : taps) {
              sources.push_back(tap < 0 ? Ref::zero() : channel[tap]);
            }
          }
          map.set_sources(sources);
        }
        map.add_node(output, biases[output]);
      }
    } while (advance(position, sliding.positions()));
  }
}

// With its padding as zeros, a padded mean is a plain one.
void unroll_pool(Builder& builder, const TensorNode& node) {
  const Sliding sliding(node);
  const std::vector<Ref> elements = node.operands[0].refs();
  const FunctionId function =
      builder.add_function(node.pooling == Pooling::max ? Reduce::max : Reduce::mean);
  std::vector<std::vector<std::int64_t>> windows;
  Shape position(sliding.positions().size());
  do {
    std::vector<std::int64_t>& taps = windows.emplace_back(sliding.taps_at(position));
    std::erase(taps, Sliding::kOverhang);
    if (node.pooling != Pooling::padded_mean) std::erase(taps, Sliding::kPadding);
  } while (advance(position, sliding.positions()));

  std::vector<Ref> terms;
  for (std::size_t image = 0; image < elements.size(); image += sliding.image_size()) {
    for (const std::vector<std::int64_t>& taps : windows) {
      terms.clear();
      for (const std::int64_t tap : taps) {
        terms.push_back(tap < 0 ? Ref::zero() : elements[image + tap]);
      }
      add_unweighted(builder, function, terms);
    }
  }
}

void unroll_node(Builder& builder, const TensorNode& node) {
  switch (node.kind) {
    case Kind::map:
      return unroll_map(builder, node);
    case Kind::reduce:
      return unroll_reduce(builder, node);
    case Kind::softmax:
    case Kind::log_softmax:
      return unroll_softmax(builder, node);
    case Kind::convolution:
    case Kind::transposed_convolution:
      return unroll_convolution(builder, node);
    case Kind::pool:
      return unroll_pool(builder, node);
  }
}

// About how many Refs the lists of a node's scalar nodes hold.
double listed_refs(const TensorNode& node) {
  if (!node.is_weighted() || node.operands[1].is_sparse()) return edge_count(node);
  if (node.kind == Kind::reduce) return static_cast<double>(node.operands[0].size());
  const std::int64_t positions = volume(node.shape) / node.shape.back();
  return static_cast<double>(positions) * static_cast<double>(volume(node.window.kernel)) *
         static_cast<double>(node.operands[0].extent(1));
}

void check_size(const Architecture& architecture) {
  // While a network is compiled, each node and each list exists in a few forms at once.
  double bytes = static_cast<double>(architecture.value_count()) * 4 * sizeof(Node);
  for (const TensorNode& node : architecture.tensor_nodes()) {
    bytes += listed_refs(node) * 3 * sizeof(Ref);
  }
  std::string cause = memory_shortfall(bytes);
  if (architecture.node_count() - architecture.nodes().size() > limits::kUnrolledNodes) {
    cause = concat("the limit is ", limits::kUnrolledNodes, " nodes");
  }
  if (architecture.edge_count() > limits::kUnrolledEdges) {
    cause = concat("the limit is ", limits::kUnrolledEdges, " edges");
  }
  if (cause.empty()) return;
  refuse("unrolled, the network has ", architecture.edge_count(), " edges and ",
         architecture.node_count(), " nodes, which is too large: ", cause);
}

}  // namespace

Architecture unroll(const Architecture& architecture) {
  if (architecture.tensor_nodes().empty()) return architecture;
  check_size(architecture);
  const Architecture::Data& data = architecture.data();
  Architecture::Data rest{.description = data.description,
                          .input_count = data.input_count,
                          .parameters = data.parameters,
                          .constants = data.constants,
                          .functions = data.functions,
                          .outputs = data.outputs,
                          .logits = data.logits};
  rest.nodes.reserve(architecture.node_count());
  const std::vector<std::string> names = std::exchange(rest.description.node_names, {});
  Builder builder(std::move(rest));
  std::vector<std::string>& new_names = builder.description().node_names;

  ListMemo<RefList> lists;
  const auto copy = [&](RefList list) {
    if (!list.pooled()) return list;
    return lists.get(list, [&] {
      return builder.add_list(std::span(data.pool).subspan(list.start, list.size));
    });
  };
  for_each_node(
      data,
      [&](const Node& node) {
        const RefList sources = copy(node.sources);
        builder.add_node(FunctionId{node.function}, sources, copy(node.weights), node.bias);
        if (!names.empty()) new_names.push_back(names[&node - data.nodes.data()]);
      },
      [&](const TensorNode& node) {
        unroll_node(builder, node);
        if (!names.empty()) new_names.resize(builder.data().nodes.size());
      });
  return std::move(builder).build();
}

}  // namespace dagmill
