#include "host/runtime/backend.hpp"

#include "host/codegen/listing.hpp"
#include "host/graph/message.hpp"
#include "host/runtime/cuda/gradients.hpp"
#include "host/runtime/cuda/memory.hpp"
#include "host/runtime/cuda/pipeline.hpp"
#include "host/runtime/job_by_job.hpp"

namespace dagmill {
namespace {

template <typename T>
class CudaBackend final : public BackendOf<CudaBackend<T>> {
 public:
  CudaBackend(std::span<const Member> members, const Options& options, cuda::Gpu* gpu,
              std::shared_ptr<void>* shared)
      : gpu_(*gpu), output_count_(members[0].model.output_count()), threads_(options.threads) {
    if (members.size() > 1) {
      resident_ = cuda::place_population<T>(gpu_, members, options.tuning);
    } else if (const std::optional<Staged>& staged = members[0].executable().staged) {
      resident_ = cuda::place_stages<T>(gpu_, members[0], options, *shared);
      stage_count_ = staged->bodies.size();
    } else if (!members[0].weights.empty()) {
      resident_ = cuda::place_model<T>(gpu_, members[0], options, *shared);
    } else {
      resident_ = cuda::place_architecture<T>(gpu_, members[0], options.tuning);
    }
  }
  CudaBackend(const CudaBackend&) = delete;
  CudaBackend& operator=(const CudaBackend&) = delete;

  // If work is still queued, the keeper lets go of it in a later call.
  ~CudaBackend() override {
    cuda::clean_up(gpu_.ordinal, [&] { gpu_.keeper.release(cuda::Keeper::Search::all); });
  }

  template <typename Row>
  void run_work(const Work<Row>& work) const {
    const cuda::CurrentGpu current(gpu_.ordinal);
    std::optional<cuda::InUse> in_use;
    if (!work.memory().is_host()) {
      in_use.emplace(gpu_.keeper, resident_, static_cast<cudaStream_t>(work.call->stream));
    }
    if (work.call->stage_seconds != nullptr && stage_count_ > 0) {
      work.call->stage_seconds->assign(stage_count_, 0);
    }
    cuda::run_in_pieces(gpu_, *resident_, work, output_count_, threads_);
  }

  [[nodiscard]] std::string describe(std::size_t rows) const override {
    return resident_->describe(rows);
  }

 private:
  cuda::Gpu& gpu_;
  std::shared_ptr<const cuda::Resident<T>> resident_;
  std::size_t output_count_;
  std::size_t stage_count_ = 0;
  int threads_;
};

// Like any population or call with many checkpoints, it computes exactly and generates no code.
OneJobDevice one_job_at_a_time(Options options, int ordinal) {
  options.math = Math::exact;
  options.tuning.generate_code = false;
  if (CudaKernel& kernel = options.tuning.cuda_kernel;
      kernel == CudaKernel::generated || kernel == CudaKernel::baked) {
    kernel = CudaKernel::automatic;
  }
  const auto make = [=](const Member& member, std::shared_ptr<void>& shared) {
    return make_cuda_backend({&member, 1}, options, ordinal, shared);
  };
  const auto fetch = [=](void* to, const void* from, std::size_t bytes, const Call& call) {
    const cuda::CurrentGpu current(ordinal);
    auto* const stream = static_cast<cudaStream_t>(call.stream);
    if (cuda::is_capturing(stream)) {
      refuse("stages bind each of many checkpoints on the host, so such a call cannot be captured");
    }
    std::ranges::copy(cuda::fetch(static_cast<const std::byte*>(from), bytes, stream),
                      static_cast<std::byte*>(to));
  };
  return {make, fetch};
}

template <typename T>
std::string print_ptx(const Program& program, const std::vector<T>& weights) {
  constexpr int kArchitecture = 80;
  if (!codegen::outlook<T>(program).is_possible)
    refuse("the model is too large for generated code");
  std::string text;
  for (const std::string& module :
       codegen::make_listing<T>(program, weights, kArchitecture).modules) {
    text += text.empty() ? module : "\n// The next module.\n\n" + module;
  }
  return text;
}

}  // namespace

std::unique_ptr<Backend> make_cuda_backend(std::span<const Member> members, const Options& options,
                                           int ordinal, std::shared_ptr<void>& shared) {
  cuda::Gpu& gpu = cuda::Gpu::get(ordinal);
  const cuda::CurrentGpu current(ordinal);
  if (members[0].executable().gradient) return make_cuda_gradient_backend(members, options, gpu);
  if (run_job_by_job(members)) {
    return make_job_by_job_backend(members, options, one_job_at_a_time(options, ordinal));
  }
  return make_backend<CudaBackend>(members, options, &gpu, &shared);
}

std::string print_ptx(const Member& member) {
  if (member.executable().staged) refuse("this model runs in stages, which have no generated code");
  return std::visit([&](const auto& weights) { return print_ptx(member.program(), weights); },
                    member.weights.packed);
}

}  // namespace dagmill
