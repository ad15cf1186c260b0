#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "dagmill/ref.hpp"
#include "host/compile/specialize.hpp"
#include "kernels/program.hpp"

namespace dagmill {

/// Whether each source of such a node has a weight.
constexpr bool takes_weights(Op op) {
  return op == Op::sum || op == Op::product || op == Op::max || op == Op::min || op == Op::maxabs ||
         op == Op::gate;
}

/// The arrays behind a ProgramView, and the recipe for its weights.
struct Program {
  std::vector<Kind> kinds;
  std::vector<Group> groups;
  std::vector<Run> runs;
  std::vector<Wave> waves;
  std::vector<std::uint32_t> sources;
  std::vector<std::uint32_t> targets;
  std::vector<std::uint32_t> outputs;
  std::uint32_t node_count = 0;
  std::uint32_t slot_count = 0;
  std::uint32_t input_count = 0;
  std::uint32_t depth = 0;  ///< The fewest waves that it could have.
  std::uint64_t edge_count = 0;
  std::uint64_t grouped_edge_count = 0;

  /// Where each weight comes from: one of `constants`, or a parameter.
  std::vector<Ref> weight_refs;
  std::vector<double> constants;

  /// The last step in making one: adds what kernels may read past the ends.
  void pad_for_overread();

  [[nodiscard]] ProgramView view() const;
  [[nodiscard]] std::uint32_t wave_count() const {
    return static_cast<std::uint32_t>(waves.size() - 1);
  }
  [[nodiscard]] std::span<const Group> groups_of(std::uint32_t wave) const {
    return {groups.data() + waves[wave].first_group, groups.data() + waves[wave + 1].first_group};
  }
  [[nodiscard]] std::span<const std::uint32_t> sources_of(const Group& group) const {
    return {sources.data() + group.sources, group.fan_in};
  }
  /// Where the weight of one node and edge of a group lies: in the weights, or in θ.
  [[nodiscard]] std::uint32_t weight_index(const Group& group, std::uint32_t node,
                                           std::uint32_t edge) const {
    const Kind& kind = kinds[group.kind];
    return group.weights + node * kind.node_stride + edge * kind.edge_stride;
  }
  /// Where that weight comes from.
  [[nodiscard]] Ref weight_ref(const Group& group, std::uint32_t node, std::uint32_t edge) const {
    const std::uint32_t index = weight_index(group, node, edge);
    return kinds[group.kind].in_theta != 0 ? Ref::parameter(index) : weight_refs[index];
  }
  /// Where a node's field lies in the weights.
  [[nodiscard]] std::uint32_t field_index(NodeField field, std::uint32_t node) const {
    return static_cast<std::uint32_t>(2 * kinds.size()) +
           static_cast<std::uint32_t>(field) * node_count + node;
  }
  [[nodiscard]] Ref field_ref(NodeField field, std::uint32_t node) const {
    return weight_refs[field_index(field, node)];
  }
  /// That of one node of a group.
  [[nodiscard]] Epilogue epilogue(const Group& group, std::uint32_t node) const;
  /// The low and the high bound of a kind's clamp.
  [[nodiscard]] std::pair<double, double> bounds(std::uint32_t kind) const {
    return {constants[weight_refs[2 * std::size_t{kind}].index()],
            constants[weight_refs[2 * std::size_t{kind} + 1].index()]};
  }
  /// The size of the structure, without the weights.
  [[nodiscard]] std::size_t bytes() const;

  /// Writes `weight_refs.size()` weights for one checkpoint.
  template <typename T, typename Theta, typename Uniform>
  void bind(std::span<const Theta> theta, std::span<const Uniform> uniforms, T* weights) const {
    const UniformValues<Theta, Uniform> values{constants, theta, uniforms};
    for (const Ref ref : weight_refs) *weights++ = static_cast<T>(values[ref]);
  }
};

/// The weights of a program that has no parameters.
template <typename T>
std::vector<T> constant_weights(const Program& program) {
  std::vector<T> weights(program.weight_refs.size());
  program.bind(std::span<const T>(), std::span<const T>(), weights.data());
  return weights;
}

}  // namespace dagmill
