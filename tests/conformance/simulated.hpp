#pragma once

#include "tests/conformance/backend.hpp"
#include "tests/support/cuda_on_cpu/harness.hpp"

namespace dagmill::conformance {

inline Backend gpu(CudaKernel kernel = CudaKernel::automatic, std::vector<int> ordinals = {0}) {
  return {"cuda",
          {Device::cuda(std::move(ordinals)), Precision::float32, 1, {.cuda_kernel = kernel}}};
}

/// Leaves the harness as it found it.
class OnTheHarness : public testing::Test {
 protected:
  ~OnTheHarness() override {
    cuda_on_cpu::inject(cuda_on_cpu::Fault::none);
    cuda_on_cpu::follow({});
    cuda_on_cpu::properties(0) = {};
  }
};

}  // namespace dagmill::conformance
