#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

namespace dagmill {

/// Names one number of a network: an input, a node's return value, an element of θ or a constant.
class Ref {
 public:
  enum class Kind : std::uint8_t { input, value, parameter, constant };

  /// No number at all, as for a node without a bias.
  constexpr Ref() = default;
  constexpr Ref(Kind kind, std::uint32_t index)
      : bits_(static_cast<std::uint32_t>(kind) << kIndexBits | index) {}

  static constexpr Ref input(std::uint32_t index) { return {Kind::input, index}; }
  static constexpr Ref value(std::uint32_t index) { return {Kind::value, index}; }
  static constexpr Ref parameter(std::uint32_t index) { return {Kind::parameter, index}; }
  /// Every architecture's first two constants.
  static constexpr Ref zero() { return {Kind::constant, 0}; }
  static constexpr Ref one() { return {Kind::constant, 1}; }
  static constexpr Ref from_bits(std::uint32_t bits) {
    Ref ref;
    ref.bits_ = bits;
    return ref;
  }

  [[nodiscard]] constexpr Kind kind() const { return static_cast<Kind>(bits_ >> kIndexBits); }
  [[nodiscard]] constexpr std::uint32_t index() const { return bits_ & ((1U << kIndexBits) - 1); }
  [[nodiscard]] constexpr std::uint32_t bits() const { return bits_; }
  constexpr explicit operator bool() const { return bits_ != kNone; }

  /// The number `offset` places on: a node's next return value, or a parameter's next element.
  constexpr Ref operator+(std::int64_t offset) const {
    return from_bits(static_cast<std::uint32_t>(bits_ + offset));
  }
  friend constexpr auto operator<=>(Ref, Ref) = default;

 private:
  static constexpr int kIndexBits = 30;
  static constexpr std::uint32_t kNone = std::numeric_limits<std::uint32_t>::max();

  std::uint32_t bits_ = kNone;
};

/// A list of Refs, cheap to copy and so to share between nodes: either an evenly spaced run, which
/// takes no storage, or a range of its owner's pool.
struct RefList {
  static constexpr std::int32_t kPooled = std::numeric_limits<std::int32_t>::min();

  std::uint64_t start = 0;  ///< The bits of a run's first Ref, or an offset into the pool.
  std::uint32_t size = 0;
  std::int32_t stride = 0;  ///< The spacing of a run, or `kPooled`.

  /// `first`, `first + stride`, ... A stride of 0 repeats one Ref.
  static constexpr RefList run(Ref first, std::uint32_t size, std::int32_t stride = 1) {
    return {first.bits(), size, stride};
  }
  [[nodiscard]] constexpr bool pooled() const { return stride == kPooled; }
  /// The `count` entries from `offset` on.
  [[nodiscard]] constexpr RefList slice(std::uint32_t offset, std::uint32_t count) const {
    return {start + static_cast<std::uint64_t>(std::int64_t{offset} * (pooled() ? 1 : stride)),
            count, stride};
  }
  friend constexpr bool operator==(const RefList&, const RefList&) = default;
};

/// Reads a RefList. It is valid until its owner's pool grows.
class RefSpan {
 public:
  class Iterator {
   public:
    constexpr Iterator(const RefSpan* span, std::size_t position)
        : span_(span), position_(position) {}
    constexpr Ref operator*() const { return (*span_)[position_]; }
    constexpr Iterator& operator++() {
      ++position_;
      return *this;
    }
    friend constexpr bool operator==(Iterator, Iterator) = default;

   private:
    const RefSpan* span_;
    std::size_t position_;
  };

  constexpr RefSpan(RefList list, std::span<const Ref> pool) : list_(list), pool_(pool.data()) {}

  [[nodiscard]] constexpr std::size_t size() const { return list_.size; }
  constexpr Ref operator[](std::size_t position) const {
    if (list_.pooled()) return pool_[list_.start + position];
    return Ref::from_bits(static_cast<std::uint32_t>(list_.start)) +
           static_cast<std::int64_t>(position) * list_.stride;
  }
  [[nodiscard]] constexpr Iterator begin() const { return {this, 0}; }
  [[nodiscard]] constexpr Iterator end() const { return {this, size()}; }

 private:
  RefList list_;
  const Ref* pool_;
};

}  // namespace dagmill
