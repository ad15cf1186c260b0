#pragma once

#include <optional>
#include <span>
#include <string>

#include "host/runtime/backend.hpp"
#include "host/runtime/cuda/gpu.hpp"

namespace dagmill::cuda {

/// Consecutive jobs of a call, with their arrays on the device and in its precision.
template <typename T>
struct DeviceWork {
  std::size_t first_job;
  StackView<const T> inputs;
  StackView<T> outputs;
  std::optional<MatrixView<const T>> checkpoints;
  /// A flag for each of these jobs, on the host and on the device; or empty and null.
  std::span<const std::uint8_t> active;
  const std::uint8_t* device_active;
  Choice* choice;
  std::vector<double>* stage_seconds;  ///< If given, stages add their times to it.

  [[nodiscard]] bool is_active(std::size_t job) const { return active.empty() || active[job] != 0; }
};

/// Members that lie on one GPU, which is current whenever this is made or used. It needs nothing
/// of theirs afterwards, so the GPU's keeper can hold it for the work that it has queued.
template <typename T>
class Resident {
 public:
  virtual ~Resident() = default;

  virtual void queue(const DeviceWork<T>& work, cudaStream_t stream) const = 0;
  /// The scratch that `queue` may take for each checkpoint.
  [[nodiscard]] virtual std::size_t checkpoint_bytes() const { return 0; }
  /// The way that leads for so many rows. Only one model has a single one.
  [[nodiscard]] virtual std::string describe(std::size_t /*rows*/) const { return {}; }
};

// Each of these throws InputError if the tuning cannot apply.

/// `shared` is as for `make_cuda_backend`.
template <typename T>
std::shared_ptr<const Resident<T>> place_model(Gpu& gpu, const Member& member,
                                               const Options& options,
                                               std::shared_ptr<void>& shared);
/// The same, for a member that has stages.
template <typename T>
std::shared_ptr<const Resident<T>> place_stages(Gpu& gpu, const Member& member,
                                                const Options& options,
                                                std::shared_ptr<void>& shared);
template <typename T>
std::shared_ptr<const Resident<T>> place_population(Gpu& gpu, std::span<const Member> members,
                                                    const Tuning& tuning);
/// For a member without weights, which takes checkpoints with each call.
template <typename T>
std::shared_ptr<const Resident<T>> place_architecture(Gpu& gpu, const Member& member,
                                                      const Tuning& tuning);

}  // namespace dagmill::cuda
