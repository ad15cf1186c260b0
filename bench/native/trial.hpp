#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "bench/native/batch.hpp"
#include "dagmill/evaluator.hpp"
#include "dagmill/population.hpp"

namespace dagmill::bench {

template <typename Action>
double seconds_of(Action action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// A workload compiled with some options, in float32 unless they say otherwise.
class Trial {
 public:
  Trial(const Workload& workload, Options options);

  /// Makes the call that a user would, and waits for its end.
  void run(const Batch& batch, Choice* choice = nullptr) const;
  /// Runs until the way of running has settled, checks that way's result, and names it. Throws
  /// Error if the result is wrong.
  std::string warm_up(const Batch& batch, const Expectation& expectation) const;

  /// For one row of every member, after the compiler has dropped and merged what it can.
  [[nodiscard]] double edges_evaluated() const;

 private:
  std::size_t members_;
  std::optional<Evaluator> evaluator_;
  std::optional<Population> population_;
};

}  // namespace dagmill::bench
