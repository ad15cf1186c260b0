#pragma once

#include <bitset>
#include <cstddef>
#include <limits>
#include <vector>

#include "dagmill/options.hpp"

namespace dagmill {

/// Finds the fastest of several ways to do the same work, by giving each a few of the real calls.
/// It only keeps the books: its owner runs the calls, times them and locks it.
///
/// Calls are of about one size. Contender 0 is the first guess, and is always present. The others
/// are tried in order, each time that the calls have saved up enough to pay for a loss.
class Race {
 public:
  static constexpr std::size_t kMostContenders = 64;
  /// Those that cannot run yet, or no longer.
  using Absent = std::bitset<kMostContenders>;

  struct Turn {
    std::size_t contender = 0;
    bool is_timed = false;  ///< Then `record` or `disqualify` is owed before the next timed one.
  };

  Race(std::size_t contenders, Racing racing);

  /// Who runs a call of so many rows.
  Turn next(double rows, Absent absent, bool may_time);
  void record(std::size_t contender, double rows, double seconds);
  /// For one, other than the first, that has failed.
  void disqualify(std::size_t contender);

  [[nodiscard]] std::size_t leader(Absent absent) const;
  /// Whether an absent contender would be tried, or would lead, if it came.
  [[nodiscard]] bool misses(std::size_t contender, Absent absent) const;
  [[nodiscard]] bool is_settled(Absent absent) const;
  /// What the leader should take, or 0 before it has been timed.
  [[nodiscard]] double expected_seconds(double rows, Absent absent) const;

 private:
  static constexpr double kUnknown = std::numeric_limits<double>::infinity();

  /// Times are for one row. The first runs pay for setting up, and any may be held up by other
  /// work, so only the best ones count.
  struct Contender {
    double best = kUnknown;
    double second_best = kUnknown;
    int runs = 0;
    bool is_judged = false;
  };

  Racing racing_;
  std::vector<Contender> contenders_;
  double savings_ = 0;             ///< The seconds that trials may yet lose.
  double latest_pace_ = kUnknown;  ///< The leader's time, when the latest timed turn was given.
  bool is_leader_fresh_ = false;   ///< Whether it was timed since a contender was last judged.
};

}  // namespace dagmill
