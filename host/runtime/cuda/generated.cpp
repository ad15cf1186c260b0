#include "host/runtime/cuda/generated.hpp"

#include <algorithm>
#include <cstring>
#include <future>

#include "host/runtime/cuda/background.hpp"
#include "host/runtime/cuda/launcher.hpp"
#include "host/runtime/cuda/probe.hpp"

namespace dagmill::cuda {
namespace {

// The driver compiles the text, and keeps the result in its cache on disk.
void* load_library([[maybe_unused]] const std::string& text) {
#if CUDART_VERSION >= 12080
  cudaLibrary_t library = nullptr;
  check(cudaLibraryLoadData(&library, text.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0),
        "compiling generated code");
  return library;
#else
  throw DeviceError("generated code needs a dagmill that was built with CUDA 12.8 or later");
#endif
}

// Asking for its attributes brings a kernel onto the device, which its first launch would
// otherwise.
const void* find_kernel([[maybe_unused]] void* library, [[maybe_unused]] const std::string& name) {
  cudaKernel_t kernel = nullptr;
#if CUDART_VERSION >= 12080
  check(cudaLibraryGetKernel(&kernel, static_cast<cudaLibrary_t>(library), name.c_str()),
        "loading generated code");
#endif
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel), "loading generated code");
  return kernel;
}

void unload_library([[maybe_unused]] void* library) {
#if CUDART_VERSION >= 12080
  if (library != nullptr) succeeded(cudaLibraryUnload(static_cast<cudaLibrary_t>(library)));
#endif
}

}  // namespace

// Half of the cores are left to the application.
template <typename T>
GeneratedCode<T>::GeneratedCode(Gpu& gpu, const codegen::Outlook& outlook, bool is_baked,
                                const Options& options)
    : gpu_(gpu),
      outlook_(outlook),
      is_baked_(is_baked),
      threads_(std::max(1, options.threads / 2)),
      seconds_to_earn_(
          options.tuning.racing == Racing::eager
              ? 0
              : std::max(outlook.longest_module_seconds, outlook.compile_seconds / threads_)) {}

// Unloading waits for the whole device.
template <typename T>
GeneratedCode<T>::~GeneratedCode() {
  if (libraries_.empty()) return;
  run_in_background([ordinal = gpu_.ordinal, libraries = std::move(libraries_)] {
    clean_up(ordinal, [&] { std::ranges::for_each(libraries, unload_library); });
  });
}

template <typename T>
void GeneratedCode<T>::earn(double seconds, const Source& source) {
  if ((seconds_to_earn_ -= seconds) > 0 || is_started_.exchange(true)) return;
  const bool is_running = run_in_background([self = this->shared_from_this(), source] {
    try {
      const CurrentGpu current(self->gpu_.ordinal);
      self->build(source, [&] { return self.use_count() > 1 && !is_exiting(); });
    } catch (const std::exception&) {
      self->readiness_ = Readiness::never;
    }
  });
  if (!is_running) readiness_ = Readiness::never;
}

template <typename T>
void GeneratedCode<T>::make(const Source& source) {
  const std::scoped_lock lock(making_);
  if (readiness_ != Readiness::ready) build(source, [] { return true; });
}

template <typename T>
void GeneratedCode<T>::load(const std::vector<std::string>& modules,
                            const std::function<bool()>& is_wanted) {
  libraries_.resize(modules.size());
  std::atomic<std::size_t> next{0};
  const auto compile = [&] {
    const CurrentGpu current(gpu_.ordinal);
    for (std::size_t index = next++; index < modules.size(); index = next++) {
      if (!is_wanted()) throw DeviceError("the generated code is no longer wanted");
      if (libraries_[index] == nullptr) libraries_[index] = load_library(modules[index]);
    }
  };
  // The pool's threads are for calls, and this may take many seconds.
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min<std::size_t>(threads_, modules.size())) {
    helpers.push_back(std::async(std::launch::async, compile));
  }
  compile();
  for (std::future<void>& helper : helpers) helper.get();
}

template <typename T>
void GeneratedCode<T>::build(const Source& source, const std::function<bool()>& is_wanted) {
  const Tape& tape = *source.tape;
  const Bound<T>& bound = *source.bound;
  listing_ = codegen::make_listing<T>(*tape.program,
                                      is_baked_ ? std::span(bound.weights) : std::span<const T>(),
                                      gpu_.architecture);
  load(std::exchange(listing_.modules, {}), is_wanted);
  kernels_.clear();
  for (const codegen::Listing::Kernel& kernel : listing_.kernels) {
    kernels_.push_back(find_kernel(libraries_[kernel.module], kernel.name));
  }

  const Launch trusted{.kernel = CudaKernel::cached_tile,
                       .slot_count = std::max(1U, tape.view.slot_count)};
  const bool agrees = give_same_bits<T>(
      gpu_, tape.view.input_count, tape.view.output_count,
      [&](MatrixView<const T> inputs, MatrixView<T> outputs, cudaStream_t stream) {
        queue_tiles(gpu_, trusted, bound.batch.with_rows(inputs, outputs), stream);
      },
      [&](MatrixView<const T> inputs, MatrixView<T> outputs, cudaStream_t stream) {
        queue(bound, inputs, outputs, stream);
      });
  if (!agrees) throw DeviceError("the generated code does not give the bits of the other kernels");
  readiness_ = Readiness::ready;
}

template <typename T>
void GeneratedCode<T>::queue(const Bound<T>& bound, MatrixView<const T> inputs,
                             MatrixView<T> outputs, cudaStream_t stream) const {
  const auto threads = static_cast<unsigned>(listing_.block_threads);
  const auto blocks = [&](std::size_t rows) {
    return static_cast<unsigned>((rows + threads - 1) / threads);
  };
  if (outlook_.is_whole) {
    const codegen::RowsArgument rows{inputs.data, inputs.stride * sizeof(T), outputs.data,
                                     outputs.stride * sizeof(T),
                                     static_cast<std::uint32_t>(inputs.rows)};
    std::vector<T> argument(sizeof rows / sizeof(T) + listing_.arguments.size());
    std::memcpy(argument.data(), &rows, sizeof rows);
    std::ranges::transform(listing_.arguments, argument.begin() + sizeof rows / sizeof(T),
                           [&](std::uint32_t index) { return bound.weights[index]; });
    return check(
        Queue{stream}.launch(kernels_[0], blocks(inputs.rows), threads, 0, argument.data()),
        "launching generated code");
  }

  // The wave kernel brings the rows in and out.
  const Plan ends{{.kernel = CudaKernel::wave,
                   .tile_bytes = codegen::kSlotBytes,
                   .slot_count = bound.batch.shared.program.slot_count},
                  0,
                  kLargeSliceBytes};
  queue_slices<T>(
      gpu_, ends, bound.batch.with_rows(inputs, outputs), stream, [&](T* values, std::size_t rows) {
        const codegen::SlotsArgument argument{
            values,
            static_cast<std::uint32_t>(ends.tile_count<T>(rows) * ends.tile_bytes / sizeof(T))};
        for (std::size_t i = 0; i < kernels_.size(); ++i) {
          check(Queue{stream}.launch(kernels_[i],
                                     {listing_.kernels[i].routines, blocks(argument.rows)}, threads,
                                     0, &argument),
                "launching generated code");
        }
      });
}

template class GeneratedCode<float>;
template class GeneratedCode<double>;

}  // namespace dagmill::cuda
