#include "host/runtime/cuda/background.hpp"

#include <atomic>
#include <cstdlib>
#include <thread>

#include "host/runtime/cuda/gpu.hpp"

namespace dagmill::cuda {
namespace {

std::atomic<int> running{0};
std::atomic<bool> exiting{false};

// A forked child has the count, but not the threads.
void wait_for_tasks() {
  exiting = true;
  for (int count = running; count > 0 && !is_forked(); count = running) running.wait(count);
}

void end_task() {
  --running;
  running.notify_all();
}

}  // namespace

bool run_in_background(std::function<void()> task) noexcept {
  // CUDA has started by now, so its own handler runs after this one.
  [[maybe_unused]] static const int registered = std::atexit(wait_for_tasks);
  ++running;
  try {
    if (!exiting && !is_forked()) {
      std::thread([task = std::move(task)]() mutable {
        task();
        task = nullptr;  // What it holds may call CUDA as it goes.
        end_task();
      }).detach();
      return true;
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the system has no thread.
  }
  end_task();
  return false;
}

bool is_exiting() { return exiting; }

}  // namespace dagmill::cuda
