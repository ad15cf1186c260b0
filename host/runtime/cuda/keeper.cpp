#include "host/runtime/cuda/keeper.hpp"

#include "host/runtime/cuda/gpu.hpp"

namespace dagmill::cuda {

void Keeper::keep(std::shared_ptr<const void> object, cudaStream_t stream) noexcept {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  cudaGraph_t graph = nullptr;
  succeeded(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph));
  if (status == cudaStreamCaptureStatusActive) return keep_for_graph(std::move(object), graph);
  if (status == cudaStreamCaptureStatusInvalidated) return;  // Its work will never run.
  release(Search::oldest);
  keep_for_stream(std::move(object), stream);
}

void Keeper::keep_for_stream(std::shared_ptr<const void> object, cudaStream_t stream) {
  std::unique_lock lock(mutex_);
  if (cudaEvent_t event = nullptr;
      idle_events_.empty() && succeeded(cudaEventCreateWithFlags(&event, cudaEventDisableTiming))) {
    idle_events_.push_back(event);
  }
  if (!idle_events_.empty() && succeeded(cudaEventRecord(idle_events_.back(), stream))) {
    holds_.push_back({std::move(object), idle_events_.back()});
    idle_events_.pop_back();
    return;
  }
  lock.unlock();
  succeeded(cudaStreamSynchronize(stream));  // There is no other way left to know.
}

// The driver tells of a graph's end on a thread that must not call CUDA, so the object is only put
// in line there. If the graph cannot be made to tell, the object is kept for good.
void Keeper::keep_for_graph(std::shared_ptr<const void> object, cudaGraph_t graph) {
  struct Loan {
    Keeper* keeper;
    std::shared_ptr<const void> object;
  };
  const auto give_back = [](void* pointer) {
    const std::unique_ptr<Loan> loan(static_cast<Loan*>(pointer));
    const std::scoped_lock lock(loan->keeper->returned_mutex_);
    loan->keeper->returned_.push_back(std::move(loan->object));
  };
  cudaUserObject_t handle = nullptr;
  if (succeeded(cudaUserObjectCreate(&handle, new Loan{this, std::move(object)}, give_back, 1,
                                     cudaUserObjectNoDestructorSync))) {
    succeeded(cudaGraphRetainUserObject(graph, handle, 1, cudaGraphUserObjectMove));
  }
}

bool Keeper::release(Search search) noexcept {
  std::vector<std::shared_ptr<const void>> finished;  // They are destroyed after the locks.
  {
    const std::scoped_lock lock(returned_mutex_);
    finished.swap(returned_);
  }
  const std::scoped_lock lock(mutex_);
  for (auto hold = holds_.begin(); hold != holds_.end();) {
    const cudaError_t status =
        search == Search::waiting ? cudaEventSynchronize(hold->done) : cudaEventQuery(hold->done);
    if (status == cudaErrorNotReady) {
      if (search == Search::oldest) break;
      ++hold;
      continue;
    }
    succeeded(status);  // Work that has failed is over too.
    finished.push_back(std::move(hold->object));
    idle_events_.push_back(hold->done);
    hold = holds_.erase(hold);
  }
  return !finished.empty();
}

}  // namespace dagmill::cuda
