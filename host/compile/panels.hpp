#pragma once

#include <optional>
#include <vector>

#include "host/compile/program.hpp"
#include "kernels/panels.hpp"

namespace dagmill {

/// A program whose dense parts are strips of panels: the arrays behind a PanelView.
struct Panels {
  /// Where one of the program's weights is added in. Two edges between the same nodes share a
  /// place.
  struct Placement {
    std::uint32_t weight;
    std::uint32_t place;  ///< In matrices without terms: [step][panel][256].
    friend bool operator==(Placement, Placement) = default;
  };

  Math math = Math::exact;
  /// Its waves have only the groups that no strip covers. The others follow those of the last wave.
  Program program;
  std::vector<Strip> strips;
  std::vector<std::uint32_t> wave_starts;
  std::vector<std::uint32_t> sources;
  std::vector<Placement> placements;
  std::size_t place_count = 0;
};

/// Finds the sums that tensor cores would run faster. There is no result unless that gains the
/// whole program enough, since it gives up every way of running that is exact.
std::optional<Panels> find_panels(const Program& program, Math math);

}  // namespace dagmill
