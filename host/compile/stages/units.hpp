#pragma once

// The pieces that `partition` sorts into stages, and how they read each other.

#include <deque>
#include <span>
#include <vector>

#include "dagmill/architecture.hpp"
#include "host/graph/operands.hpp"

namespace dagmill::stages {

/// Divides the axes of a result in two: those that count positions, and those that count the
/// channels of one position.
class Split {
 public:
  struct Cell {
    std::int64_t channel;
    std::int64_t position;
  };

  Split() = default;
  /// Positions are counted in C order over `position_axes` as they are listed, and channels over
  /// the other axes.
  Split(Shape shape, Shape position_axes);

  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] const Shape& position_axes() const { return position_axes_; }
  [[nodiscard]] std::int64_t positions() const { return positions_; }
  [[nodiscard]] std::int64_t channels() const { return channels_; }
  /// Of the element with this index in C order.
  [[nodiscard]] Cell cell(std::int64_t index) const;
  /// A shape of at least this rank, with the extent 1 for each axis of positions.
  [[nodiscard]] Shape at_one_position(Shape shape) const;

 private:
  Shape shape_;
  Shape position_axes_;
  std::vector<Cell> steps_;  // By axis.
  std::int64_t positions_ = 1;
  std::int64_t channels_ = 1;
};

/// A tensor node, or consecutive scalar nodes that all vary with the row or all do not.
struct Unit {
  const TensorNode* tensor = nullptr;
  std::span<const Node> scalars{};
  std::uint32_t first_value = 0;
  std::uint32_t value_count = 0;
  bool varies = false;
  bool is_live = false;
  bool is_copy = false;  ///< Whether it is not in the architecture, but from `copy_image`.
  std::vector<std::uint32_t> reads{};  ///< Other units, in rising order.

  // For those that are live and vary:
  Split split{};
  std::uint32_t stage = 0;

  [[nodiscard]] bool holds(Ref ref) const {
    return ref.kind() == Ref::Kind::value && ref.index() - first_value < value_count;
  }
  [[nodiscard]] Split::Cell cell(Ref ref) const { return split.cell(ref.index() - first_value); }
};

class Units {
 public:
  /// Leaves `split` and `stage` to be filled in.
  explicit Units(const Architecture& architecture);

  [[nodiscard]] const Architecture& architecture() const { return architecture_; }
  [[nodiscard]] std::span<Unit> all() { return units_; }
  [[nodiscard]] std::span<const Unit> all() const { return units_; }
  [[nodiscard]] std::uint32_t index_of(const Unit& unit) const {
    return static_cast<std::uint32_t>(&unit - units_.data());
  }
  /// Makes a unit with a window read a copy of its image, laid out in the window's own order. A
  /// convolution's copy has its padding as a border. Returns the copy, which is the last unit, or
  /// null if the border would be far too wide or the network has no room for more values.
  Unit* copy_image(Unit& reader);

  /// Null for what is not a node's value.
  [[nodiscard]] const Unit* producer(Ref ref) const;
  [[nodiscard]] bool varies(Ref ref) const;
  [[nodiscard]] bool varies(const Tensor& tensor) const;
  /// Whether a tensor is a strided view of inputs, of θ, or of the values of one unit.
  [[nodiscard]] bool is_one_piece(const Tensor& tensor) const;

  /// Calls `visit` with each Ref that a tensor or a unit reads, or, for a tensor in one piece, with
  /// the first alone unless it is one of scalar nodes.
  template <typename Visit>
  void sample(const Tensor& tensor, Visit visit) const {
    if (tensor.size() == 0) return;
    const Unit* unit = producer(tensor.at(0));
    if (is_one_piece(tensor) && (unit == nullptr || unit->tensor != nullptr)) {
      return visit(tensor.at(0));
    }
    for (const Ref ref : stored_refs(tensor)) visit(ref);
  }
  template <typename Visit>
  void sample(const Unit& unit, Visit visit) const {
    if (unit.tensor != nullptr) {
      for (const Tensor& operand : unit.tensor->operands) sample(operand, visit);
    }
    for (const Node& node : unit.scalars) {
      if (node.bias) visit(node.bias);
      for (const Ref ref : architecture_.refs(node.sources)) visit(ref);
      for (const Ref ref : architecture_.refs(node.weights)) visit(ref);
    }
  }

 private:
  void add(Unit unit);

  const Architecture& architecture_;
  std::vector<Unit> units_;  // With room for the copies, so that none ever moves.
  std::deque<TensorNode> own_nodes_;
  mutable std::size_t last_found_ = 0;
};

}  // namespace dagmill::stages
