#pragma once

#include "host/runtime/cuda/generated.hpp"
#include "host/runtime/member.hpp"

namespace dagmill::cuda {

/// All of one model on a GPU that a new checkpoint leaves as it is: its tapes, what the races have
/// shown, and the code that takes weights as arguments.
template <typename T>
struct ModelTapes {
  ModelTapes(Gpu& gpu, const Member& member, const Options& options);

  /// The first is the program as compiled, and the last has panels if there are any.
  std::vector<Tape> tapes;
  std::vector<Profile> profiles;
  codegen::Outlook outlook;
  std::shared_ptr<GeneratedCode<T>> code;  ///< Null unless the outlook allows it.
  Contests contests;
  Upload upload;

  [[nodiscard]] bool has_panels() const { return tapes.back().panels != nullptr; }
  [[nodiscard]] std::size_t exact_tape_count() const {
    return tapes.size() - (has_panels() ? 1 : 0);
  }
};

}  // namespace dagmill::cuda
