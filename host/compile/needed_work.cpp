#include "host/compile/needed_work.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace dagmill {

template <typename T>
double needed_work(const Program& program, std::span<const T> weights) {
  std::vector<std::uint8_t> is_read(program.slot_count);
  for (const std::uint32_t slot : program.outputs) is_read[slot] = 1;
  double work = 0;
  for (std::uint32_t wave = program.wave_count(); wave-- > 0;) {
    for (const Group& group : program.groups_of(wave)) {
      const Kind& kind = program.kinds[group.kind];
      std::array<std::uint32_t, kMaxWidth> live{};
      std::uint32_t live_count = 0;
      for (std::uint32_t node = 0; node < kind.width; ++node) {
        live[live_count] = node;
        live_count += std::exchange(is_read[program.targets[group.first_node + node]], 0);
      }

      std::uint32_t edges = 0;
      std::uint32_t columns = 0;
      for (std::uint32_t edge = 0; live_count > 0 && edge < group.fan_in; ++edge) {
        std::uint32_t readers = kind.op == Op::sum ? 0 : 1;
        for (std::uint32_t i = 0; kind.op == Op::sum && i < live_count; ++i) {
          readers += weights[program.weight_index(group, live[i], edge)] != 0 ? 1 : 0;
        }
        const std::uint8_t is_used = readers > 0 ? 1 : 0;
        is_read[program.sources_of(group)[edge]] |= is_used;
        columns += is_used;
        edges += readers;
      }
      work += std::min<double>(edges, std::max(1.0, kGroupedEdgeCost * live_count) * columns);
    }
  }
  return work;
}

template double needed_work(const Program&, std::span<const float>);
template double needed_work(const Program&, std::span<const double>);

}  // namespace dagmill
