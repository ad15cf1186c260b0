#pragma once

#include <span>
#include <utility>
#include <vector>

#include "host/compile/scalar_graph.hpp"

namespace dagmill {

/// The numbers behind the uniform Refs of a graph, for one checkpoint.
template <typename Theta = double, typename Uniform = double>
struct UniformValues {
  std::span<const double> constants;
  std::span<const Theta> theta;
  std::span<const Uniform> uniforms;

  double operator[](Ref ref) const {
    const std::size_t index = ref.index();
    if (ref.kind() == Ref::Kind::constant) return constants[index];
    return index < theta.size() ? theta[index] : uniforms[index - theta.size()];
  }
};

/// What a specialized graph takes for granted about the parameters.
struct Assumptions {
  enum class Value : std::uint8_t { any, zero, one };

  std::vector<Value> values;  ///< By parameter; it may be shorter than they are.
  std::vector<std::pair<Ref, Ref>> equal;

  [[nodiscard]] bool hold_for(const UniformValues<>& given) const;
};

/// An edge in a register group costs about this share of one that is gathered alone, on the CPU and
/// on CUDA alike. So a layer that is denser than this is faster with its zeros.
inline constexpr double kGroupedEdgeCost = 0.3;

/// What `specialize` may take for granted.
enum class Reliance : std::uint8_t {
  constants,  ///< Only the architecture: the result serves any checkpoint.
  values,     ///< Also that zero weights stay zero, and equal ones equal.
};

/// Drops the zero edges of sums and merges equal nodes, without reordering or combining terms, so
/// finite results keep their bits. A layer that is faster as a group keeps its zero edges.
/// With `Reliance::constants` it reads no parameter.
ScalarGraph specialize(ScalarGraph graph, const UniformValues<>& values, Reliance reliance,
                       Assumptions& assumptions);

}  // namespace dagmill
