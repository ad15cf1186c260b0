#pragma once

#include <cstddef>
#include <functional>

namespace dagmill {

/// A borrowed callable that takes an index. Unlike std::function it never allocates.
class TaskRef {
 public:
  template <typename Task>
  TaskRef(const Task& task)  // NOLINT(*-explicit-*)
      : task_(&task), call_([](const void* self, std::size_t index) {
          (*static_cast<const Task*>(self))(index);
        }) {}

  void operator()(std::size_t index) const { call_(task_, index); }

 private:
  const void* task_;
  void (*call_)(const void*, std::size_t);
};

/// Runs `task(0)` to `task(count - 1)` on up to `threads` threads, the caller's among them, and
/// calls `poll`, if there is one, before each task of the caller's. The first exception ends the
/// rest and is thrown here.
///
/// The process has one pool, which a forked child starts afresh. While it is taken, by another
/// thread or by an outer call, the caller works alone.
void parallel_for(std::size_t count, int threads, TaskRef task,
                  const std::function<void()>& poll = {});

}  // namespace dagmill
