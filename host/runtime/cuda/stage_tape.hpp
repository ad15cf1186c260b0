#pragma once

#include <span>
#include <vector>

#include "host/compile/staged.hpp"
#include "host/runtime/cuda/tape.hpp"
#include "kernels/cuda/stages.hpp"

namespace dagmill::cuda {

/// What joins a program to a frame: the arrays behind a PortView.
struct Ports {
  std::vector<StageStep> steps;  ///< And then the end.
  std::vector<Load> loads;
  std::vector<Store> stores;
};

/// One schedule of a stage's body. Its program has no inputs and no outputs but the ports.
struct StageTape {
  Tape tape;
  Ports ports;
  PortView view{};

  /// Adds it to an upload, and fills in the views. `offsets` are the paths' on the device.
  void place(Upload& upload, const std::int32_t* offsets);
  /// How many threads a step has work for, in one tile of values of this size.
  [[nodiscard]] std::size_t step_threads(std::uint32_t step, const Launch& launch,
                                         std::size_t value_bytes) const;
};

/// The body in the fewest waves and, if that is too wide for shared memory, maybe a narrower form.
/// `path_starts` says where each path starts among the offsets of all.
std::vector<StageTape> make_stage_tapes(const Stage& stage, const Body& body,
                                        std::span<const Path> paths,
                                        std::span<const std::uint32_t> path_starts, int group_width,
                                        const Card& card);

}  // namespace dagmill::cuda
