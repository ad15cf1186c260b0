// The runtime's functions for code that is loaded as PTX.

#include <stdexcept>

#include "tests/support/cuda_on_cpu/block.hpp"
#include "tests/support/cuda_on_cpu/machine.hpp"
#include "tests/support/cuda_on_cpu/ptx.hpp"

using namespace cuda_on_cpu;

// NOLINTBEGIN(readability-identifier-naming)

cudaError_t cudaLibraryLoadData(cudaLibrary_t* result, const void* code, cudaJitOption*, void**,
                                unsigned, cudaLibraryOption*, void**, unsigned) {
  std::string text = static_cast<const char*>(code);
  std::function<void(std::string&)> compiler;
  call([&](Machine& machine) { compiler = machine.script.compiler; });
  if (compiler) compiler(text);  // Like the driver's, it holds up no other call.
  return call([&](Machine& machine) {
    machine.refuse_during_capture();
    require(machine.current().properties.architecture >= 80 ||
                text.find(".target sm_75") != std::string::npos,
            cudaErrorInvalidPtx);
    *result = machine.new_handle<cudaLibrary_t>();
    machine.libraries[*result].text = std::move(text);
    ++machine.activity.libraries;
  });
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* result, cudaLibrary_t handle, const char* name) {
  return call([&](Machine& machine) {
    Library& library = machine.libraries.at(handle);
    std::shared_ptr<const PtxKernel> code;
    try {
      code = std::make_shared<const PtxKernel>(library.text, name);
    } catch (const std::invalid_argument&) {
      throw cudaErrorInvalidPtx;
    }
    const Allocations& allocations = machine.current().arena.allocations();
    const PtxKernel::IsAllocated is_allocated = [&](const void* start, std::size_t bytes) {
      return allocations.hold(start, bytes);
    };
    const auto bind = [code, is_allocated,
                       loaded = std::weak_ptr(library.is_loaded)](const void* argument) {
      const auto* const first = static_cast<const std::byte*>(argument);
      return [=, bytes = std::vector(first, first + code->argument_bytes)] {
        if (loaded.expired()) undefined("a kernel runs whose library was unloaded");
        code->run(bytes, is_allocated);
      };
    };
    *result = library.kernels.emplace_back(machine.new_handle<cudaKernel_t>());
    machine.kernels[*result] = {bind, code->max_threads, true};
  });
}

cudaError_t cudaLibraryUnload(cudaLibrary_t handle) {
  return call([&](Machine& machine) {
    machine.refuse_during_capture();
    for (cudaKernel_t kernel : machine.libraries.at(handle).kernels) machine.kernels.erase(kernel);
    machine.libraries.erase(handle);
  });
}

// NOLINTEND(readability-identifier-naming)
