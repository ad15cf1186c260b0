#include "host/runtime/thread_pool.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

#include "host/runtime/machine.hpp"

namespace dagmill {
namespace {

// Waking a thread takes tens of microseconds, as long as a whole step of a population. So a worker
// stays awake this long for the next call.
constexpr std::chrono::microseconds kSpinTime{200};

template <typename Condition>
bool spin_until(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

struct Loop {
  std::size_t count;
  TaskRef task;
  std::atomic<std::size_t> next{0};
  std::atomic_flag failed{};
  std::exception_ptr failure{};

  void work(const std::function<void()>& poll) noexcept {
    try {
      for (std::size_t index = next++; index < count; index = next++) {
        if (poll) poll();
        task(index);
      }
    } catch (...) {
      next = count;
      if (!failed.test_and_set()) failure = std::current_exception();
    }
  }
};

// Never destroyed: its workers sleep until the process ends.
class Pool {
 public:
  static Pool& instance() {
    static std::atomic<Pool*> current{nullptr};
    [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] {
      // The child has none of the workers, and the mutex may be held for ever.
      if (Pool* inherited = current.exchange(nullptr)) {
        inherited->older_ = abandoned_;
        abandoned_ = inherited;
      }
    });
    Pool* pool = current.load();
    if (pool != nullptr) return *pool;
    auto fresh = std::make_unique<Pool>();
    return current.compare_exchange_strong(pool, fresh.get()) ? *fresh.release() : *pool;
  }

  void run(Loop& loop, int helpers, const std::function<void()>& poll) {
    if (taken_.test_and_set(std::memory_order_acquire)) return loop.work(poll);
    grow(helpers);
    loop_ = &loop;
    tickets_ = helpers;
    if (sleepers_ > 0) {
      const std::scoped_lock lock(mutex_);
      for (int i = 0; i < helpers; ++i) work_offered_.notify_one();
    }
    loop.work(poll);

    // A worker that has not come by now is not waited for.
    const int joined = helpers - tickets_.exchange(0);
    const auto all_left = [&] { return finished_ == joined; };
    if (!spin_until(all_left)) {
      for (int seen = finished_; seen != joined; seen = finished_) finished_.wait(seen);
    }
    finished_ = 0;
    taken_.clear(std::memory_order_release);
  }

 private:
  void grow(int helpers) noexcept {
    if (worker_count_ >= helpers) return;
    // Workers inherit a mask that leaves signals to the application's own threads.
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&all, fault);
    pthread_sigmask(SIG_BLOCK, &all, &previous);
    try {
      const std::optional<cpu_set_t> cores = usable_cores();
      for (; worker_count_ < helpers; ++worker_count_) {
        std::thread([this, cores] {
          if (cores) sched_setaffinity(0, sizeof *cores, &*cores);
          serve();
        }).detach();
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  }

  bool take_ticket() {
    int left = tickets_;
    while (left > 0 && !tickets_.compare_exchange_weak(left, left - 1)) {
    }
    return left > 0;
  }

  [[noreturn]] void serve() {
    while (true) {
      if (!spin_until([&] { return take_ticket(); })) {
        std::unique_lock lock(mutex_);
        ++sleepers_;
        if (tickets_ == 0) work_offered_.wait(lock);
        --sleepers_;
        continue;
      }
      loop_->work({});
      ++finished_;
      finished_.notify_one();
    }
  }

  static inline Pool* abandoned_ = nullptr;  // Keeps ancestors' pools reachable, for leak checkers.
  Pool* older_ = nullptr;

  std::atomic_flag taken_{};
  int worker_count_ = 0;
  Loop* loop_ = nullptr;
  std::atomic<int> tickets_{0};  // How many more workers may join the loop.
  std::atomic<int> finished_{0};
  std::atomic<int> sleepers_{0};
  std::mutex mutex_;
  std::condition_variable work_offered_;
};

}  // namespace

void parallel_for(std::size_t count, int threads, TaskRef task, const std::function<void()>& poll) {
  Loop loop{count, task};
  const auto workers = static_cast<int>(std::min<std::size_t>(count, threads));
  if (workers > 1) {
    Pool::instance().run(loop, workers - 1, poll);
  } else {
    loop.work(poll);
  }
  if (loop.failure) std::rethrow_exception(loop.failure);
}

}  // namespace dagmill
