#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "dagmill/ref.hpp"
#include "host/compile/specialize.hpp"
#include "kernels/program.hpp"

namespace dagmill {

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
  std::uint64_t edge_count = 0;
  std::uint64_t grouped_edge_count = 0;

  /// Where each weight comes from: one of `constants`, or a parameter.
  std::vector<Ref> weight_refs;
  std::vector<double> constants;

  /// The last step in making one: adds what kernels may read past the ends.
  void pad_for_overread();

  [[nodiscard]] ProgramView view() const;
  /// The size of the structure, without the weights.
  [[nodiscard]] std::size_t bytes() const;

  /// Writes `weight_refs.size()` weights for one checkpoint.
  template <typename T, typename Theta, typename Uniform>
  void bind(std::span<const Theta> theta, std::span<const Uniform> uniforms, T* weights) const {
    const UniformValues<Theta, Uniform> values{constants, theta, uniforms};
    for (const Ref ref : weight_refs) *weights++ = static_cast<T>(values[ref]);
  }
};

}  // namespace dagmill
