// The runtime's functions for graphs, as far as chains need them, and for capturing a stream.

#include <utility>

#include "tests/support/cuda_on_cpu/machine.hpp"

using namespace cuda_on_cpu;

namespace {

Graph& find_graph(Machine& machine, const void* handle) {
  require(machine.graphs.contains(handle));
  return machine.graphs[handle];
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned) {
  return call(
      [&](Machine& machine) { machine.graphs[*graph = machine.new_handle<cudaGraph_t>()]; });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return call([&](Machine& machine) { require(machine.graphs.erase(graph) == 1); });
}

cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* after, size_t count,
                                   const cudaKernelNodeParams* launch) {
  return call([&](Machine& machine) {
    Graph& chain = find_graph(machine, graph);
    require(count <= 1 && (count == 1 ? *after : nullptr) == chain.last);
    *node = chain.last = machine.new_handle<cudaGraphNode_t>();
    chain.operations.push_back(machine.prepare_launch(
        launch->func, launch->gridDim, launch->blockDim, launch->sharedMemBytes,
        machine.bind(launch->func, launch->kernelParams)));
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long) {
  return call([&](Machine& machine) {
    const Graph& chain = find_graph(machine, graph);
    machine.graphs[*executable = machine.new_handle<cudaGraphExec_t>()] = chain;
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return call([&](Machine& machine) { require(machine.graphs.erase(executable) == 1); });
}

// What the graph owns lives on until this launch has run.
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t handle) {
  return call([&](Machine& machine) {
    const Graph& chain = find_graph(machine, executable);
    Stream& stream = machine.find(handle);
    machine.refuse_captured(stream);
    require(!machine.strikes(Fault::launch), cudaErrorLaunchOutOfResources);
    ++machine.activity.graph_launches;
    for (const auto& operation : chain.operations) machine.enqueue(stream, operation);
    machine.enqueue(stream, [owned = chain.owned] {});
  });
}

cudaError_t cudaUserObjectCreate(cudaUserObject_t* result, void* object, cudaHostFn_t destroy,
                                 unsigned count, unsigned) {
  return call([&](Machine& machine) {
    require(count == 1);
    *result = machine.new_handle<cudaUserObject_t>();
    machine.user_objects[*result] = {object, [destroy](void* doomed) {
                                       Machine::is_in_callback = true;
                                       destroy(doomed);
                                       Machine::is_in_callback = false;
                                     }};
  });
}

cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph, cudaUserObject_t object, unsigned count,
                                      unsigned flags) {
  return call([&](Machine& machine) {
    require(count == 1 && flags == cudaGraphUserObjectMove &&
            machine.user_objects.contains(object));
    find_graph(machine, graph).owned.push_back(machine.user_objects.extract(object).mapped());
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode mode) {
  return call([&](Machine& machine) {
    Stream& stream = machine.find(handle);
    require(mode == cudaStreamCaptureModeGlobal && stream.capture == cudaStreamCaptureStatusNone);
    machine.graphs[stream.graph = machine.new_handle<cudaGraph_t>()];
    stream.capture = cudaStreamCaptureStatusActive;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* graph) {
  return call([&](Machine& machine) {
    Stream& stream = machine.find(handle);
    *graph = std::exchange(stream.graph, nullptr);
    if (std::exchange(stream.capture, cudaStreamCaptureStatusNone) == cudaStreamCaptureStatusActive)
      return;
    machine.graphs.erase(std::exchange(*graph, nullptr));
    throw cudaErrorStreamCaptureInvalidated;
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return call([&](Machine& machine) { *status = machine.find(stream).capture; });
}

#if CUDART_VERSION >= 13000
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long*, cudaGraph_t* graph,
                                     const cudaGraphNode_t**, const cudaGraphEdgeData**, size_t*) {
#else
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long*, cudaGraph_t* graph,
                                     const cudaGraphNode_t**, size_t*) {
#endif
  return call([&](Machine& machine) {
    *status = machine.find(stream).capture;
    *graph = machine.find(stream).graph;
  });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return call([&](Machine&) { std::swap(*mode, Machine::capture_mode); });
}

// NOLINTEND(readability-identifier-naming)
