#pragma once

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <iomanip>
#include <string>

#include "host/graph/message.hpp"

namespace dagmill {

/// Nothing if this process may hold so many bytes, and otherwise the cause for a refusal.
inline std::string memory_shortfall(double bytes) {
  constexpr double kMegabyte = 1e6;
  if (bytes <= 64 * kMegabyte) return {};
  double usable =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  if (rlimit cap{}; getrlimit(RLIMIT_AS, &cap) == 0) {
    usable = std::min(usable, static_cast<double>(cap.rlim_cur));
  }
  if (bytes <= usable) return {};
  return concat(std::fixed, std::setprecision(0), "it needs about ", bytes / kMegabyte,
                " MB of memory and there are ", usable / kMegabyte);
}

}  // namespace dagmill
