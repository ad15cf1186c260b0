#include "host/compile/stages/grid.hpp"

#include <algorithm>

#include "host/graph/shapes.hpp"

namespace dagmill::stages {
namespace {

// How far a pattern may move. Within one tensor node, that is as far as no element's index along
// any axis leaves that axis, and so carries into the next.
class Freedom {
 public:
  Freedom() = default;
  Freedom(const Units& units, std::span<const Ref> pattern)
      : first_(pattern[0]),
        is_of_inputs_(
            std::ranges::all_of(pattern, [](Ref ref) { return ref.kind() == Ref::Kind::input; })) {
    const Unit* unit = units.producer(first_);
    if (unit == nullptr || unit->tensor == nullptr || !unit->varies ||
        !std::ranges::all_of(pattern, [&](Ref ref) { return unit->holds(ref); })) {
      return;
    }
    unit_ = unit;
    const Shape& shape = unit->tensor->shape;
    least_.resize(shape.size());
    most_.resize(shape.size());
    Shape origin(shape.size());
    for_each_index(first_, [&](std::size_t axis, std::int64_t index) {
      origin[axis] = index;
      most_[axis] = shape[axis] - 1;
    });
    for (const Ref ref : pattern) {
      for_each_index(ref, [&](std::size_t axis, std::int64_t index) {
        least_[axis] = std::max(least_[axis], origin[axis] - index);
        most_[axis] = std::min(most_[axis], origin[axis] + shape[axis] - 1 - index);
      });
    }
  }

  [[nodiscard]] bool allows(Ref first) const {
    if (first == first_ || (is_of_inputs_ && first.kind() == Ref::Kind::input)) return true;
    if (unit_ == nullptr || !unit_->holds(first)) return false;
    bool fits = true;
    for_each_index(first, [&](std::size_t axis, std::int64_t index) {
      fits = fits && index >= least_[axis] && index <= most_[axis];
    });
    return fits;
  }

 private:
  template <typename Visit>
  void for_each_index(Ref ref, Visit visit) const {
    const Shape& shape = unit_->tensor->shape;
    std::uint32_t rest = ref.index() - unit_->first_value;
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      const auto extent = static_cast<std::uint32_t>(shape[axis]);
      visit(axis, rest % extent);
      rest /= extent;
    }
  }

  Ref first_;
  bool is_of_inputs_ = false;
  const Unit* unit_ = nullptr;
  // By axis, the bounds on the index of the first element.
  Shape least_;
  Shape most_;
};

Tensor at_origin_of(Tensor tensor, const Shape& axes) {
  for (const std::int64_t axis : axes) tensor = tensor.slice(axis, 0, 1);
  return tensor;
}

}  // namespace

Grid::Grid(const Units& units, const Tensor& operand, const Shape& position_axes) {
  if (operand.size() == 0) return;
  Shape channel_axes = counting(0, operand.rank());
  for (const std::int64_t axis : position_axes) std::erase(channel_axes, axis);
  const Shape order = joined(channel_axes, position_axes);
  const std::vector<Ref> firsts = at_origin_of(operand, position_axes).refs();
  const std::size_t positions = operand.size() / firsts.size();

  // Of a strided view the first channel says all, and so it does where nothing varies by position.
  const Tensor varying = operand.without_broadcast();
  const bool is_regular =
      operand.is_strided() || varying.size() == at_origin_of(varying, position_axes).size();
  const std::vector<Ref> elements =
      (is_regular ? at_origin_of(operand, channel_axes) : operand).transpose(order).refs();

  Freedom freedom;
  channels.reserve(firsts.size());
  for (std::size_t channel = 0; channel < firsts.size(); ++channel) {
    const std::span own =
        std::span(elements).subspan(is_regular ? 0 : channel * positions, positions);
    const auto is_moved = [&](Ref element, Ref old) {
      return element.bits() - own[0].bits() == old.bits() - patterns.back()[0].bits();
    };
    if (patterns.empty() || !freedom.allows(firsts[channel]) ||
        (!is_regular && !std::ranges::equal(own, patterns.back(), is_moved))) {
      if ((patterns.size() + 1) * positions > limits::kTensorElements) {
        refuse("a tensor of shape ", to_string(operand.shape()), " is too irregular: the limit is ",
               limits::kTensorElements, " listed elements");
      }
      std::vector<Ref>& pattern = patterns.emplace_back(own.begin(), own.end());
      for (Ref& ref : pattern) ref = ref + (std::int64_t{firsts[channel].bits()} - own[0].bits());
      freedom = Freedom(units, pattern);
    }
    channels.push_back({static_cast<std::uint32_t>(patterns.size() - 1), firsts[channel]});
  }
}

Grid grid_of_image(const Units& units, const TensorNode& node) {
  const std::int64_t rank = node.operands[0].rank();
  const Shape axes = counting(rank - std::ssize(node.window.kernel), rank);
  return {units, node.operands[0], node.is_convolution() ? joined({0}, axes) : axes};
}

Grid grid_of(const Units& units, const Unit& unit, const Tensor& operand) {
  const Tensor own = operand.without_broadcast();
  Shape shape = own.shape();
  for (const std::int64_t axis : unit.split.position_axes()) shape[axis] = unit.split.shape()[axis];
  return {units, own.broadcast_to(shape), unit.split.position_axes()};
}

}  // namespace dagmill::stages
