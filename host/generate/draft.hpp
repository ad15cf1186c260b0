#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "dagmill/builder.hpp"
#include "dagmill/model.hpp"

namespace dagmill {

/// SplitMix64, with draws of our own: the standard distributions differ between libraries.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t next() {
    std::uint64_t bits = state_ += 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return bits ^ bits >> 31;
  }
  /// In [0, bound), for a bound from 1 to 2³².
  std::uint32_t below(std::size_t bound) {
    return static_cast<std::uint32_t>((next() >> 32) * bound >> 32);
  }
  bool one_in(std::size_t odds) { return below(odds) == 0; }
  /// In [-1, 1), and exact in float32.
  float symmetric() { return static_cast<float>(next() >> 40) * 0x1p-23F - 1; }

  template <typename T>
  T pick(const std::vector<T>& items) {
    return items[below(items.size())];
  }
  template <typename T>
  void shuffle(std::vector<T>& items) {
    for (std::size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[below(i)]);
  }

 private:
  std::uint64_t state_;
};

/// A model in the making: an architecture, with θ growing beside it.
struct Draft {
  explicit Draft(std::uint64_t seed) : random(seed) {}

  /// Adds a parameter tensor, and calls `draw` for each of its elements in turn.
  template <typename Draw>
  Ref add_parameter(std::string name, const Shape& shape, Draw draw, bool trainable = true) {
    const Ref first = builder.add_parameter(std::move(name), shape, trainable);
    for (std::size_t left = element_count(shape); left > 0; --left) theta.push_back(draw());
    return first;
  }

  Model finish() && { return {std::move(builder).build(), Checkpoint(std::move(theta))}; }

  Builder builder;
  std::vector<double> theta;
  Random random;
};

}  // namespace dagmill
