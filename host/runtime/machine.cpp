#include "host/runtime/machine.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "dagmill/device.hpp"

namespace dagmill {
namespace {

// The files of the loaded OpenMP runtimes. A wheel brings its own, under a name of its own.
std::vector<std::string> openmp_runtimes() {
  std::vector<std::string> paths;
  const auto collect = [](dl_phdr_info* library, std::size_t /*size*/, void* found) {
    const std::string name = std::filesystem::path(library->dlpi_name).filename();
    if (name.starts_with("libgomp") || name.starts_with("libomp") || name.starts_with("libiomp")) {
      static_cast<std::vector<std::string>*>(found)->emplace_back(library->dlpi_name);
    }
    return 0;
  };
  dl_iterate_phdr(collect, &paths);
  return paths;
}

// The sets of cores among which an OpenMP runtime divides those that the process started with.
std::vector<cpu_set_t> openmp_places(const std::string& runtime) {
  const std::unique_ptr<void, int (*)(void*)> library(
      dlopen(runtime.c_str(), RTLD_LAZY | RTLD_NOLOAD), dlclose);
  if (!library) return {};
  const auto find = [&](const char* name) { return dlsym(library.get(), name); };
  const auto count = reinterpret_cast<int (*)()>(find("omp_get_num_places"));
  const auto size = reinterpret_cast<int (*)(int)>(find("omp_get_place_num_procs"));
  const auto list = reinterpret_cast<void (*)(int, int*)>(find("omp_get_place_proc_ids"));
  if (count == nullptr || size == nullptr || list == nullptr) return {};

  std::vector<cpu_set_t> places(count());
  for (int place = 0; place < std::ssize(places); ++place) {
    std::vector<int> cores(size(place));
    list(place, cores.data());
    for (const int core : cores) CPU_SET(core, &places[place]);
  }
  return places;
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

// When asked to, OpenMP binds the calling thread to one of its places. That is no limit on the
// process, which may still use them all.
std::optional<cpu_set_t> usable_cores() {
  cpu_set_t own;
  if (sched_getaffinity(0, sizeof own, &own) != 0) return std::nullopt;
  constexpr std::array kRequests = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY",
                                    "KMP_AFFINITY"};
  const auto is_set = [](const char* variable) { return std::getenv(variable) != nullptr; };
  if (std::ranges::none_of(kRequests, is_set)) return own;

  cpu_set_t usable = own;
  for (const std::string& runtime : openmp_runtimes()) {
    const std::vector<cpu_set_t> places = openmp_places(runtime);
    const auto is_own = [&](const cpu_set_t& place) { return CPU_EQUAL(&place, &own); };
    if (std::ranges::none_of(places, is_own)) continue;
    for (const cpu_set_t& place : places) CPU_OR(&usable, &usable, &place);
  }
  return usable;
}

int available_threads() {
  static const double quota = std::ceil(control_group_quota());
  const std::optional<cpu_set_t> cores = usable_cores();
  const double count = cores ? CPU_COUNT(&*cores) : std::thread::hardware_concurrency();
  return static_cast<int>(std::clamp(count, 1.0, quota));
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

// Gathering across a tile misses the TLB with small pages, whose scattered frames also collide in
// L2.
AlignedMemory allocate_aligned(std::size_t bytes) {
  constexpr std::size_t kCacheLine = 64;
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  const std::size_t alignment = bytes >= kHugePage / 16 ? kHugePage : kCacheLine;
  const std::size_t size = (bytes / alignment + 1) * alignment;
  AlignedMemory memory(static_cast<std::byte*>(std::aligned_alloc(alignment, size)));
  if (!memory) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  if (alignment == kHugePage) madvise(memory.get(), size, MADV_HUGEPAGE);
#endif
  return memory;
}

std::byte* thread_scratch(std::size_t bytes) {
  constexpr std::size_t kAlwaysKept = std::size_t{64} << 20;
  thread_local AlignedMemory memory;
  thread_local std::size_t capacity = 0;
  if (!memory || bytes > capacity || capacity > std::max(kAlwaysKept, 8 * bytes)) {
    memory.reset();
    memory = allocate_aligned(bytes);
    capacity = bytes;
  }
  return memory.get();
}

}  // namespace dagmill
