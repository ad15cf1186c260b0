#pragma once

#include <span>
#include <string>
#include <vector>

#include "host/runtime/cuda/tape.hpp"

namespace dagmill::cuda {

/// What the choice of a kernel depends on, for one tape or for several that share a launch.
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
  bool reads_theta = false;
  Math math = Math::exact;

  void add(const Tape& tape);
  /// The groups of the wave in which a typical group lies.
  [[nodiscard]] double wave_groups() const { return groups > 0 ? squared_wave_groups / groups : 1; }
};

enum class Purpose : std::uint8_t { model, population, checkpoints, gradient, stage };

/// What is to be run: so many jobs with so many rows each, of values of this size. A stage's rows
/// are its lanes.
struct CallSize {
  Purpose purpose;
  std::size_t jobs;
  std::size_t rows;
  std::size_t value_bytes;
};

/// One way to run calls of one size.
struct Plan : Launch {
  std::size_t tape = 0;
  std::size_t slice_bytes = 0;  ///< For the wave kernel: the most that a slice's values take.

  [[nodiscard]] bool is_generated() const {
    return kernel == CudaKernel::generated || kernel == CudaKernel::baked;
  }
  friend bool operator==(const Plan&, const Plan&) = default;
};

/// Slices that are too large for L2, but make every launch long.
inline constexpr std::size_t kLargeSliceBytes = std::size_t{512} << 20;

/// The ways to run a call that `tuning` leaves open: a rule's guess, and then its likely rivals.
/// `tapes` are schedules of the same programs. Throws InputError if `tuning` asks for what cannot
/// be.
std::vector<Plan> make_plans(std::span<const Profile> tapes, CallSize call_size, const Card& card,
                             const Tuning& tuning);

/// In words.
std::string describe(const Plan& plan, const Card& card, std::size_t value_bytes);

}  // namespace dagmill::cuda
