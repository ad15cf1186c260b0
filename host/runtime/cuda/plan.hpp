#pragma once

#include "host/compile/program.hpp"
#include "host/runtime/cuda/gpu.hpp"
#include "kernels/cuda/kernels.hpp"

namespace dagmill::cuda {

/// What the choice of a kernel depends on, for one program or for several that share a launch.
struct Profile {
  std::uint32_t slot_count = 1;  ///< The largest.
  double edges = 0;              ///< This and the rest are sums.
  double grouped_edges = 0;
  double groups = 0;
  double waves = 0;
  bool needs_jobs_form = false;

  void add(const Program& program);
};

/// Chooses a kernel and its shape for `jobs` jobs with `row_bytes` in each column of their rows.
/// Throws InputError if `tuning` asks for what cannot be.
Plan choose_plan(const Profile& profile, std::size_t jobs, std::size_t row_bytes, const Gpu& gpu,
                 const Tuning& tuning);

}  // namespace dagmill::cuda
