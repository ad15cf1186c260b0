#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "dagmill/io.hpp"
#include "tests/fuzz/fuzz.hpp"

void fuzz(std::string_view bytes) {
  const dagmill::Checkpoint checkpoint = dagmill::checkpoint_from_bytes(bytes);
  const dagmill::Checkpoint copy = dagmill::checkpoint_from_bytes(dagmill::to_bytes(checkpoint));
  const auto same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  if (!std::ranges::equal(checkpoint.values(), copy.values(), same)) std::abort();
}
