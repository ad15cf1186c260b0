#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dagmill/architecture.hpp"
#include "dagmill/device.hpp"

namespace dagmill {

/// How the waves run on CUDA.
enum class CudaKernel : std::uint8_t {
  automatic,
  shared_tile,  ///< One launch; a block keeps its tile's live values in shared memory.
  cached_tile,  ///< One launch; a block keeps them in device memory, read through its L1 cache.
  wave,         ///< A launch for each wave, across the whole device.
  row,          ///< One launch; a block takes one row, with a thread for each node.
  /// Code that is generated for the model. It takes the weights as arguments, and so serves every
  /// checkpoint, if they are few enough; otherwise it is `baked`.
  generated,
  baked,  ///< Generated code with the weights of one checkpoint built in.
};

/// How a GPU finds the fastest of the ways that give the same bits.
enum class Racing : std::uint8_t {
  /// Times them on the caller's own calls, in a twentieth of the time that those take. Generates
  /// code once the calls have taken as long as that will.
  gradual,
  eager,  ///< Tries them all and generates code at once, whatever that costs.
  off,    ///< Keeps the first guess.
};

/// How a network with tensor nodes runs.
enum class Staging : std::uint8_t {
  automatic,  ///< Unrolled if it is small, and otherwise in stages.
  staged,     ///< In stages, each of which applies the graph of one position at all of them.
  unrolled,   ///< As one graph of scalar nodes.
};

/// How coarsely float32 sums may be multiplied. It is a permission: a device or a layer that gains
/// nothing computes exactly.
enum class Math : std::uint8_t {
  exact,
  bf16x3,  ///< Tensor cores, with three bfloat16 products for each: errors near 1e-5.
  fp16,    ///< Tensor cores, in half precision: errors near 1e-3.
};

std::string_view to_string(CudaKernel kernel);
std::string_view to_string(Racing racing);
std::string_view to_string(Staging staging);
std::string_view to_string(Math math);
/// By name, in any case. They throw InputError, which lists the names.
CudaKernel parse_cuda_kernel(std::string_view name);
Racing parse_racing(std::string_view name);
Staging parse_staging(std::string_view name);
Math parse_math(std::string_view name);

/// Overrides of the built-in rules, for tests and benchmarks. One that cannot apply to the model
/// or the machine throws InputError.
struct Tuning {
  /// Whether to drop zero edges and merge equal nodes for the checkpoint at hand.
  bool specialize = true;
  /// The most nodes in a register group: 1, 2, 4 or 8.
  int group_width = 8;
  /// One of `instruction_sets()`, or empty for the best.
  std::string instruction_set{};
  /// Populations, many checkpoints and gradients have no generated code, and take either kind of it
  /// as `automatic`.
  CudaKernel cuda_kernel = CudaKernel::automatic;
  /// The bytes of one value for a whole tile, or 0 for the rule's choice. The CPU takes 64, 256,
  /// 512, or 1 for a row at a time; CUDA takes 64, 128, 256 or 512.
  int tile_bytes = 0;
  /// Threads in a CUDA block, a multiple of 32, or 0 for the rule's choice.
  int block_threads = 0;
  /// Among the ways that the three settings above leave open.
  Racing racing = Racing::gradual;
  /// Whether code that is generated for the model joins the race.
  bool generate_code = false;
  /// Gradients always unroll.
  Staging staging = Staging::automatic;
};

struct Options {
  Device device{};
  /// The precision to compute in; by default, the architecture's.
  std::optional<Precision> precision{};
  /// CPU threads; 0 means `available_threads()`.
  int threads = 0;
  Tuning tuning{};
  Math math = Math::exact;
  /// Told of what a user should know, but is no error.
  std::function<void(std::string_view)> notice{};
};

/// How a call ran.
struct Choice {
  std::string kernel;   ///< The device, kernel and tile, in words.
  bool settled = true;  ///< Whether calls of its size have no other way left to try.
};

/// What may vary from call to call.
struct Call {
  /// A `cudaStream_t`. With rows on a device, the work is queued on it and the call returns at
  /// once. With rows on the host it is unused, and the call returns when they are written.
  void* stream = nullptr;
  /// One entry for each member, or none. Members at 0 are skipped: their outputs are left as they
  /// are, and their loss is NaN.
  std::span<const std::uint8_t> active{};
  /// Called now and then on the calling thread. What it throws ends the call, and is passed on.
  std::function<void()> poll{};
  /// If given, it is told how an evaluation, a loss or a GPU's gradient ran.
  Choice* choice = nullptr;
  /// If given, and the model has stages, it is told each one's share of the call's time. On a GPU
  /// the call then waits for its work.
  std::vector<double>* stage_seconds = nullptr;
};

/// A mean over rows. Targets are one row for each input row: as wide as the outputs, or, for the
/// last two, one column of class indices. Where an architecture lists `classes`, those two take its
/// logits in place of its outputs, and its labels in place of indices.
enum class Loss : std::uint8_t {
  mse,            ///< Squared error, also averaged over the outputs.
  cross_entropy,  ///< Of the softmax of the outputs, which are taken as logits.
  accuracy,       ///< The share of rows whose largest output, the first of equals, is the target's.
};

std::string_view to_string(Loss loss);
std::optional<Loss> find_loss(std::string_view name);

}  // namespace dagmill
