#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace dagmill {

/// Where a model runs.
struct Device {
  enum class Kind : std::uint8_t { automatic, cpu, cuda, reference };

  Kind kind = Kind::automatic;
  /// For `cuda`: one or more GPUs. Several split the rows of a host array between them.
  std::vector<int> ordinals;

  /// Device arrays run where they lie, and host arrays on the CPU unless the call is large enough
  /// to repay the copies. CUDA is not started before such a call.
  static Device automatic() { return {}; }
  static Device cpu() { return {Kind::cpu, {}}; }
  static Device cuda(int ordinal = 0) { return {Kind::cuda, {ordinal}}; }
  static Device cuda(std::vector<int> ordinals) { return {Kind::cuda, std::move(ordinals)}; }
  static Device reference() { return {Kind::reference, {}}; }
  /// Reads `auto`, `cpu`, `reference`, `cuda`, `cuda:1` or `cuda:0,1`. Throws InputError.
  static Device parse(std::string_view text);

  friend bool operator==(const Device&, const Device&) = default;
};

std::string to_string(const Device& device);

/// The names of the GPUs that this process can use, by ordinal. Starts CUDA. Empty without a
/// driver, and in a build without CUDA.
std::vector<std::string> cuda_devices();

/// Waits for the work that is queued on a `cudaStream_t` of a GPU, for callers that do not use CUDA
/// themselves. Throws DeviceError if that work failed.
void cuda_synchronize(int ordinal, void* stream = nullptr);

/// The SIMD instruction sets that the CPU back end can use on this machine, the best first.
std::vector<std::string> instruction_sets();

/// The cores that this process may use, by its affinity mask and its control group's quota.
int available_threads();

}  // namespace dagmill
