#pragma once

// The little of CUDA that a caller needs to keep rows on GPU 0. All of it is queued on this
// thread's own non-blocking stream, so a library that ignored the stream would read too early.

#include <cstddef>
#include <functional>
#include <memory>

namespace dagmill::conformance {

void* thread_stream();
/// Returns before the copy has arrived.
std::shared_ptr<void> upload(const void* host, std::size_t bytes);
/// Waits for the stream, and for nothing else.
void download(void* host, const void* device, std::size_t bytes);
/// Captures what `queue` puts on the stream, as strictly as CUDA can. The result queues it again.
std::function<void()> capture(const std::function<void()>& queue);

}  // namespace dagmill::conformance
