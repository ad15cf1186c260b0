#pragma once

#include <algorithm>
#include <cstddef>
#include <future>
#include <vector>

namespace dagmill::io {

/// How many threads it pays to start for converting so many numbers to or from text.
inline std::size_t text_threads(std::size_t numbers, int threads) {
  return std::clamp<std::size_t>(numbers / 16'384, 1, std::max(threads, 1));
}

/// Calls `work(part, first, last)` at once for `parts` even shares of `count` items. Of several
/// exceptions, the earliest share's is passed on.
template <typename Work>
void for_each_share(std::size_t count, std::size_t parts, const Work& work) {
  const auto share = [&](std::size_t part) {
    work(part, count * part / parts, count * (part + 1) / parts);
  };
  std::vector<std::future<void>> others;
  for (std::size_t part = 1; part < parts; ++part) others.push_back(std::async(share, part));
  share(0);
  for (std::future<void>& other : others) other.get();
}

}  // namespace dagmill::io
