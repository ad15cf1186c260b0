#pragma once

#include <limits>
#include <memory>

#include "host/compile/panels.hpp"
#include "host/compile/program.hpp"
#include "host/runtime/cuda/memory.hpp"
#include "kernels/cuda/kernels.hpp"

namespace dagmill::cuda {

/// The kernels with values in shared memory take no program with more slots than they can name.
inline constexpr std::uint32_t kMostSharedSlots = std::numeric_limits<ShortSlot>::max();

/// A program as the kernels read it, without its weights.
struct Tape {
  explicit Tape(std::shared_ptr<const Program> program) : program(std::move(program)) {}
  explicit Tape(const std::shared_ptr<const Panels>& panels)
      : program(panels, &panels->program), panels(panels) {}

  /// Adds it to an upload, and fills in the views.
  void place(Upload& upload);
  /// How many sets of threads, each covering a slot, a wave has work for.
  [[nodiscard]] std::size_t wave_items(std::uint32_t wave) const;

  std::shared_ptr<const Program> program;
  std::shared_ptr<const Panels> panels;  ///< Usually none.
  ProgramView view{};
  PanelView panel_view{};
};

}  // namespace dagmill::cuda
