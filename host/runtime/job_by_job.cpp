#include "host/runtime/job_by_job.hpp"

#include <mutex>

#include "host/runtime/fork_safe_mutex.hpp"

namespace dagmill {
namespace {

class JobByJob final : public BackendOf<JobByJob> {
 public:
  JobByJob(std::span<const Member> members, Options options, OneJobDevice device)
      : members_(members), options_(std::move(options)), device_(std::move(device)) {
    for (const Member& member : members) {
      std::shared_ptr<void> shared;
      if (!member.weights.empty()) backends_.push_back(device_.make(member, shared));
    }
  }

  template <typename Row>
  void run_work(const Work<Row>& work) const {
    Call call = *work.call;
    call.active = {};
    for (std::size_t job = 0; job < work.jobs(); ++job) {
      if (!work.is_active(job)) continue;
      Work<Row> one = work;
      one.inputs = {work.inputs[job]};
      one.checkpoints.reset();
      one.call = &call;
      if (work.loss) {
        one.targets = {work.targets[job]};
        one.loss_sums = work.loss_sums.subspan(job, 1);
      } else {
        one.outputs = {work.outputs[job]};
      }
      if (work.checkpoints) {
        run_with(work.checkpoints->slice(job, 1), one);
      } else {
        backends_[job]->run(one);
      }
    }
  }

  [[nodiscard]] std::string describe(std::size_t rows) const override {
    return backends_.empty() ? "a checkpoint at a time" : backends_[0]->describe(rows);
  }

 private:
  template <typename Row>
  void run_with(MatrixView<const Row> theta, const Work<Row>& work) const {
    std::vector<Row> fetched(theta.memory.is_host() ? 0 : theta.columns);
    if (!fetched.empty()) {
      device_.fetch(fetched.data(), theta.data, theta.columns * sizeof(Row), *work.call);
      theta.data = fetched.data();
    }
    const Model model(members_[0].model.architecture(),
                      Checkpoint(std::vector<double>(theta.data, theta.data + theta.columns)));
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): it assumes nothing of θ.
    const Member member = *rebind(members_[0].loaded, model, options_);
    std::unique_lock lock(mutex_);
    const std::unique_ptr<Backend> backend = device_.make(member, shared_);
    lock.unlock();
    backend->run(work);
  }

  std::span<const Member> members_;
  Options options_;
  OneJobDevice device_;
  std::vector<std::unique_ptr<Backend>> backends_;
  mutable ForkSafeMutex mutex_;
  mutable std::shared_ptr<void> shared_;
};

}  // namespace

bool run_job_by_job(std::span<const Member> members) {
  return (members.size() > 1 || members[0].weights.empty()) &&
         std::ranges::any_of(
             members, [](const Member& each) { return each.executable().staged.has_value(); });
}

std::unique_ptr<Backend> make_job_by_job_backend(std::span<const Member> members,
                                                 const Options& options, OneJobDevice device) {
  return std::make_unique<JobByJob>(members, options, std::move(device));
}

}  // namespace dagmill
