#pragma once

// Runs the PTX that dagmill generates, from its text.
//
// It knows only the instructions that the generator prints. A call into CUDA's maths library goes
// to the host's, as it does from the other kernels here. A register that is read before it is set,
// and an access that is misaligned or lies outside its allocation or its parameter, are undefined.

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

namespace cuda_on_cpu {

class PtxKernel {
 public:
  /// Throws std::invalid_argument if the module has no such kernel, or one that it cannot read.
  PtxKernel(std::string_view module, std::string_view name);

  /// Whether some bytes lie within one allocation of the device.
  using IsAllocated = std::function<bool(const void*, std::size_t)>;
  /// As the running thread of a grid.
  void run(std::span<const std::byte> argument, const IsAllocated& is_allocated) const;

  std::size_t argument_bytes = 0;
  unsigned max_threads = 0;

  struct Function;

 private:
  std::shared_ptr<const Function> entry_;
};

}  // namespace cuda_on_cpu
