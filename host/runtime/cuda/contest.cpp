#include "host/runtime/cuda/contest.hpp"

namespace dagmill::cuda {

Contest::Contest(const Card& card, CallSize call_size, std::vector<Plan> plans, Racing racing)
    : card_(card),
      value_bytes_(call_size.value_bytes),
      plans_(std::move(plans)),
      race_(plans_.size(), racing) {}

Contest::~Contest() {
  clean_up(card_.ordinal, [&] {
    for (cudaEvent_t event : {start_, stop_}) {
      if (event != nullptr) succeeded(cudaEventDestroy(event));
    }
  });
}

Race::Absent Contest::absent(const CodeOwner* owner) const {
  Race::Absent absent;
  for (std::size_t index = 1; index < plans_.size(); ++index) {
    const Plan& plan = plans_[index];
    absent[index] = plan.is_generated() && owner->readiness(plan) != Readiness::ready;
  }
  return absent;
}

const Plan& Contest::leader(const CodeOwner* owner) const {
  const std::scoped_lock lock(mutex_);
  return plans_[race_.leader(absent(owner))];
}

bool Contest::has_events() {
  for (cudaEvent_t* event : {&start_, &stop_}) {
    if (*event == nullptr && !succeeded(cudaEventCreateWithFlags(event, cudaEventDefault))) {
      *event = nullptr;
      return false;
    }
  }
  return true;
}

void Contest::collect_timing() {
  if (!timing_) return;
  float milliseconds = 0;
  const cudaError_t status = cudaEventElapsedTime(&milliseconds, start_, stop_);
  if (succeeded(status)) race_.record(timing_->contender, timing_->rows, milliseconds * 1e-3);
  if (status == cudaErrorNotReady) return;
  timing_.reset();
  are_events_taken_ = false;
}

// A call that is being captured gets the leader, and starts nothing.
Contest::Turn Contest::begin(CallSize call_size, cudaStream_t stream, const CodeOwner* owner,
                             Choice* choice) {
  const auto rows = static_cast<double>(call_size.jobs * call_size.rows);
  const std::scoped_lock lock(mutex_);
  const Race::Absent away = absent(owner);
  const bool is_racing = !race_.is_settled(away) && !is_capturing(stream);
  if (is_racing) collect_timing();
  const std::size_t first = race_.leader(away);
  Turn turn{{first}, first};
  if (is_racing) {
    for (std::size_t index = 1; index < plans_.size(); ++index) {
      if (!race_.misses(index, away)) continue;
      if (owner->readiness(plans_[index]) == Readiness::never) race_.disqualify(index);
      owner->missed(plans_[index], race_.expected_seconds(rows, away));
    }
    const Race::Turn next = race_.next(rows, away, !are_events_taken_);
    if (next.is_timed && has_events() && succeeded(cudaEventRecord(start_, stream))) {
      are_events_taken_ = true;
      turn = {next, first};
    }
  }
  if (choice != nullptr) {
    choice->kernel = describe(plans_[turn.contender], card_, value_bytes_);
    choice->settled &= race_.is_settled(away);
  }
  return turn;
}

void Contest::end(const Turn& turn, CallSize call_size, cudaStream_t stream) {
  const std::scoped_lock lock(mutex_);
  are_events_taken_ = succeeded(cudaEventRecord(stop_, stream));
  if (are_events_taken_)
    timing_ = {turn.contender, static_cast<double>(call_size.jobs * call_size.rows)};
}

void Contest::abandon(std::optional<std::size_t> failed) {
  const std::scoped_lock lock(mutex_);
  are_events_taken_ = false;
  if (failed) race_.disqualify(*failed);
}

}  // namespace dagmill::cuda
