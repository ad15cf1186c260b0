#include "host/runtime/cuda/tape.hpp"

#include <algorithm>

namespace dagmill::cuda {

void Tape::place(Upload& upload) {
  const bool may_be_shared = program->slot_count <= kMostSharedSlots;
  view = program->view();
  view.runs = nullptr;  // Only the CPU uses them.
  view.sources = upload.place(program->sources);
  view.kinds = upload.place(program->kinds);
  view.groups = upload.place(program->groups);
  view.waves = upload.place(program->waves);
  view.targets = upload.place(program->targets);
  if (may_be_shared) {
    view.short_sources =
        upload.place(std::vector<ShortSlot>(program->sources.begin(), program->sources.end()));
  }
  if (may_be_shared || panels) {
    std::vector<std::uint32_t> group_of(program->node_count);
    for (std::uint32_t index = 0; const Group& group : program->groups) {
      std::fill_n(&group_of[group.first_node], program->kinds[group.kind].width, index++);
    }
    view.group_of = upload.place(group_of);
  }
  view.outputs = upload.place(program->outputs);
  if (!panels) return;
  panel_view = {.strips = upload.place(panels->strips),
                .wave_starts = upload.place(panels->wave_starts),
                .sources = upload.place(panels->sources)};
}

std::size_t Tape::wave_items(std::uint32_t wave) const {
  constexpr std::size_t kSetsInAStrip = kWarp * kPackBytes / kBandBytes;
  const std::size_t strips = panels ? panels->wave_starts[wave + 1] - panels->wave_starts[wave] : 0;
  return std::max(program->groups_of(wave).size(), kSetsInAStrip * strips);
}

}  // namespace dagmill::cuda
