#pragma once

#include <optional>
#include <string>

#include "bench/native/batch.hpp"
#include "dagmill/evaluator.hpp"
#include "dagmill/population.hpp"

namespace dagmill::bench {

/// A workload compiled with some options, in float32 unless they say otherwise.
class Trial {
 public:
  Trial(const Workload& workload, Options options);

  /// Makes the call that a user would, and waits for its end.
  void run(const Batch& batch) const;
  /// Runs, checks the result, and returns the seconds of the run. Throws Error if it is wrong.
  double run_checked(const Batch& batch, const Expectation& expectation) const;
  [[nodiscard]] double seconds(const Batch& batch) const;

  /// For one row of every member, after the compiler has dropped and merged what it can.
  [[nodiscard]] double edges_evaluated() const;
  [[nodiscard]] std::string describe(std::size_t rows) const;

 private:
  std::size_t members_;
  std::optional<Evaluator> evaluator_;
  std::optional<Population> population_;
};

}  // namespace dagmill::bench
