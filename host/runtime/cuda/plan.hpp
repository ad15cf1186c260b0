#pragma once

#include <limits>

#include "host/compile/program.hpp"
#include "host/runtime/cuda/gpu.hpp"
#include "kernels/cuda/kernels.hpp"

namespace dagmill::cuda {

/// The shared tile kernel takes no program with more slots than its records can name.
inline constexpr std::uint32_t kMostSharedSlots = std::numeric_limits<ShortSlot>::max();

/// What the choice of a kernel depends on, for one program or for several that share a launch.
struct Profile {
  std::uint32_t slot_count = 1;  ///< The largest; the others are sums.
  std::size_t weight_count = 0;
  double programs = 0;
  double edges = 0;
  double grouped_edges = 0;
  double nodes = 0;
  double groups = 0;
  double squared_wave_groups = 0;
  double waves = 0;
  bool needs_jobs_form = false;

  void add(const Program& program);
  /// The groups of the wave in which a typical group lies.
  [[nodiscard]] double wave_groups() const { return groups > 0 ? squared_wave_groups / groups : 1; }
};

/// What is to be run: so many jobs with so many rows each, of values of this size.
struct Load {
  std::size_t jobs;
  std::size_t rows;
  std::size_t value_bytes;
};

/// Chooses a kernel and its shape. Throws InputError if `tuning` asks for what cannot be.
Plan choose_plan(const Profile& profile, Load load, const Gpu& gpu, const Tuning& tuning);

}  // namespace dagmill::cuda
