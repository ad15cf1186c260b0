#include "host/io/onnx/rows.hpp"

#include <bit>
#include <functional>

#include "host/graph/nodes.hpp"
#include "host/graph/ref_pool.hpp"
#include "host/graph/shapes.hpp"
#include "host/graph/sliding.hpp"

namespace dagmill::onnx {
namespace {

std::uint64_t mix(std::uint64_t hash, std::uint64_t word) {
  hash = (std::rotl(hash, 23) + word + 1) * 0x9E3779B97F4A7C15U;
  return hash ^ (hash >> 32);
}

Signature combine(Signature first, Signature second) {
  const bool agree = first.row == second.row || second.row == Signature::kNoRow;
  return {mix(first.formula, second.formula), agree ? first.row
                                              : first.row == Signature::kNoRow
                                                  ? second.row
                                                  : Signature::kManyRows};
}

class Signatures {
 public:
  Signatures(const Architecture::Data& graph, const std::vector<bool>& is_shared)
      : graph_(graph), is_shared_(is_shared) {
    std::vector<std::uint64_t> functions;
    for (const Function& function : graph.functions) {
      std::uint64_t hash = function.reduce() ? 1 + static_cast<unsigned>(*function.reduce()) : 0;
      for (const Expression& expression : function.expressions()) {
        hash = mix(hash, std::hash<std::string>()(expression.text()));
      }
      functions.push_back(hash);
    }
    for_each_node(
        graph, [&](const Node& node) { add(node, {functions[node.function]}); },
        [&](const TensorNode& node) {
          const std::uint64_t function = node.has_function() ? functions[node.function] : 0;
          add(node, {mix(function, static_cast<std::uint64_t>(node.kind))});
        });
  }

  [[nodiscard]] Signature of(Ref ref) const {
    if (ref.kind() == Ref::Kind::value) return values_[ref.index()];
    if (ref.kind() == Ref::Kind::parameter) return {mix(1, ref.index())};
    if (ref.kind() == Ref::Kind::constant) {
      return {mix(2, std::bit_cast<std::uint64_t>(graph_.constants[ref.index()]))};
    }
    const std::size_t column = ref.index() % is_shared_.size();
    const auto row = static_cast<std::int64_t>(ref.index() / is_shared_.size());
    return {mix(3, column), is_shared_[column] ? Signature::kNoRow : row};
  }

 private:
  using Kind = TensorNode::Kind;
  using Many = std::vector<Signature>;

  void add(const Node& node, Signature own) {
    own = combine(combine(own, of(node.sources)), of(node.weights));
    own = combine(own, node.bias ? of(node.bias) : Signature{});
    for (std::uint32_t i = 0; i < graph_.functions[node.function].result_count(); ++i) {
      values_.push_back(combine(own, {i}));
    }
  }

  // Each vector or window is hashed once, so this costs the values and not the edges.
  void add(const TensorNode& node, Signature own) {
    const std::size_t first = values_.size();
    values_.resize(first + volume(node.shape), own);
    const std::span<Signature> results = std::span(values_).subspan(first);
    // `parts` has the shape `shape`, which broadcasts.
    const auto fold = [&](const Many& parts, const Shape& shape) {
      const std::vector<Ref> places = Tensor(shape, Ref::input(0)).broadcast_to(node.shape).refs();
      for (std::size_t i = 0; i < results.size(); ++i) {
        results[i] = combine(results[i], parts[places[i].index()]);
      }
    };
    for (std::size_t i = 0; i < node.operands.size(); ++i) {
      const Tensor& operand = node.operands[i];
      const Shape leading =
          extents(operand.shape(), 0, std::max<std::int64_t>(operand.rank() - 1, 0));
      if (node.kind == Kind::map || i == 2) {
        fold(of_runs(operand, operand.size()), operand.shape());
      } else if (node.has_window() && i == 0) {
        fold(of_windows(node), node.is_convolution()
                                   ? joined(extents(node.shape, 0, operand.rank() - 1), {1})
                                   : node.shape);
      } else {
        fold(of_runs(operand, volume(leading)),
             node.is_weighted() ? leading : joined(leading, {1}));
      }
    }
    if (node.kind == Kind::map || node.kind == Kind::reduce) return;
    // Where an element lies may matter too: in a softmax's vector, or in a convolution's group.
    for (std::size_t i = 0; i < results.size(); ++i) {
      const std::uint64_t place = node.kind == Kind::pool ? static_cast<std::uint64_t>(node.pooling)
                                                          : i % node.shape.back();
      results[i] = combine(results[i], {place});
    }
  }

  // Divides the elements into `count` runs of one length.
  [[nodiscard]] Many of_runs(const Tensor& tensor, std::int64_t count) const {
    Many runs(count);
    const std::int64_t length = tensor.size() / count;
    const auto add_element = [&](std::int64_t position, Ref ref) {
      Signature& run = runs[position / length];
      run = combine(combine(run, {static_cast<std::uint64_t>(position % length)}), of(ref));
    };
    for (const Tensor::Entry& entry : tensor.entries()) add_element(entry.position, entry.ref);
    if (tensor.is_sparse()) return runs;
    std::int64_t position = 0;
    for (const Ref ref : tensor.refs()) add_element(position++, ref);
    return runs;
  }

  // For each image and position. A convolution's window holds all channels.
  [[nodiscard]] Many of_windows(const TensorNode& node) const {
    const Sliding sliding(node);
    const Tensor& x = node.operands[0];
    const Many pixels = node.is_convolution() ? of_runs(x.move_axis(1, -1), x.size() / x.extent(1))
                                              : of_runs(x, x.size());
    const std::int64_t images = std::ssize(pixels) / sliding.image_size();
    Many windows(images * volume(sliding.positions()));
    for (std::int64_t tap = 0; tap < sliding.tap_count(); ++tap) {
      const std::vector<std::int64_t> path = sliding.path_of(tap);
      auto window = windows.begin();
      for (std::int64_t image = 0; image < images; ++image) {
        for (const std::int64_t pixel : path) {
          *window = combine(*window, pixel < 0 ? Signature{static_cast<std::uint64_t>(-pixel)}
                                               : pixels[image * sliding.image_size() + pixel]);
          ++window;
        }
      }
    }
    return windows;
  }

  Signature of(RefList list) {
    return lists_.get(list, [&] {
      const RefSpan refs(list, graph_.pool);
      Signature signature{list.size};
      for (const Ref ref : refs) signature = combine(signature, of(ref));
      return signature;
    });
  }

  const Architecture::Data& graph_;
  const std::vector<bool>& is_shared_;
  std::vector<Signature> values_;
  ListMemo<Signature> lists_;
};

// The tensor's elements are taken as [outer, rows, inner].
std::optional<Shape> slice_positions(std::span<const Signature> tensor, std::int64_t rows,
                                     std::int64_t inner) {
  Shape positions;
  for (std::int64_t i = 0; i < std::ssize(tensor); ++i) {
    const std::int64_t row = i / inner % rows;
    const Signature& element = tensor[i];
    if ((element.row != row && element.row != Signature::kNoRow) ||
        element.formula != tensor[i - row * inner].formula) {
      return std::nullopt;
    }
    if (row == 0) positions.push_back(i);
  }
  return positions;
}

}  // namespace

std::vector<Signature> output_signatures(const Architecture::Data& graph,
                                         const std::vector<bool>& is_shared) {
  const Signatures signatures(graph, is_shared);
  std::vector<Signature> result;
  for (const Ref output : graph.outputs) result.push_back(signatures.of(output));
  return result;
}

std::optional<RowSlice> find_row_slice(std::span<const Signature> tensor, const Shape& shape,
                                       std::int64_t rows) {
  const Shape strides = contiguous_strides(shape);
  for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] % rows != 0) continue;
    Shape slice = shape;
    slice[axis] /= rows;
    // Where the rows are merged with another axis, they may be its outer or its inner part.
    for (const std::int64_t inner : {strides[axis] * slice[axis], strides[axis]}) {
      if (auto positions = slice_positions(tensor, rows, inner)) {
        return RowSlice{slice, axis, std::move(*positions)};
      }
    }
  }
  const auto is_constant = [](Signature element) { return element.row == Signature::kNoRow; };
  if (!std::ranges::all_of(tensor, is_constant)) return std::nullopt;
  return RowSlice{shape, -1, counting(0, std::ssize(tensor))};
}

}  // namespace dagmill::onnx
