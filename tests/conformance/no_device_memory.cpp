// For a build without CUDA, in which every test of device rows is skipped.

#include <cstdlib>

#include "tests/conformance/device_memory.hpp"

namespace dagmill::conformance {

void* thread_stream() { std::abort(); }
std::shared_ptr<void> upload(const void*, std::size_t) { std::abort(); }
void download(void*, const void*, std::size_t) { std::abort(); }
std::function<void()> capture(const std::function<void()>& /*queue*/) { return {}; }

}  // namespace dagmill::conformance
