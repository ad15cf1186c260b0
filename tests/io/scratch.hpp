#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>
#include <string>
#include <string_view>

#include "dagmill/errors.hpp"

namespace dagmill {

inline std::string content_of(const std::filesystem::path& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

/// Matches a function that throws `E` with `text` in its message.
template <typename E = InputError>
auto fails_with(const std::string& text) {
  return testing::ThrowsMessage<E>(testing::HasSubstr(text));
}

/// A test with an empty folder of its own.
class InScratchFolder : public testing::Test {
 protected:
  InScratchFolder() {
    std::string name = testing::TempDir() + "dagmill-test-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw FileError("cannot create " + name);
    folder_ = name;
  }
  ~InScratchFolder() override { std::filesystem::remove_all(folder_); }

  [[nodiscard]] std::filesystem::path path(std::string_view name) const { return folder_ / name; }
  std::filesystem::path put(std::string_view name, std::string_view content) const {
    std::ofstream(path(name), std::ios::binary) << content;
    return path(name);
  }
  [[nodiscard]] std::set<std::string> files() const {
    std::set<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
      names.insert(entry.path().filename());
    }
    return names;
  }

 private:
  std::filesystem::path folder_;
};

}  // namespace dagmill
