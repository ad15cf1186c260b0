#pragma once

#include <sched.h>

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <optional>

namespace dagmill {

/// The cores that work started by this thread may run on, where the system tells.
std::optional<cpu_set_t> usable_cores();

/// The sizes of one core's data caches, or common ones where the system does not tell.
std::size_t l1_cache_bytes();
std::size_t l2_cache_bytes();

struct FreeMemory {
  void operator()(std::byte* memory) const { std::free(memory); }
};
using AlignedMemory = std::unique_ptr<std::byte, FreeMemory>;

/// Junk that starts a cache line, on huge pages if it is large. Throws std::bad_alloc.
AlignedMemory allocate_aligned(std::size_t bytes);

/// Memory of the calling thread, aligned to a cache line. It holds junk, and is valid until that
/// thread asks again. It is kept between calls, so that a small call allocates nothing.
std::byte* thread_scratch(std::size_t bytes);

}  // namespace dagmill
