#include "dagmill/tensor.hpp"

#include <mutex>
#include <utility>

#include "host/graph/shapes.hpp"

namespace dagmill {
namespace {

Dependence dependence_of(Ref ref) {
  if (ref.kind() == Ref::Kind::constant) return Dependence::constants;
  return ref.kind() == Ref::Kind::parameter ? Dependence::parameters : Dependence::inputs;
}

// The strides that view the same elements under another shape, if there are any. A run of old axes
// must be evenly spaced to be merged or divided anew.
std::optional<Shape> restride(const Shape& from, const Shape& strides, const Shape& to) {
  Shape result = contiguous_strides(to);
  std::size_t next = from.size();
  std::int64_t stride = 0;
  std::int64_t left = 1;  // The extent of the run that no new axis has taken yet.
  for (std::size_t axis = to.size(); axis-- > 0;) {
    while (left % to[axis] != 0) {
      if (from[--next] == 1) continue;
      if (left == 1) stride = strides[next];
      if (strides[next] != stride * left) return std::nullopt;
      left *= from[next];
    }
    if (to[axis] == 1) continue;
    result[axis] = stride;
    stride *= to[axis];
    left /= to[axis];
  }
  return result;
}

// Calls `visit` with the offset of each element of a strided view, in C order.
template <typename Visit>
void for_each_offset(const Shape& shape, const Shape& strides, std::int64_t offset, Visit visit) {
  Shape index(shape.size());
  for (std::int64_t left = volume(shape); left > 0; --left) {
    visit(offset);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      offset += strides[axis];
      if (++index[axis] < shape[axis]) break;
      offset -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
}

}  // namespace

/// The Refs that tensors view. Those of a concatenation may have room on both sides, into which a
/// further one grows. No tensor sees a Ref change, since each piece of the room is claimed once.
class Tensor::List {
 public:
  explicit List(std::vector<Ref> refs) : refs_(std::move(refs)), end_(std::ssize(refs_)) {}
  /// For a concatenation, whose elements start at offset `room`.
  List(std::int64_t size, std::int64_t room)
      : refs_(size + 2 * room), begin_(room), end_(room + size), is_joined_(true) {}

  [[nodiscard]] bool is_joined() const { return is_joined_; }
  [[nodiscard]] Ref operator[](std::int64_t offset) const { return refs_[offset]; }
  void write(std::int64_t offset, std::span<const Ref> refs) {
    std::ranges::copy(refs, refs_.begin() + offset);
  }

  /// Takes room on each side of the elements from `begin` to `end`, if it is free.
  bool claim(std::int64_t begin, std::int64_t end, std::int64_t before, std::int64_t after) {
    const std::scoped_lock lock(mutex_);
    if (before > 0 && (begin != begin_ || before > begin_)) return false;
    if (after > 0 && (end != end_ || after > std::ssize(refs_) - end_)) return false;
    begin_ -= before;
    end_ += after;
    return true;
  }

 private:
  std::vector<Ref> refs_;
  std::mutex mutex_;  // Guards the bounds of what has been claimed.
  std::int64_t begin_ = 0;
  std::int64_t end_;
  bool is_joined_ = false;
};

Tensor::Tensor(Shape shape, Dependence dependence)
    : shape_(std::move(shape)), size_(volume(shape_)), dependence_(dependence), first_() {
  strides_ = contiguous_strides(shape_);
}

Tensor::Tensor(Shape shape, Ref first, std::optional<Dependence> dependence)
    : Tensor(std::move(shape), dependence.value_or(dependence_of(first))) {
  first_ = first;
}

Tensor::Tensor(Shape shape, std::vector<Ref> refs, std::optional<Dependence> dependence)
    : Tensor(std::move(shape), dependence.value_or(Dependence::constants)) {
  if (std::ssize(refs) != size_) {
    refuse(refs.size(), " elements do not fill the shape ", to_string(shape_));
  }
  if (!dependence) {
    for (const Ref ref : refs) dependence_ = std::max(dependence_, dependence_of(ref));
  }
  list_ = std::make_shared<List>(std::move(refs));
}

Tensor::Tensor(Shape shape, std::vector<Entry> entries, Dependence dependence)
    : Tensor(std::move(shape), dependence) {
  if (!std::ranges::is_sorted(entries, {}, &Entry::position)) {
    std::ranges::sort(entries, {}, &Entry::position);
  }
  std::int64_t previous = -1;
  for (const Entry& entry : entries) {
    if (entry.position < 0 || entry.position >= size_) {
      refuse("position ", entry.position, " is outside the shape ", to_string(shape_));
    }
    if (entry.position == previous) refuse("position ", previous, " is given twice");
    previous = entry.position;
  }
  entries_ = std::make_shared<const std::vector<Entry>>(std::move(entries));
  is_sparse_ = true;
}

Tensor Tensor::strided(Shape shape, Shape strides, Ref first) {
  Tensor result(std::move(shape), first);
  const auto is_too_long = [](std::int64_t stride) {
    return std::cmp_greater(stride, limits::kValues) || stride < -std::int64_t{limits::kValues};
  };
  if (strides.size() != result.shape_.size() || std::ranges::any_of(strides, is_too_long)) {
    refuse("the strides ", to_string(strides), " do not fit the shape ", to_string(result.shape_));
  }
  result.strides_ = std::move(strides);
  return result;
}

Tensor Tensor::sparse(Shape shape, std::span<const std::int64_t> positions, const Tensor& values) {
  if (std::ssize(positions) != values.size()) {
    refuse("there are ", positions.size(), " positions for ", values.size(), " values");
  }
  const std::vector<Ref> refs =
      values.is_placeholder_ ? std::vector<Ref>(positions.size()) : values.refs();
  std::vector<Entry> entries(refs.size());
  for (std::size_t i = 0; i < refs.size(); ++i) entries[i] = {positions[i], refs[i]};
  Tensor result(std::move(shape), std::move(entries), values.dependence_);
  result.is_placeholder_ = values.is_placeholder_;
  return result;
}

Tensor Tensor::placeholder(Shape shape, Dependence dependence) {
  Tensor result(std::move(shape), dependence);
  result.is_placeholder_ = true;
  return result;
}

std::int64_t Tensor::axis(std::int64_t axis) const {
  if (axis < -rank() || axis >= rank()) {
    refuse("a tensor of shape ", to_string(shape_), " has no axis ", axis);
  }
  return axis < 0 ? axis + rank() : axis;
}

Ref Tensor::stored(std::int64_t offset) const {
  if (list_) return (*list_)[offset];
  if (!entries_) return first_ + offset;
  const auto entry = std::ranges::lower_bound(*entries_, offset, {}, &Entry::position);
  return entry != entries_->end() && entry->position == offset ? entry->ref : Ref::zero();
}

// The distance in storage between neighbours in C order, if it is always the same.
std::optional<std::int64_t> Tensor::even_stride() const {
  if (size_ == 0) return 0;
  std::optional<std::int64_t> stride;
  std::int64_t inner = 1;
  for (std::size_t axis = shape_.size(); axis-- > 0;) {
    if (shape_[axis] == 1) continue;
    if (!stride) stride = strides_[axis];
    if (strides_[axis] % inner != 0 || strides_[axis] / inner != *stride) return std::nullopt;
    inner *= shape_[axis];
  }
  return stride.value_or(0);
}

std::vector<Ref> Tensor::refs() const {
  if (is_placeholder()) refuse("a placeholder has no elements");
  std::vector<Ref> result(stored_volume(shape_));
  auto next = result.begin();
  for_each_offset(shape_, strides_, offset_,
                  [&](std::int64_t offset) { *next++ = stored(offset); });
  return result;
}

Ref Tensor::at(std::int64_t index) const {
  if (is_placeholder()) refuse("a placeholder has no elements");
  std::int64_t offset = offset_;
  for (std::size_t axis = shape_.size(); axis-- > 0 && index > 0; index /= shape_[axis]) {
    offset += index % shape_[axis] * strides_[axis];
  }
  return stored(offset);
}

std::vector<Tensor::Entry> Tensor::entries() const {
  if (!is_sparse_) return {};
  std::vector<Entry> result = *entries_;
  if (even_stride()) return result;
  for (Entry& entry : result) {
    std::int64_t position = 0;
    for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
      if (shape_[axis] == 1) continue;
      position = position * shape_[axis] + entry.position / strides_[axis] % shape_[axis];
    }
    entry.position = position;
  }
  std::ranges::sort(result, {}, &Entry::position);
  return result;
}

std::optional<RefList> Tensor::as_run() const {
  const std::optional<std::int64_t> stride = even_stride();
  if (!first_ || !stride || std::cmp_greater(size_, limits::kValues)) return std::nullopt;
  if (size_ == 0) return RefList{};
  return RefList::run(first_ + offset_, static_cast<std::uint32_t>(size_),
                      static_cast<std::int32_t>(*stride));
}

Tensor Tensor::reshape(Shape shape) const {
  const Shape asked = shape;
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    *open = size_ / std::max<std::int64_t>(volume(shape), 1);
  }
  if (volume(shape) != size_) {
    refuse("the shape ", to_string(shape_), " cannot become ", to_string(asked));
  }
  if (is_placeholder_ && !is_sparse_) return placeholder(std::move(shape), dependence_);

  Tensor result = *this;
  if (size_ == 0) {
    result.strides_ = contiguous_strides(shape);
  } else if (std::optional<Shape> strides = restride(shape_, strides_, shape)) {
    result.strides_ = std::move(*strides);
  } else if (is_sparse_) {
    result = Tensor(shape, entries(), dependence_);
    result.is_placeholder_ = is_placeholder_;
  } else {
    return {std::move(shape), refs(), dependence_};
  }
  result.shape_ = std::move(shape);
  return result;
}

Tensor Tensor::transpose(const Shape& order) const {
  if (std::ssize(order) != rank() || !std::ranges::is_permutation(order, counting(0, rank()))) {
    refuse(to_string(order), " is not an order of the axes of ", to_string(shape_));
  }
  Tensor result = *this;
  for (std::size_t axis = 0; axis < order.size(); ++axis) {
    result.shape_[axis] = shape_[order[axis]];
    result.strides_[axis] = strides_[order[axis]];
  }
  return result;
}

Tensor Tensor::move_axis(std::int64_t from, std::int64_t to) const {
  Shape order = counting(0, rank());
  order.erase(order.begin() + axis(from));
  order.insert(order.begin() + axis(to), axis(from));
  return transpose(order);
}

Tensor Tensor::slice(std::int64_t axis, std::int64_t start, std::int64_t count,
                     std::int64_t step) const {
  axis = this->axis(axis);
  const std::int64_t extent = shape_[axis];
  if (count <= 1) step = 1;
  if (count == 0) start = 0;
  const double last =
      static_cast<double>(start) + (static_cast<double>(count) - 1) * static_cast<double>(step);
  if (count != 0 && (count < 0 || start < 0 || start >= extent || last < 0 ||
                     last >= static_cast<double>(extent))) {
    refuse(count, " elements from ", start, " on do not lie within axis ", axis, " of ",
           to_string(shape_));
  }
  Tensor result = *this;
  result.offset_ += start * strides_[axis];
  result.strides_[axis] *= step;
  result.shape_[axis] = count;
  result.size_ = volume(result.shape_);
  result.is_sparse_ = is_sparse_ && count == extent && step == 1;
  return result;
}

Tensor Tensor::gather(std::int64_t axis, std::span<const std::int64_t> indices) const {
  axis = this->axis(axis);
  const std::int64_t extent = shape_[axis];
  for (const std::int64_t index : indices) {
    if (index < 0 || index >= extent) {
      refuse("index ", index, " is outside axis ", axis, " of ", to_string(shape_));
    }
  }
  if (indices.size() == 1) return slice(axis, indices[0], 1);
  Shape shape = shape_;
  shape[axis] = std::ssize(indices);
  if (is_placeholder()) return placeholder(std::move(shape), dependence_);

  std::vector<Ref> result(stored_volume(shape));
  if (result.empty()) return {std::move(shape), std::move(result), dependence_};
  Shape block;  // The offsets within what one index takes.
  for_each_offset(extents(shape_, axis + 1, rank()), extents(strides_, axis + 1, rank()), 0,
                  [&](std::int64_t offset) { block.push_back(offset); });
  auto next = result.begin();
  for_each_offset(extents(shape_, 0, axis), strides_, offset_, [&](std::int64_t start) {
    for (const std::int64_t index : indices) {
      for (const std::int64_t offset : block) {
        *next++ = stored(start + index * strides_[axis] + offset);
      }
    }
  });
  return {std::move(shape), std::move(result), dependence_};
}

Tensor Tensor::broadcast_to(const Shape& shape) const {
  if (shape == shape_) return *this;
  if (broadcast_shape(shape_, shape) != shape) {
    refuse("the shape ", to_string(shape_), " does not broadcast to ", to_string(shape));
  }
  Tensor result = *this;
  result.shape_ = shape;
  result.size_ = volume(shape);
  result.strides_.assign(shape.size(), 0);
  result.is_sparse_ = is_sparse_ && result.size_ == size_;
  const std::size_t added = shape.size() - shape_.size();
  for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
    if (shape_[axis] != 1) result.strides_[added + axis] = strides_[axis];
  }
  return result;
}

Tensor Tensor::without_broadcast() const {
  Tensor result = *this;
  for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
    if (size_ > 0 && strides_[axis] == 0) result.shape_[axis] = 1;
  }
  result.size_ = volume(result.shape_);
  return result;
}

Tensor concatenate(std::span<const Tensor> parts, std::int64_t axis) {
  if (parts.empty()) refuse("there are no tensors to join");
  if (parts.size() == 1) return parts[0];
  axis = parts[0].axis(axis);
  Shape shape = parts[0].shape();
  shape[axis] = 0;
  Dependence dependence = Dependence::constants;
  for (const Tensor& part : parts) {
    Shape expected = shape;
    expected[axis] = part.extent(axis);
    if (part.shape() != expected) {
      refuse("the shapes ", to_string(parts[0].shape()), " and ", to_string(part.shape()),
             " cannot be joined along axis ", axis);
    }
    shape[axis] += part.extent(axis);
    volume(shape);
    dependence = std::max(dependence, part.dependence());
  }
  if (std::ranges::any_of(parts, &Tensor::is_placeholder)) {
    return Tensor::placeholder(std::move(shape), dependence);
  }

  // With the axis outermost in storage, the parts lie end to end. The largest stays where it is if
  // there is room around it, and a chain's room grows with it, so a chain takes linear time.
  const auto size = static_cast<std::int64_t>(stored_volume(shape));
  const auto largest = std::ranges::max_element(parts, {}, &Tensor::size);
  std::int64_t before = 0;
  for (auto part = parts.begin(); part != largest; ++part) before += part->size();
  const bool is_chain = largest->list_ && largest->list_->is_joined();
  const bool stays = is_chain && largest->move_axis(axis, 0).even_stride() == 1 &&
                     largest->list_->claim(largest->offset_, largest->offset_ + largest->size(),
                                           before, size - before - largest->size());
  const std::int64_t room = is_chain ? size / 4 : 0;

  std::rotate(shape.begin(), shape.begin() + axis, shape.begin() + axis + 1);
  Tensor result(std::move(shape), dependence);
  result.list_ = stays ? largest->list_ : std::make_shared<Tensor::List>(size, room);
  result.offset_ = stays ? largest->offset_ - before : room;
  std::int64_t offset = result.offset_;
  for (auto part = parts.begin(); part != parts.end(); offset += part++->size()) {
    if (!stays || part != largest) result.list_->write(offset, part->move_axis(axis, 0).refs());
  }
  return result.move_axis(0, axis);
}

Shape broadcast_shape(const Shape& first, const Shape& second) {
  Shape result = first.size() >= second.size() ? first : second;
  const Shape& shorter = first.size() >= second.size() ? second : first;
  for (std::size_t axis = 0; axis < shorter.size(); ++axis) {
    std::int64_t& extent = result[result.size() - shorter.size() + axis];
    if (extent == 1) extent = shorter[axis];
    if (shorter[axis] != 1 && shorter[axis] != extent) {
      refuse("the shapes ", to_string(first), " and ", to_string(second), " do not broadcast");
    }
  }
  return result;
}

}  // namespace dagmill
