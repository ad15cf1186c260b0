#include "host/compile/program.hpp"

namespace dagmill {

void Program::pad_for_overread() {
  sources.resize(sources.size() + kOverread);
  targets.resize(targets.size() + kOverread);
  weight_refs.resize(weight_refs.size() + kOverread, Ref::zero());
}

ProgramView Program::view() const {
  return {.kinds = kinds.data(),
          .groups = groups.data(),
          .runs = runs.data(),
          .waves = waves.data(),
          .sources = sources.data(),
          .targets = targets.data(),
          .outputs = outputs.data(),
          .kind_count = static_cast<std::uint32_t>(kinds.size()),
          .run_count = static_cast<std::uint32_t>(runs.size()),
          .wave_count = wave_count(),
          .node_count = node_count,
          .weight_count = static_cast<std::uint32_t>(weight_refs.size()),
          .slot_count = slot_count,
          .input_count = input_count,
          .output_count = static_cast<std::uint32_t>(outputs.size())};
}

Epilogue Program::epilogue(const Group& group, std::uint32_t node) const {
  const Kind& kind = kinds[group.kind];
  const auto [low, high] = bounds(group.kind);
  Epilogue result{.activation = kind.activation, .low = low, .high = high};
  if (kind.affine) {
    result.scale = field_ref(NodeField::scale, group.first_node + node);
    result.shift = field_ref(NodeField::shift, group.first_node + node);
    result.gain = field_ref(NodeField::gain, group.first_node + node);
  }
  return result;
}

std::size_t Program::bytes() const {
  const auto size = [](const auto&... arrays) { return (std::span(arrays).size_bytes() + ...); };
  return size(kinds, groups, runs, waves, sources, targets, outputs);
}

}  // namespace dagmill
