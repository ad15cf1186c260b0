#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "dagmill/ref.hpp"

namespace dagmill {

/// Extents in C order. A scalar has none.
using Shape = std::vector<std::int64_t>;

/// Throws InputError if an extent is negative or the product is past `limits::kValues`.
std::size_t element_count(std::span<const std::int64_t> shape);
/// For messages: `[2, 3]`.
std::string to_string(std::span<const std::int64_t> shape);

/// What must be given before a number can be computed. Each kind includes those before it.
enum class Dependence : std::uint8_t { constants, parameters, inputs };

/// An n-dimensional array of Refs, for one row. Immutable and cheap to copy.
///
/// Its operations only move references, so they add nothing to a network. Most of them return a
/// strided view and take no memory either. A negative axis counts from the end. Whatever does not
/// fit the shape throws InputError.
class Tensor {
 public:
  struct Entry {
    std::int64_t position;  ///< A flat index, in C order.
    Ref ref;
  };

  /// A vector of no elements.
  Tensor() = default;
  /// `first` and the Refs that follow it, in C order. Here and below, node values are taken to
  /// depend on the inputs, unless `dependence` is given.
  Tensor(Shape shape, Ref first, std::optional<Dependence> dependence = {});
  Tensor(Shape shape, std::vector<Ref> refs, std::optional<Dependence> dependence = {});
  /// Element (i, j, ...) is `first + i * strides[0] + j * strides[1] + ...`.
  static Tensor strided(Shape shape, Shape strides, Ref first);
  /// The elements of `values` at distinct flat `positions`, and zero elsewhere. As the weights of a
  /// matrix product or a convolution, it makes an edge for each of them and no others.
  static Tensor sparse(Shape shape, std::span<const std::int64_t> positions, const Tensor& values);
  /// A shape without elements, for counting a network before building it. Moving one gives another.
  static Tensor placeholder(Shape shape, Dependence dependence);

  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] std::int64_t rank() const { return std::ssize(shape_); }
  [[nodiscard]] std::int64_t size() const { return size_; }
  /// The index of `axis`, from 0.
  [[nodiscard]] std::int64_t axis(std::int64_t axis) const;
  [[nodiscard]] std::int64_t extent(std::int64_t axis) const { return shape_[this->axis(axis)]; }
  [[nodiscard]] Dependence dependence() const { return dependence_; }
  [[nodiscard]] bool is_placeholder() const { return is_placeholder_; }

  /// The elements in C order.
  [[nodiscard]] std::vector<Ref> refs() const;
  /// One of them. `index` is below `size()`.
  [[nodiscard]] Ref at(std::int64_t index) const;
  /// Whether `strided(shape(), strides(), at(0))` gives it.
  [[nodiscard]] bool is_strided() const { return static_cast<bool>(first_); }
  [[nodiscard]] const Shape& strides() const { return strides_; }
  /// Whether it was made by `sparse`, and has at most been transposed or reshaped since.
  [[nodiscard]] bool is_sparse() const { return is_sparse_; }
  /// The elements that are there: for a tensor that is not sparse, all.
  [[nodiscard]] std::int64_t entry_count() const {
    return is_sparse_ ? std::ssize(*entries_) : size_;
  }
  /// Those of a sparse tensor, in order of position; none for any other.
  [[nodiscard]] std::vector<Entry> entries() const;
  /// The elements as a list that takes no storage, if they are known to be evenly spaced.
  [[nodiscard]] std::optional<RefList> as_run() const;

  /// One extent may be -1, for whatever is left.
  [[nodiscard]] Tensor reshape(Shape shape) const;
  /// Axis `i` of the result is axis `order[i]`.
  [[nodiscard]] Tensor transpose(const Shape& order) const;
  /// Moves one axis, keeping the order of the others.
  [[nodiscard]] Tensor move_axis(std::int64_t from, std::int64_t to) const;
  /// Elements `start`, `start + step`, ... along an axis, `count` in all.
  [[nodiscard]] Tensor slice(std::int64_t axis, std::int64_t start, std::int64_t count,
                             std::int64_t step = 1) const;
  /// The given places along an axis, in the given order.
  [[nodiscard]] Tensor gather(std::int64_t axis, std::span<const std::int64_t> indices) const;
  /// By NumPy's rules.
  [[nodiscard]] Tensor broadcast_to(const Shape& shape) const;
  /// The opposite: each axis along which a view repeats itself gets the extent 1.
  [[nodiscard]] Tensor without_broadcast() const;

 private:
  class List;
  friend Tensor concatenate(std::span<const Tensor> parts, std::int64_t axis);

  Tensor(Shape shape, Dependence dependence);
  Tensor(Shape shape, std::vector<Entry> entries, Dependence dependence);
  [[nodiscard]] Ref stored(std::int64_t offset) const;
  [[nodiscard]] std::optional<std::int64_t> even_stride() const;

  Shape shape_ = {0};
  Shape strides_ = {1};
  std::int64_t offset_ = 0;
  std::int64_t size_ = 0;
  Dependence dependence_ = Dependence::constants;
  // What is viewed: the Refs from `first_` on, a list, or sparse entries.
  Ref first_ = Ref::zero();
  std::shared_ptr<List> list_;
  std::shared_ptr<const std::vector<Entry>> entries_;
  bool is_placeholder_ = false;
  bool is_sparse_ = false;  // Whether the view holds each of `entries_` once.
};

/// Joins tensors whose other extents agree. Joining more to the result, along the same axis, costs
/// only what is added.
Tensor concatenate(std::span<const Tensor> parts, std::int64_t axis);
/// The shape that both broadcast to.
Shape broadcast_shape(const Shape& first, const Shape& second);

}  // namespace dagmill
