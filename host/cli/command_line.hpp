#pragma once

namespace dagmill::cli {

/// The `dagmill` command. Returns 0 when done, 1 for bad input or a failed check, and 2 for bad
/// usage.
int run_command_line(int argc, const char* const* argv);

}  // namespace dagmill::cli
