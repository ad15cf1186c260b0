#include "host/runtime/backend.hpp"

#include <array>

#include "host/graph/message.hpp"
#include "host/runtime/cuda/pipeline.hpp"

namespace dagmill {
namespace {

constexpr std::array kFormWords = {"", " with groups", " with groups and staged weights",
                                   " for many jobs"};

template <typename T>
class CudaBackend final : public BackendOf<CudaBackend<T>> {
 public:
  CudaBackend(std::span<const Member> members, const Options& options, cuda::Gpu* gpu)
      : gpu_(*gpu),
        resident_(*gpu, members, options.tuning),
        output_count_(members[0].model.output_count()),
        threads_(options.threads) {}

  template <typename Row>
  void run_work(const Work<Row>& work) const {
    const cuda::CurrentGpu current(gpu_.ordinal);
    cuda::run_in_pieces(gpu_, resident_, work, output_count_, threads_);
  }

  [[nodiscard]] std::string describe(std::size_t rows) const override {
    const cuda::Plan plan = resident_.plan(rows);
    return concat("cuda:", gpu_.ordinal, ": ", to_string(plan.kernel), " kernel",
                  kFormWords.at(static_cast<std::size_t>(plan.form)), ", ",
                  plan.tile_bytes / sizeof(T), "-row tiles, ", plan.block_threads,
                  " threads a block");
  }

 private:
  cuda::Gpu& gpu_;
  cuda::Resident<T> resident_;
  std::size_t output_count_;
  int threads_;
};

}  // namespace

std::unique_ptr<Backend> make_cuda_backend(std::span<const Member> members, const Options& options,
                                           int ordinal) {
  cuda::Gpu& gpu = cuda::Gpu::get(ordinal);
  const cuda::CurrentGpu current(ordinal);
  return make_backend<CudaBackend>(members, options, &gpu);
}

}  // namespace dagmill
