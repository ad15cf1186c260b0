#include "host/compile/stages/units.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "host/graph/nodes.hpp"
#include "host/graph/shapes.hpp"
#include "host/graph/sliding.hpp"

namespace dagmill::stages {

Split::Split(Shape shape, Shape position_axes)
    : shape_(std::move(shape)), position_axes_(std::move(position_axes)), steps_(shape_.size()) {
  for (std::size_t i = position_axes_.size(); i-- > 0;) {
    steps_[position_axes_[i]].position = positions_;
    positions_ *= shape_[position_axes_[i]];
  }
  for (std::size_t axis = shape_.size(); axis-- > 0;) {
    if (steps_[axis].position != 0) continue;
    steps_[axis].channel = channels_;
    channels_ *= shape_[axis];
  }
}

Split::Cell Split::cell(std::int64_t index) const {
  Cell cell{0, 0};
  for (std::size_t axis = shape_.size(); axis-- > 0 && index > 0; index /= shape_[axis]) {
    const std::int64_t digit = index % shape_[axis];
    cell.channel += digit * steps_[axis].channel;
    cell.position += digit * steps_[axis].position;
  }
  return cell;
}

Shape Split::at_one_position(Shape shape) const {
  for (const std::int64_t axis : position_axes_) shape[axis] = 1;
  return shape;
}

Units::Units(const Architecture& architecture) : architecture_(architecture) {
  for_each_node(
      architecture.data(),
      [&](const Node& node) {
        add({.scalars = {&node, 1},
             .first_value = node.first_value,
             .value_count = architecture.function(node).result_count()});
      },
      [&](const TensorNode& node) {
        add({.tensor = &node,
             .first_value = node.first_value,
             .value_count = static_cast<std::uint32_t>(volume(node.shape))});
      });

  units_.reserve(units_.size() +
                 std::ranges::count_if(architecture.tensor_nodes(), &TensorNode::has_window));

  for (const Ref output : architecture.outputs()) {
    if (const Unit* unit = producer(output)) units_[index_of(*unit)].is_live = true;
  }
  for (Unit& unit : std::views::reverse(units_)) {
    std::ranges::sort(unit.reads);
    unit.reads.erase(std::ranges::unique(unit.reads).begin(), unit.reads.end());
    std::erase(unit.reads, index_of(unit));
    if (!unit.is_live) continue;
    for (const std::uint32_t read : unit.reads) units_[read].is_live = true;
  }
}

void Units::add(Unit unit) {
  sample(unit, [&](Ref ref) {
    unit.varies = unit.varies || varies(ref);
    const Unit* read = producer(ref);
    if (read != nullptr && (unit.reads.empty() || unit.reads.back() != index_of(*read))) {
      unit.reads.push_back(index_of(*read));
    }
  });
  if (unit.tensor != nullptr || units_.empty() || units_.back().tensor != nullptr ||
      units_.back().varies != unit.varies) {
    units_.push_back(std::move(unit));
    return;
  }
  Unit& last = units_.back();
  last.scalars = {last.scalars.data(), last.scalars.size() + 1};
  last.value_count += unit.value_count;
  last.reads.insert(last.reads.end(), unit.reads.begin(), unit.reads.end());
}

// Pooling with a kernel of one element is a copy.
Unit* Units::copy_image(Unit& reader) {
  TensorNode node = *reader.tensor;
  TensorNode copy{.kind = TensorNode::Kind::pool,
                  .operands = {node.operands[0]},
                  .window = {.kernel = Shape(node.window.kernel.size(), 1)},
                  .pooling = Pooling::padded_mean,
                  .name = node.name};
  if (node.kind == TensorNode::Kind::convolution && !node.window.ceil_mode) {
    copy.window.padding = std::exchange(node.window.padding, {0});
    copy.window.end_padding = std::exchange(node.window.end_padding, {});
  }
  const Shape& image = node.operands[0].shape();
  copy.shape = joined(extents(image, 0, std::ssize(image) - std::ssize(node.window.kernel)),
                      Sliding(copy).positions());
  // Far apart, a few taps would need a border that is larger than all that they read.
  const Sliding sliding(*reader.tensor);
  const std::int64_t border = volume(Sliding(copy).positions()) - sliding.image_size();
  if (border / sliding.tap_count() > volume(sliding.positions())) return nullptr;
  const std::uint32_t first = units_.back().first_value + units_.back().value_count;
  if (std::cmp_greater(volume(copy.shape), limits::kValues - first)) return nullptr;

  node.operands[0] = Tensor(copy.shape, Ref::value(first));
  const auto count = static_cast<std::uint32_t>(volume(copy.shape));
  units_.push_back({.tensor = &own_nodes_.emplace_back(std::move(copy)),
                    .first_value = first,
                    .value_count = count,
                    .varies = true,
                    .is_live = true,
                    .is_copy = true,
                    .reads = reader.reads});
  reader.tensor = &own_nodes_.emplace_back(std::move(node));
  reader.reads.push_back(index_of(units_.back()));
  return &units_.back();
}

const Unit* Units::producer(Ref ref) const {
  if (ref.kind() != Ref::Kind::value) return nullptr;
  if (!units_[last_found_].holds(ref)) {
    last_found_ =
        std::ranges::upper_bound(units_, ref.index(), {}, &Unit::first_value) - units_.begin() - 1;
  }
  return &units_[last_found_];
}

bool Units::varies(Ref ref) const {
  return ref.kind() == Ref::Kind::value ? producer(ref)->varies : ref.kind() == Ref::Kind::input;
}

bool Units::varies(const Tensor& tensor) const {
  bool result = false;
  sample(tensor, [&](Ref ref) { result = result || varies(ref); });
  return result;
}

bool Units::is_one_piece(const Tensor& tensor) const {
  if (!tensor.is_strided() || tensor.size() == 0) return false;
  const auto [lowest, highest] = ends_of(tensor);
  return lowest.kind() != Ref::Kind::constant && producer(lowest) == producer(highest);
}

}  // namespace dagmill::stages
