#include "host/io/onnx/rows.hpp"

#include <bit>
#include <functional>

#include "host/graph/ref_pool.hpp"
#include "host/graph/shapes.hpp"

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
    for (const Node& node : graph.nodes) {
      Signature signature = combine({functions[node.function]}, of(node.sources));
      signature =
          combine(combine(signature, of(node.weights)), node.bias ? of(node.bias) : Signature{});
      for (std::uint32_t i = 0; i < graph.functions[node.function].result_count(); ++i) {
        values_.push_back(combine(signature, {i}));
      }
    }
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
