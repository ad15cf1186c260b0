#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "host/runtime/cuda/launcher.hpp"
#include "host/runtime/member.hpp"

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
};

/// Members whose programs lie on one GPU, which is current whenever this is made or used.
template <typename T>
class Resident {
 public:
  Resident(Gpu& gpu, std::span<const Member> members, Tuning tuning);

  /// Queues a launch for each size class.
  void queue(const DeviceWork<T>& work, cudaStream_t stream) const;
  /// The scratch that `queue` takes for each checkpoint.
  [[nodiscard]] std::size_t checkpoint_bytes() const;
  /// For the first size class.
  [[nodiscard]] Plan plan(std::size_t rows) const;

 private:
  /// Members that are alike enough to share a launch, so that a giant costs only itself.
  struct SizeClass {
    Profile profile;
    std::vector<std::uint32_t> members;
    const std::uint32_t* device_members = nullptr;
  };

  /// What binds checkpoints on the device, for a member without weights.
  struct Binder {
    const Ref* weight_refs = nullptr;
    const T* constants = nullptr;
    const Ref* uniform_inputs = nullptr;
    Job<T> uniform_job{};
  };

  static std::vector<SizeClass> classify(std::span<const Member> members);
  void place(Upload& upload);
  void place_binder(Upload& upload);
  void queue_checkpoints(const DeviceWork<T>& work, cudaStream_t stream) const;
  void queue_shared(const Program& program, const Batch<T>& batch,
                    std::span<const std::uint8_t> active, const Tuning& tuning,
                    cudaStream_t stream) const;

  const Gpu& gpu_;
  std::span<const Member> members_;
  Tuning tuning_;
  std::vector<SizeClass> classes_;
  std::vector<Job<T>> jobs_;  ///< They point into device memory.
  const Job<T>* device_jobs_ = nullptr;
  Binder binder_;
  Upload upload_;
};

}  // namespace dagmill::cuda
