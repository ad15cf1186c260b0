#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string_view>

namespace dagmill {

/// Other tools' files, which lie beside the checkout.
inline const std::filesystem::path kSharedCases = DAGMILL_SOURCE_DIR "/../shared/cases";

/// For the end of a fixture's SetUp. Skips the test if the cases are absent or, with
/// DAGMILL_REQUIRE_ALL=1, fails it.
inline void require_shared_cases() {
  if (std::filesystem::exists(kSharedCases)) return;
  const char* const required = std::getenv("DAGMILL_REQUIRE_ALL");
  if (required != nullptr && std::string_view(required) == "1") {
    FAIL() << kSharedCases << " is absent, and DAGMILL_REQUIRE_ALL is set";
  }
  GTEST_SKIP() << kSharedCases << " is absent";
}

}  // namespace dagmill
