#include "host/runtime/machine.hpp"

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <memory>
#include <new>
#include <string>
#include <thread>

#include "dagmill/device.hpp"

namespace dagmill {
namespace {

int affinity_threads() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
}

// The cores' worth of time that one control group allows, of version 2 or 1.
double quota_of(const std::filesystem::path& group) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : HUGE_VAL;
}

// A group is bound by each of its ancestors too.
double control_group_quota() {
  double cores = HUGE_VAL;
  std::ifstream memberships("/proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {  // id:controllers:/path
    const std::size_t start = line.find(':') + 1;
    const std::size_t end = line.find(':', start);
    if (end == std::string::npos) continue;
    const std::string controllers = line.substr(start, end - start);
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    std::filesystem::path group = std::filesystem::path("/sys/fs/cgroup") / controllers;
    cores = std::min(cores, quota_of(group));
    for (const auto& part : std::filesystem::path(line.substr(end + 1)).relative_path()) {
      cores = std::min(cores, quota_of(group /= part));
    }
  }
  return cores;
}

}  // namespace

int available_threads() {
  static const double quota = std::ceil(control_group_quota());
  return static_cast<int>(std::min<double>(affinity_threads(), quota));
}

std::size_t l1_cache_bytes() {
#ifdef _SC_LEVEL1_DCACHE_SIZE
  static const long reported = sysconf(_SC_LEVEL1_DCACHE_SIZE);
  if (reported >= 4096) return static_cast<std::size_t>(reported);
#endif
  return std::size_t{32} << 10;
}

std::size_t l2_cache_bytes() {
#ifdef _SC_LEVEL2_CACHE_SIZE
  static const long reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
  if (reported > 0) return static_cast<std::size_t>(reported);
#endif
  return std::size_t{512} << 10;
}

std::byte* thread_scratch(std::size_t bytes) {
  constexpr std::size_t kCacheLine = 64;
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  constexpr std::size_t kAlwaysKept = std::size_t{64} << 20;
  thread_local std::unique_ptr<std::byte, decltype([](std::byte* memory) { std::free(memory); })>
      memory;
  thread_local std::size_t capacity = 0;
  if (memory && bytes <= capacity && capacity <= std::max(kAlwaysKept, 8 * bytes)) {
    return memory.get();
  }

  // Gathering across a tile misses the TLB with small pages, whose scattered frames also collide in
  // L2.
  const std::size_t alignment = bytes >= kHugePage / 16 ? kHugePage : kCacheLine;
  memory.reset();
  capacity = (bytes / alignment + 1) * alignment;
  memory.reset(static_cast<std::byte*>(std::aligned_alloc(alignment, capacity)));
  if (!memory) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  if (alignment == kHugePage) madvise(memory.get(), capacity, MADV_HUGEPAGE);
#endif
  return memory.get();
}

}  // namespace dagmill
