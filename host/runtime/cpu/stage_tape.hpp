#pragma once

#include <vector>

#include "host/compile/staged.hpp"
#include "kernels/cpu/stage.hpp"

namespace dagmill::cpu {

/// The arrays behind a StageJob.
struct StageTape {
  Program program;  ///< Its groups are links. It is bound to the stage's θ and uniforms.
  std::vector<Step> steps;
  std::vector<Transfer> transfers;
  std::vector<std::uint32_t> tap_paths;
  std::uint32_t part_count = 1;
  double lane_cost = 0;  ///< In gathered edges.
};

/// Divides the outputs into parts where one row's positions would not keep `threads` busy.
StageTape make_stage_tape(const Stage& stage, const Body& body, int group_width, int threads);

/// The arrays behind a PathView.
template <typename T>
class CutPath {
 public:
  CutPath() = default;
  /// The path must outlive it.
  CutPath(const Path& path, std::size_t vector_lanes);

  [[nodiscard]] PathView<T> view() const {
    return {starts_.data(), fragments_.data(), shuffles_.data(), padding_, offsets_};
  }

 private:
  std::vector<std::uint32_t> starts_;
  std::vector<Fragment> fragments_;
  std::vector<typename PathView<T>::Index> shuffles_;
  T padding_ = 0;
  std::span<const std::int32_t> offsets_;
};

}  // namespace dagmill::cpu
