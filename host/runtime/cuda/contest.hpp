#pragma once

// Races plans on a GPU. Calls are timed by events that a later call reads, so none waits.

#include <bit>
#include <map>
#include <mutex>
#include <optional>
#include <tuple>

#include "host/runtime/cuda/plan.hpp"
#include "host/runtime/race.hpp"

namespace dagmill::cuda {

enum class Readiness : std::uint8_t { coming, ready, never };

/// The owner of the code behind generated plans, which has to be made before it can run.
class CodeOwner {
 public:
  [[nodiscard]] virtual Readiness readiness(const Plan& plan) const = 0;
  /// Told of each call that had to do without the plan, and of the time that such a call takes.
  virtual void missed(const Plan& plan, double seconds) const = 0;

 protected:
  ~CodeOwner() = default;
};

/// The race between the plans for calls of one size. Any thread may use it.
class Contest {
 public:
  Contest(const Card& card, CallSize call_size, std::vector<Plan> plans, Racing racing);
  Contest(const Contest&) = delete;
  Contest& operator=(const Contest&) = delete;
  ~Contest();

  /// Lets `queue(plan)` put a call on the stream. If a plan fails on trial, the leader steps in.
  /// `owner` may be null if no plan is generated.
  template <typename QueuePlan>
  void run(CallSize call_size, cudaStream_t stream, const CodeOwner* owner, Choice* choice,
           QueuePlan queue) {
    const Turn turn = begin(call_size, stream, owner, choice);
    if (!turn.is_timed) return queue(plans_[turn.contender]);
    try {
      queue(plans_[turn.contender]);
    } catch (const DeviceError&) {
      abandon(turn.contender != turn.leader ? std::optional(turn.contender) : std::nullopt);
      if (turn.contender == turn.leader) throw;
      return queue(plans_[turn.leader]);
    } catch (...) {
      abandon(std::nullopt);
      throw;
    }
    end(turn, call_size, stream);
  }

  [[nodiscard]] const Plan& leader(const CodeOwner* owner) const;

 private:
  struct Turn : Race::Turn {
    std::size_t leader;
  };
  struct Timing {
    std::size_t contender;
    double rows;
  };

  Turn begin(CallSize call_size, cudaStream_t stream, const CodeOwner* owner, Choice* choice);
  void end(const Turn& turn, CallSize call_size, cudaStream_t stream);
  void abandon(std::optional<std::size_t> failed);
  void collect_timing();
  bool has_events();
  [[nodiscard]] Race::Absent absent(const CodeOwner* owner) const;

  const Card& card_;
  const std::size_t value_bytes_;
  const std::vector<Plan> plans_;
  mutable std::mutex mutex_;
  Race race_;
  cudaEvent_t start_ = nullptr;
  cudaEvent_t stop_ = nullptr;
  bool are_events_taken_ = false;
  std::optional<Timing> timing_;  // Once both events have been queued.
};

/// A contest for each power of two of the rows and of the jobs.
class Contests {
 public:
  /// `which` tells apart calls of one size that have different plans. `make_plans` gives those.
  template <typename MakePlans>
  Contest& find(std::size_t which, CallSize call_size, const Card& card, Racing racing,
                MakePlans make_plans) {
    const std::tuple key(which, std::bit_width(call_size.jobs - 1),
                         std::bit_width(call_size.rows - 1));
    const std::scoped_lock lock(mutex_);
    const auto found = contests_.find(key);
    if (found != contests_.end()) return found->second;
    return contests_.try_emplace(key, card, call_size, make_plans(), racing).first->second;
  }

 private:
  std::mutex mutex_;
  std::map<std::tuple<std::size_t, int, int>, Contest> contests_;
};

}  // namespace dagmill::cuda
