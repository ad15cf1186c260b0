// Many programs, in a launch for each size class.

#include <algorithm>
#include <bit>

#include "host/runtime/cuda/contest.hpp"
#include "host/runtime/cuda/launcher.hpp"
#include "host/runtime/cuda/resident.hpp"

namespace dagmill::cuda {
namespace {

template <typename T>
class ResidentPopulation final : public Resident<T> {
 public:
  ResidentPopulation(Gpu& gpu, std::span<const Member> members, Tuning tuning)
      : gpu_(gpu), tuning_(std::move(tuning)) {
    // Fewer slots than these would not put more blocks on a multiprocessor.
    constexpr std::uint32_t kSmallestClass = 128;
    for (std::uint32_t index = 0; const Member& member : members) {
      const Tape& tape = tapes_.emplace_back(member.share(member.program()));
      SizeClass& size_class =
          classes_[std::bit_ceil(std::max(kSmallestClass, tape.program->slot_count))];
      size_class.profile.add(tape);
      size_class.members.push_back(index++);
    }
    for (const auto& [size, size_class] : classes_)
      plans(size_class, {Purpose::population, 1, 1, sizeof(T)});
    upload_ = Upload(gpu, [&](Upload& upload) { place(upload, members); });
  }

  void queue(const DeviceWork<T>& work, cudaStream_t stream) const override {
    for (const auto& entry : classes_) {
      const SizeClass& size_class = entry.second;
      const std::span members(
          std::ranges::lower_bound(size_class.members, work.first_job),
          std::ranges::lower_bound(size_class.members, work.first_job + work.inputs.members));
      if (members.empty()) continue;
      const CallSize call_size{Purpose::population, members.size(), work.inputs.first.rows,
                               sizeof(T)};
      contests_
          .find(entry.first, call_size, gpu_, tuning_.racing,
                [&] { return plans(size_class, call_size); })
          .run(call_size, stream, nullptr, work.choice,
               [&](const Plan& plan) { queue_class(plan, size_class, members, work, stream); });
    }
  }

 private:
  // Members that are alike enough to share a launch, so that a giant costs only itself.
  struct SizeClass {
    Profile profile;
    std::vector<std::uint32_t> members;
    const std::uint32_t* device_members = nullptr;
  };

  std::vector<Plan> plans(const SizeClass& size_class, CallSize call_size) const {
    return make_plans({&size_class.profile, 1}, call_size, gpu_, tuning_);
  }

  void place(Upload& upload, std::span<const Member> members) {
    jobs_.clear();
    for (std::size_t index = 0; index < members.size(); ++index) {
      tapes_[index].place(upload);
      jobs_.push_back({tapes_[index].view, upload.place(members[index].weights.as<T>())});
    }
    device_jobs_ = upload.place(jobs_);
    for (auto& [size, size_class] : classes_)
      size_class.device_members = upload.place(size_class.members);
  }

  void queue_class(const Plan& plan, const SizeClass& size_class,
                   std::span<const std::uint32_t> members, const DeviceWork<T>& work,
                   cudaStream_t stream) const {
    if (plan.kernel != CudaKernel::wave) {
      const Batch<T> batch{
          .selection = size_class.device_members + (members.data() - size_class.members.data()),
          .first_job = static_cast<std::uint32_t>(work.first_job),
          .job_count = static_cast<std::uint32_t>(members.size()),
          .active = work.device_active,
          .jobs = device_jobs_ + work.first_job,
          .inputs = work.inputs,
          .outputs = work.outputs};
      return queue_tiles(gpu_, plan, batch, stream);
    }
    for (const std::uint32_t member : members) {
      const std::size_t job = member - work.first_job;
      if (!work.is_active(job)) continue;
      queue_waves(gpu_, plan, tapes_[member],
                  Batch<T>{.shared = jobs_[member]}.with_rows(work.inputs[job], work.outputs[job]),
                  nullptr, stream);
    }
  }

  Gpu& gpu_;
  Tuning tuning_;
  std::vector<Tape> tapes_;
  std::map<std::uint32_t, SizeClass> classes_;  // By their most slots.
  std::vector<Job<T>> jobs_;                    // They point into device memory.
  const Job<T>* device_jobs_ = nullptr;
  Upload upload_;
  mutable Contests contests_;
};

}  // namespace

template <typename T>
std::shared_ptr<const Resident<T>> place_population(Gpu& gpu, std::span<const Member> members,
                                                    const Tuning& tuning) {
  return std::make_shared<ResidentPopulation<T>>(gpu, members, tuning);
}

template std::shared_ptr<const Resident<float>> place_population(Gpu&, std::span<const Member>,
                                                                 const Tuning&);
template std::shared_ptr<const Resident<double>> place_population(Gpu&, std::span<const Member>,
                                                                  const Tuning&);

}  // namespace dagmill::cuda
