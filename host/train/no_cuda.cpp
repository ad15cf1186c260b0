// Stands in for the CUDA learner in a build without CUDA.

#include "dagmill/errors.hpp"
#include "host/train/learner.hpp"

namespace dagmill {

std::unique_ptr<Learner> make_cuda_learner(const Executable& /*executable*/,
                                           const Options& /*options*/, int /*ordinal*/) {
  throw DeviceError("this dagmill was built without CUDA, so it trains on the CPU only");
}

}  // namespace dagmill
