// The books of a race, on a scripted clock.

#include "host/runtime/race.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <random>

namespace dagmill {
namespace {

struct Outcome {
  std::size_t leader = 0;
  int calls = 0;
  double lost_share = 0;  // Of the time that the leader of each moment would have taken.
};

// `seconds(contender, call)` is the time of a call of 1,000 rows.
Outcome settle(Race& race, const std::function<double(std::size_t, int)>& seconds,
               Race::Absent absent = {}) {
  Outcome outcome;
  double needed = 0;
  double lost = 0;
  for (; !race.is_settled(absent) && outcome.calls < 20'000; ++outcome.calls) {
    const double leaders = seconds(race.leader(absent), outcome.calls);
    const Race::Turn turn = race.next(1000, absent, true);
    const double taken = seconds(turn.contender, outcome.calls);
    if (turn.is_timed) race.record(turn.contender, 1000, taken);
    needed += leaders;
    lost += std::max(0.0, taken - leaders);
  }
  outcome.leader = race.leader(absent);
  outcome.lost_share = lost / needed;
  return outcome;
}

TEST(Race, FindsANearlyFastestContenderAndLosesAtMostATwentieth) {
  std::mt19937 random(1);  // NOLINT(cert-*): the same races in every run.
  for (int round = 0; round < 200; ++round) {
    const double scale = std::pow(10.0, round % 5 - 5);
    std::vector<double> times(2 + random() % 20);
    for (double& time : times) time = scale * std::uniform_real_distribution(1.0, 3.0)(random);
    Race race(times.size(), Racing::gradual);
    const Outcome outcome =
        settle(race, [&](std::size_t contender, int) { return times[contender]; });
    ASSERT_TRUE(race.is_settled({}));
    EXPECT_LE(times[outcome.leader] * 0.95, std::ranges::min(times));
    EXPECT_LE(outcome.lost_share, 0.05);
  }
}

TEST(Race, PaysOffAVerySlowTrialBeforeTheNext) {
  Race race(3, Racing::gradual);
  const Outcome outcome =
      settle(race, [](std::size_t contender, int) { return contender == 1 ? 0.5 : 0.01; });
  EXPECT_EQ(outcome.leader, 0);
  EXPECT_LE(outcome.lost_share, 0.05);
}

TEST(Race, IsSwayedNeitherByAColdStartNorByOneLuckyRun) {
  std::vector<int> runs(3);
  Race race(3, Racing::eager);
  while (!race.is_settled({})) {
    const std::size_t contender = race.next(1, {}, true).contender;
    const bool is_first = runs[contender]++ == 0;
    race.record(contender, 1,
                std::array{1.0, is_first ? 50 : 0.8, is_first ? 0.1 : 1.2}[contender]);
  }
  EXPECT_EQ(race.leader({}), 1);
}

TEST(Race, WaitsForALatecomerAndDoesWithoutItAgain) {
  const auto seconds = [](std::size_t contender, int) {
    return std::array{1e-3, 1e-4, 5e-4}[contender];
  };
  Race race(3, Racing::eager);
  const Race::Absent without(0b010);
  EXPECT_EQ(settle(race, seconds, without).leader, 2);
  EXPECT_TRUE(race.misses(1, without));
  EXPECT_EQ(settle(race, seconds).leader, 1);
  EXPECT_EQ(race.leader(without), 2);
  EXPECT_FALSE(race.is_settled(without));
  race.disqualify(1);
  EXPECT_TRUE(race.is_settled(without));
}

}  // namespace
}  // namespace dagmill
