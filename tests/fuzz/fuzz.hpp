#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "dagmill/errors.hpp"

/// Each target defines this. A refusal is a right answer; any other exception is a finding.
void fuzz(std::string_view bytes);

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    fuzz({reinterpret_cast<const char*>(data), size});
  } catch (const dagmill::Error&) {
  }
  return 0;
}
