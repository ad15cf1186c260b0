#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "dagmill/ref.hpp"
#include "host/compile/hash_index.hpp"
#include "kernels/program.hpp"

namespace dagmill {

/// Whether a number differs from row to row. The others, parameters and constants, are uniform.
constexpr bool varies(Ref ref) {
  return ref.kind() == Ref::Kind::input || ref.kind() == Ref::Kind::value;
}

/// `activation(clamp(gain * (scale * x + shift), low, high))`, with uniform factors.
struct Epilogue {
  Ref scale = Ref::one();
  Ref shift = Ref::zero();
  Ref gain = Ref::one();
  Activation activation = Activation::identity;  ///< Never `relu`, which is a clamp.
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();

  static constexpr Epilogue of(Activation activation) {
    return activation == Activation::relu ? Epilogue{.low = 0} : Epilogue{.activation = activation};
  }
  [[nodiscard]] constexpr bool is_affine() const {
    return scale != Ref::one() || shift != Ref::zero() || gain != Ref::one();
  }
  [[nodiscard]] constexpr bool clamps() const {
    return low != Epilogue{}.low || high != Epilogue{}.high;
  }
  friend constexpr bool operator==(const Epilogue&, const Epilogue&) = default;
};

/// A node as the kernels know it. Its sources vary; its weights and bias are uniform.
struct ScalarNode {
  RefList sources{};
  RefList weights{};  ///< One for each source, or none for the ops that take none.
  Ref bias = Ref::zero();
  Op op = Op::sum;
  bool may_drop_zeros = false;  ///< Only a `sum` that the user wrote may lose an edge and its NaN.
  bool dead = false;            ///< Passes mark nodes instead of renumbering the rest.
  Epilogue epilogue{};
};

/// Scalar nodes in topological order: `Ref::value(i)` is the result of node i.
struct ScalarGraph {
  std::uint32_t input_count = 0;
  std::vector<double> constants = {0, 1};
  std::vector<Ref> pool;
  std::vector<ScalarNode> nodes;
  std::vector<Ref> outputs;  ///< They all vary.

  [[nodiscard]] RefSpan refs(RefList list) const { return {list, pool}; }
};

inline Ref add_constant(ScalarGraph& graph, double number) {
  graph.constants.push_back(number);
  return {Ref::Kind::constant, static_cast<std::uint32_t>(graph.constants.size() - 1)};
}

/// Stores lists in a pool so that equal ones are the same RefList. Later passes find shared
/// sources and shared weights by comparing RefLists alone.
class ListInterner {
 public:
  RefList intern(std::span<const Ref> refs, std::vector<Ref>& pool);

 private:
  HashIndex index_;
  std::vector<RefList> lists_;
};

}  // namespace dagmill
