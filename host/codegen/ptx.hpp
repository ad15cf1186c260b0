#pragma once

// Prints routines as PTX kernels, in which a thread takes one row. A stray address would end the
// application's CUDA context, so each is a constant offset from what a fixed prologue computes.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "host/codegen/routine.hpp"

namespace dagmill::codegen {

/// The one parameter of a kernel for a whole program. The weights that it takes follow directly.
struct alignas(16) RowsArgument {
  const void* inputs;
  std::uint64_t input_stride;  ///< In bytes.
  void* outputs;
  std::uint64_t output_stride;
  std::uint32_t rows;
};
/// The most bytes of a kernel's parameters.
inline constexpr std::size_t kMostArgumentBytes = 32764;

/// The one parameter of a kernel for a wave. Block column x runs routine x.
struct SlotsArgument {
  void* values;  ///< values[tile][slot][row], with slots of `kSlotBytes`.
  std::uint32_t rows;
};
inline constexpr int kSlotBytes = 512;

/// The text that the driver loads at once.
template <typename T>
class PtxModule {
 public:
  /// `architecture` is that of the kernels whose bits it is to give, such as 80.
  explicit PtxModule(int architecture) : architecture_(architecture) {}

  /// Adds a kernel for a whole program, with `weights` built in. If there are none it takes them as
  /// arguments, and this returns the index of each.
  std::vector<std::uint32_t> add_whole(const std::string& name, const Routine& routine,
                                       std::span<const T> weights, int block_threads);
  /// Adds a kernel for the routines of one wave, with `weights` built in.
  void add_wave(const std::string& name, std::span<const Routine> routines,
                std::span<const T> weights, std::uint32_t slot_count, int block_threads);

  [[nodiscard]] std::string text() const;

 private:
  int architecture_;
  std::string kernels_;
  bool calls_maths_ = false;
  std::size_t argument_bytes_ = 0;
};

}  // namespace dagmill::codegen
