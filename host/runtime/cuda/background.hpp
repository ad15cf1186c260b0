#pragma once

#include <functional>

namespace dagmill::cuda {

/// Runs `task`, which does not throw, on a thread of its own. The process waits for it before it
/// ends, since the driver must not be taken down under a call. Returns false if it was not started.
bool run_in_background(std::function<void()> task) noexcept;

/// Whether the process is waiting to end, so that a task had better give up.
bool is_exiting();

}  // namespace dagmill::cuda
