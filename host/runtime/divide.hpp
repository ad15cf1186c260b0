#pragma once

#include <cstddef>

namespace dagmill {

/// How many pieces of `size` hold `count` things.
constexpr std::size_t divide_up(std::size_t count, std::size_t size) {
  return (count + size - 1) / size;
}

}  // namespace dagmill
