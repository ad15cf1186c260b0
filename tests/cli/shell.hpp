#pragma once

#include <sys/wait.h>

#include <cstdlib>
#include <string>

#include "tests/io/scratch.hpp"

namespace dagmill {

struct Outcome {
  int status;
  std::string out;
  std::string err;
};

/// A test that types commands in its folder, with the built `dagmill` on the path.
class InShell : public InScratchFolder {
 protected:
  Outcome shell(const std::string& script) const {
    const std::string bin = std::filesystem::path(DAGMILL_COMMAND).parent_path();
    const int status = std::system(("cd '" + path("").string() + "' && PATH='" + bin +
                                    "':$PATH && (" + script + "\n) </dev/null >.out 2>.err")
                                       .c_str());
    Outcome outcome = {WEXITSTATUS(status), content_of(path(".out")), content_of(path(".err"))};
    std::filesystem::remove(path(".out"));
    std::filesystem::remove(path(".err"));
    return outcome;
  }

  /// The standard output of a script that has to succeed.
  std::string output_of(const std::string& script) const {
    const Outcome outcome = shell(script);
    EXPECT_EQ(outcome.status, 0) << script << "\n" << outcome.err;
    return outcome.out;
  }

  void expect_failure(const std::string& script, int status, const std::string& message) const {
    const Outcome outcome = shell(script);
    EXPECT_EQ(outcome.status, status) << script;
    EXPECT_THAT(outcome.err, testing::HasSubstr(message)) << script;
  }
};

}  // namespace dagmill
