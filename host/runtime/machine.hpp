#pragma once

#include <sched.h>

#include <cstddef>
#include <optional>

namespace dagmill {

/// The cores that work started by this thread may run on, where the system tells.
std::optional<cpu_set_t> usable_cores();

/// The sizes of one core's data caches, or common ones where the system does not tell.
std::size_t l1_cache_bytes();
std::size_t l2_cache_bytes();

/// Memory of the calling thread, aligned to a cache line. It holds junk, and is valid until that
/// thread asks again. It is kept between calls, so that a small call allocates nothing.
std::byte* thread_scratch(std::size_t bytes);

}  // namespace dagmill
