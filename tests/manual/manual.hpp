#pragma once

// The examples' own assertions count, whatever the build type.
#undef NDEBUG
#include <cassert>
#include <filesystem>

#include "dagmill/dagmill.hpp"
#include "tests/io/scratch.hpp"

/// Works in an empty folder, from which `examples` leads to the project's.
class Manual : public dagmill::InScratchFolder {
 protected:
  Manual() {
    std::filesystem::create_directory_symlink(DAGMILL_SOURCE_DIR "/examples", path("examples"));
    std::filesystem::current_path(path(""));
  }
  ~Manual() override { std::filesystem::current_path(DAGMILL_SOURCE_DIR); }
};
