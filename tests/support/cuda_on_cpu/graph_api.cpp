// The runtime's functions for graphs, as far as chains of kernels need them.

#include "tests/support/cuda_on_cpu/launch.hpp"
#include "tests/support/cuda_on_cpu/machine.hpp"

namespace cuda_on_cpu {

cudaError_t add_node(cudaGraph_t graph, cudaGraphNode_t& last,
                     std::function<cudaError_t(cudaStream_t)> launch) {
  return call([&](Machine& machine) {
    require(machine.graphs.contains(graph));
    Graph& chain = machine.graphs[graph];
    require(last == chain.last);
    last = chain.last = machine.new_handle<cudaGraphNode_t>();
    chain.launches.push_back(std::move(launch));
  });
}

}  // namespace cuda_on_cpu

using namespace cuda_on_cpu;

// NOLINTBEGIN(readability-identifier-naming)

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned) {
  return call(
      [&](Machine& machine) { machine.graphs[*graph = machine.new_handle<cudaGraph_t>()]; });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return call([&](Machine& machine) { require(machine.graphs.erase(graph) == 1); });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long) {
  return call([&](Machine& machine) {
    require(machine.graphs.contains(graph));
    *executable = machine.new_handle<cudaGraphExec_t>();
    machine.graphs[*executable] = machine.graphs[graph];
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return call([&](Machine& machine) { require(machine.graphs.erase(executable) == 1); });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return call([&](Machine& machine) {
    require(machine.graphs.contains(executable));
    ++machine.activity.graph_launches;
    for (const auto& launch : machine.graphs[executable].launches) {
      const cudaError_t status = launch(stream);
      require(status == cudaSuccess, status);
    }
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return call([&](Machine& machine) {
    machine.find(stream);
    *status = cudaStreamCaptureStatusNone;
  });
}

// NOLINTEND(readability-identifier-naming)
