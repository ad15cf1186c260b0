#include "host/compile/slots.hpp"

namespace dagmill {

Slots allocate_slots(const ScalarGraph& graph, const Groups& groups, const Waves& waves,
                     std::span<const std::uint32_t> order) {
  constexpr std::uint32_t kEnd = ~std::uint32_t{0};
  Slots slots;
  slots.slot_of.resize(waves.last_use.size());

  // For each wave, a linked list of the slots that are free once it is over.
  std::vector<std::uint32_t> first_dying(waves.end + 1, kEnd);
  std::vector<std::uint32_t> next_dying;
  std::vector<std::uint32_t> free;  // A stack: the slot freed last is the likeliest to be in cache.
  const auto place = [&](std::uint32_t value) {
    if (free.empty()) {
      free.push_back(slots.count++);
      next_dying.push_back(kEnd);
    }
    const std::uint32_t slot = slots.slot_of[value] = free.back();
    free.pop_back();
    next_dying[slot] = std::exchange(first_dying[waves.last_use[value]], slot);
  };

  for (std::uint32_t input = 0; input < graph.input_count; ++input) place(input);
  std::uint32_t finished = 0;
  for (const std::uint32_t group : order) {
    for (; finished < waves.wave_of[group]; ++finished) {
      for (std::uint32_t slot = first_dying[finished]; slot != kEnd; slot = next_dying[slot]) {
        free.push_back(slot);
      }
    }
    for (const std::uint32_t node : groups[group]) place(graph.input_count + node);
  }
  return slots;
}

}  // namespace dagmill
