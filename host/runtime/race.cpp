#include "host/runtime/race.hpp"

#include <algorithm>

namespace dagmill {
namespace {

constexpr double kSavedShare = 0.045;  // A little is left for a trial that overdraws.
constexpr double kFirstTrialLoss = 2;  // In calls: what is saved up for a stranger.
constexpr double kTimingSeconds = 3e-6;
constexpr double kSetUpSeconds = 1e-3;  // What a second run may still spend on setting up.
constexpr double kWinningShare = 0.95;
constexpr int kRunsToLose = 3;
constexpr int kMostRuns = 5;

}  // namespace

Race::Race(std::size_t contenders, Racing racing)
    : racing_(racing), contenders_(racing == Racing::off ? 1 : contenders) {
  contenders_[0].is_judged = contenders_.size() == 1;
}

// To lead, a contender must have beaten the best of the one before twice.
std::size_t Race::leader(Absent absent) const {
  std::size_t leader = 0;
  for (std::size_t index = 1; index < contenders_.size(); ++index) {
    const Contender& contender = contenders_[index];
    if (contender.is_judged && !absent[index] &&
        contender.second_best < kWinningShare * contenders_[leader].best) {
      leader = index;
    }
  }
  return leader;
}

bool Race::misses(std::size_t contender, Absent absent) const {
  return contender < contenders_.size() && absent[contender] &&
         (!contenders_[contender].is_judged || leader(absent.reset(contender)) == contender);
}

bool Race::is_settled(Absent absent) const {
  for (std::size_t index = 0; index < contenders_.size(); ++index) {
    if (!contenders_[index].is_judged || misses(index, absent)) return false;
  }
  return true;
}

double Race::expected_seconds(double rows, Absent absent) const {
  const Contender& contender = contenders_[leader(absent)];
  return contender.is_judged && contender.runs > 0 ? contender.best * rows : 0;
}

Race::Turn Race::next(double rows, Absent absent, bool may_time) {
  const std::size_t first = leader(absent);
  const double pace = contenders_[first].best;
  savings_ += kSavedShare * expected_seconds(rows, absent);
  std::size_t index = 0;
  while (index < contenders_.size() && (contenders_[index].is_judged || absent[index])) ++index;
  if (!may_time || index == contenders_.size()) return {first};

  const Contender& challenger = contenders_[index];
  const double loss = challenger.runs == 0 ? kFirstTrialLoss * pace : challenger.best - pace;
  if (index > 0 && racing_ == Racing::gradual &&
      savings_ < std::max(0.0, loss) * rows + 2 * kTimingSeconds) {
    return {first};
  }
  // Clocks rise and fall, so each challenger meets a leader that has just been timed.
  latest_pace_ = pace;
  return {is_leader_fresh_ ? index : first, true};
}

void Race::record(std::size_t index, double rows, double seconds) {
  Contender& contender = contenders_[index];
  const double pace = seconds / rows;
  contender.second_best = std::min(contender.second_best, std::max(contender.best, pace));
  contender.best = std::min(contender.best, pace);
  ++contender.runs;
  savings_ -= kTimingSeconds;
  if (contender.is_judged || index == 0) {
    contender.is_judged |= contender.runs >= kRunsToLose;
    is_leader_fresh_ = contender.is_judged;
    return;
  }

  savings_ -= std::max(0.0, pace - latest_pace_) * rows;
  const double mark = kWinningShare * latest_pace_;
  const bool has_won = contender.runs >= kRunsToLose && contender.second_best < mark;
  const bool has_lost = contender.runs >= kRunsToLose
                            ? contender.best >= mark
                            : contender.runs > 1 && (contender.best - mark) * rows > kSetUpSeconds;
  contender.is_judged = has_won || has_lost || contender.runs >= kMostRuns;
  is_leader_fresh_ = !contender.is_judged;
}

void Race::disqualify(std::size_t contender) { contenders_[contender] = {.is_judged = true}; }

}  // namespace dagmill
