#include "host/runtime/cuda/model_tapes.hpp"

#include "host/compile/reschedule.hpp"

namespace dagmill::cuda {
namespace {

// The compiler's schedule suits a CPU, to which a wave costs nothing and memory much. A GPU may do
// better with the fewest waves, or with few enough slots for a conflict-free tile in shared memory.
std::optional<Program> other_schedule(const Program& program, const Card& card) {
  constexpr std::uint64_t kMostEdges = 1 << 26;
  if (program.edge_count > kMostEdges) return std::nullopt;
  if (program.wave_count() > 2 * program.depth) return reschedule(program, {.fewest_waves = true});

  // Only where groups share their sources does part of a level free any.
  const auto fitting = static_cast<std::uint32_t>(card.block_shared_bytes / kBandBytes);
  if (program.slot_count <= fitting || program.slot_count > 2 * fitting ||
      2 * program.grouped_edge_count < program.edge_count) {
    return std::nullopt;
  }
  Program narrow = reschedule(program, {.most_slots = fitting});
  return narrow.slot_count <= fitting ? std::optional(std::move(narrow)) : std::nullopt;
}

}  // namespace

template <typename T>
ModelTapes<T>::ModelTapes(Gpu& gpu, const Member& member, const Options& options)
    : outlook(codegen::outlook<T>(member.program())) {
  constexpr int kFirstWithPanels = 80;
  tapes.emplace_back(member.share(member.program()));
  if (std::optional<Program> other = other_schedule(member.program(), gpu)) {
    tapes.emplace_back(std::make_shared<const Program>(std::move(*other)));
  }
  // The bits of panels follow their schedule, so they get only one. Depth first, the nodes that
  // share sources may lie in different waves, which only shared memory makes up for.
  if (sizeof(T) == 4 && gpu.architecture >= kFirstWithPanels) {
    const bool fits =
        std::size_t{member.program().slot_count} * kBandBytes <= gpu.block_shared_bytes;
    if (std::optional<Panels> panels =
            find_panels(fits ? member.program() : *tapes.back().program, options.math)) {
      tapes.emplace_back(std::make_shared<const Panels>(std::move(*panels)));
    }
  }
  for (const Tape& tape : tapes) profiles.emplace_back().add(tape);
  if (outlook.takes_weights)
    code = std::make_shared<GeneratedCode<T>>(gpu, outlook, false, options);
  upload = Upload(gpu, [&](Upload& into) {
    for (Tape& tape : tapes) tape.place(into);
  });
}

template struct ModelTapes<float>;
template struct ModelTapes<double>;

}  // namespace dagmill::cuda
