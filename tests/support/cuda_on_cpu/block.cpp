// Runs a block with a fiber for each thread. A warp runs as far as it can before the next one
// starts, and so does a lane within its warp: the schedule that a missing barrier survives least.

#include "tests/support/cuda_on_cpu/block.hpp"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <random>

#include "tests/support/cuda_on_cpu/fiber.hpp"

uint3 threadIdx;  // NOLINT(readability-identifier-naming)
uint3 blockIdx;   // NOLINT(readability-identifier-naming)
dim3 blockDim;    // NOLINT(readability-identifier-naming)
dim3 gridDim;     // NOLINT(readability-identifier-naming)

namespace cuda_on_cpu {
namespace {

constexpr unsigned kLanes = 32;

enum class State : std::uint8_t { ready, at_barrier, at_warp_sync, exited };

struct Thread {
  Fiber fiber;
  uint3 index{};
  State state = State::exited;
  int barrier_line = 0;
  unsigned mask = 0;
  unsigned source_lane = 0;
  std::uint64_t sent = 0;
  std::uint64_t received = 0;
  std::uint64_t gathers = 0;
  unsigned gathered[2][8];  // They take turns, so a lane may run one gather ahead.
};

// Orderings that alternate, so that a thread that runs ahead is not ordered before one that lags.
struct Phases {
  Ordering& current() { return orderings[count % 2]; }
  Ordering& previous() { return orderings[(count + 1) % 2]; }

  Ordering orderings[2];
  unsigned count = 0;
};

// Successive blocks run on different multiprocessors, between which TSan sees no order.
struct Multiprocessor {
  Thread threads[kMaxBlockThreads];
  char* shared_end = map_guarded(kMaxSharedBytes) + kMaxSharedBytes;
  Phases blocks;
  Phases barriers;
  Phases warp_syncs[kMaxBlockThreads / kLanes];
};

struct Running {
  const std::function<void()>* body = nullptr;
  Multiprocessor* multiprocessor = nullptr;
  Thread* thread = nullptr;
  char* shared = nullptr;
  Ordering grid_start;
  Ordering grid_end;
} running;

unsigned position_in_block() {
  return static_cast<unsigned>(running.thread - running.multiprocessor->threads);
}

void park(State state) {
  running.thread->state = state;
  running.thread->fiber.suspend();
}

void park_in_warp(unsigned mask) {
  if ((mask >> position_in_block() % kLanes & 1) == 0) undefined("a lane is not in its own mask");
  running.thread->mask = mask;
  park(State::at_warp_sync);
}

[[noreturn]] void run_threads() {
  while (true) {
    running.grid_start.acquire();
    running.multiprocessor->blocks.previous().acquire();
    (*running.body)();
    running.multiprocessor->blocks.current().release();
    running.grid_end.release();
    park(State::exited);
  }
}

// Visits 0 to count - 1 from a random start, with a random step.
template <typename Visit>
void for_each_shuffled(std::size_t count, Visit visit) {
  std::size_t step = 1 + random_below(count);
  while (std::gcd(step, count) != 1) ++step;
  std::size_t position = random_below(count);
  for (std::size_t i = 0; i < count; ++i, position = (position + step) % count) visit(position);
}

uint3 unflatten(std::size_t position, dim3 size) {
  return {static_cast<unsigned>(position % size.x),
          static_cast<unsigned>(position / size.x % size.y),
          static_cast<unsigned>(position / size.x / size.y)};
}

// Wakes the lanes whose partners have all arrived or exited. Returns whether there were any.
bool complete_warp_syncs(Thread* lanes, unsigned count) {
  unsigned waiting = 0;
  unsigned alive = 0;
  for (unsigned i = 0; i < count; ++i) {
    if (lanes[i].state == State::at_warp_sync) waiting |= 1U << i;
    if (lanes[i].state != State::exited) alive |= 1U << i;
  }
  unsigned woken = 0;
  for (unsigned left = waiting; left != 0;) {
    const unsigned mask = lanes[std::countr_zero(left)].mask;
    unsigned arrived = 0;
    for (unsigned i = 0; i < count; ++i) {
      if ((waiting >> i & 1) != 0 && lanes[i].mask == mask) arrived |= 1U << i;
    }
    if (arrived == (mask & alive)) woken |= arrived;
    left &= ~arrived;
  }
  if (waiting != 0 && woken == 0) undefined("lanes wait for others of their mask that never come");

  for (unsigned i = 0; i < count; ++i) {
    if ((woken >> i & 1) == 0) continue;
    const unsigned source = lanes[i].source_lane;
    const bool takes_part = ((lanes[i].mask & alive) >> source & 1) != 0;
    lanes[i].received = lanes[source].sent;
    if (!takes_part) fill_with_junk(&lanes[i].received, sizeof(std::uint64_t));
    lanes[i].state = State::ready;
  }
  return woken != 0;
}

void run_warp(Thread* lanes, unsigned count, Phases& syncs) {
  do {
    ++syncs.count;
    for_each_shuffled(count, [&](std::size_t lane) {
      if (lanes[lane].state != State::ready) return;
      running.thread = lanes + lane;
      threadIdx = lanes[lane].index;
      lanes[lane].fiber.resume(run_threads);
    });
  } while (complete_warp_syncs(lanes, count));
}

// Returns whether any thread was waiting.
bool complete_barrier(Thread* threads, unsigned count) {
  int line = 0;
  for (Thread* thread = threads; thread != threads + count; ++thread) {
    if (thread->state != State::at_barrier) continue;
    if (line != 0 && thread->barrier_line != line) undefined("threads wait at different barriers");
    line = thread->barrier_line;
    thread->state = State::ready;
  }
  return line != 0;
}

void run_block(Multiprocessor& multiprocessor, std::size_t shared_bytes) {
  const unsigned count = blockDim.x * blockDim.y * blockDim.z;
  Thread* const threads = multiprocessor.threads;
  for (unsigned i = 0; i < count; ++i) {
    threads[i].index = unflatten(i, blockDim);
    threads[i].state = State::ready;
    threads[i].gathers = 0;
  }
  running.multiprocessor = &multiprocessor;
  // It ends at a guard page, so an overrun is caught in every build.
  running.shared = multiprocessor.shared_end - (shared_bytes + 15) / 16 * 16;
  fill_with_junk(running.shared, shared_bytes);
  ++multiprocessor.blocks.count;
  do {
    ++multiprocessor.barriers.count;
    for_each_shuffled((count + kLanes - 1) / kLanes, [&](std::size_t warp) {
      const auto first = static_cast<unsigned>(warp * kLanes);
      run_warp(threads + first, std::min(kLanes, count - first), multiprocessor.warp_syncs[warp]);
    });
  } while (complete_barrier(threads, count));
}

}  // namespace

void undefined(const char* what) {
  std::fprintf(stderr, "CUDA on CPU, seed %u: %s\n", seed(), what);
  std::abort();
}

unsigned seed() {
  static const char* const text = std::getenv("DAGMILL_HARNESS_SEED");
  return text == nullptr ? 0 : static_cast<unsigned>(std::strtoul(text, nullptr, 10));
}

unsigned random_below(std::size_t bound) {
  static std::minstd_rand engine(seed() + 1);
  return static_cast<unsigned>(engine() % bound);
}

// A loop, since TSan would take a memset for a race with the block before.
void fill_with_junk(void* bytes, std::size_t size) {
  const std::uint64_t junk = seed() % 2 == 0 ? 0xFFFFFFFFFFFFFFFF : 0x7F7F7F7F7F7F7F7F;
  auto* const words = static_cast<volatile std::uint64_t*>(bytes);
  for (std::size_t i = 0; i < (size + 7) / 8; ++i) words[i] = junk;
}

void run_grid(dim3 grid, dim3 block, std::size_t shared_bytes,
              const std::function<void()>& thread) {
  static Multiprocessor multiprocessors[2];
  gridDim = grid;
  blockDim = block;
  running.body = &thread;
  running.grid_start.release();
  std::size_t blocks_run = 0;
  for_each_shuffled(std::size_t{grid.x} * grid.y * grid.z, [&](std::size_t position) {
    blockIdx = unflatten(position, grid);
    run_block(multiprocessors[blocks_run++ % 2], shared_bytes);
  });
  running.grid_end.acquire();
}

void* shared_memory() { return running.shared; }

void sync_block(int line) {
  Ordering& ordering = running.multiprocessor->barriers.current();
  ordering.release();
  running.thread->barrier_line = line;
  park(State::at_barrier);
  ordering.acquire();
}

void sync_warp(unsigned mask) {
  Ordering& ordering = running.multiprocessor->warp_syncs[position_in_block() / kLanes].current();
  ordering.release();
  park_in_warp(mask);
  ordering.acquire();
}

// Unlike `sync_warp`, a shuffle promises no order of memory.
std::uint64_t exchange(unsigned mask, std::uint64_t bits, unsigned source_lane) {
  running.thread->sent = bits;
  running.thread->source_lane = source_lane % kLanes;
  park_in_warp(mask);
  return running.thread->received;
}

// By loops, since TSan would take a memcpy for a race between the lanes.
unsigned gather_warp(const void* mine, std::size_t bytes, void* all) {
  const auto copy = [bytes](const void* from, void* to) {
    for (std::size_t i = 0; i < bytes / 4; ++i) {
      static_cast<volatile unsigned*>(to)[i] = static_cast<const unsigned*>(from)[i];
    }
  };
  const unsigned lane = position_in_block() % kLanes;
  const Thread* const lanes = running.thread - lane;
  const std::uint64_t count = ++running.thread->gathers;
  copy(mine, running.thread->gathered[count % 2]);
  park_in_warp(~0U);
  for (unsigned i = 0; i < kLanes; ++i) {
    if (lanes[i].gathers < count) undefined("a lane misses an instruction of its whole warp");
    copy(lanes[i].gathered[count % 2], static_cast<char*>(all) + i * bytes);
  }
  return lane;
}

}  // namespace cuda_on_cpu
