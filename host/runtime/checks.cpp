#include "host/runtime/checks.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "host/graph/classes.hpp"
#include "host/graph/message.hpp"
#include "kernels/loss.hpp"

namespace dagmill {
namespace {

std::string where(Memory memory) {
  return memory.is_host() ? "the host" : concat("cuda:", memory.cuda_ordinal);
}

}  // namespace

Options complete(Options options, Precision fallback) {
  constexpr int kMaxThreads = 4096;
  if (options.threads < 0 || options.threads > kMaxThreads) {
    refuse("threads is ", options.threads, ", but must be from 1 to ", kMaxThreads,
           ", or 0 for every core");
  }
  const int width = options.tuning.group_width;
  if (width < 1 || width > kMaxWidth || !std::has_single_bit(static_cast<unsigned>(width))) {
    refuse("group_width is ", width, ", but must be 1, 2, 4 or 8");
  }
  if (options.device.kind == Device::Kind::cuda && options.device.ordinals.empty()) {
    options.device.ordinals = {0};
  }
  if (options.threads == 0) options.threads = available_threads();
  options.precision = options.precision.value_or(fallback);
  return options;
}

Options complete_for_gradients(Options options, const Model& model) {
  options = complete(std::move(options), model.architecture().description().precision);
  if (options.device.kind == Device::Kind::reference) {
    refuse("the reference computes no gradients; use the device 'cpu' or 'cuda'");
  }
  return options;
}

Memory device_for(Memory memory, const Options& options) {
  const Device& device = options.device;
  if (memory.is_host()) {
    return device.kind == Device::Kind::cuda ? Memory::cuda(device.ordinals[0]) : memory;
  }
  if (device.kind != Device::Kind::automatic &&
      std::ranges::count(device.ordinals, memory.cuda_ordinal) == 0) {
    refuse("the rows are on ", where(memory), ", but the model is on ", to_string(device),
           "; move one of them, or use the device 'auto'");
  }
  return memory;
}

void check_memory(const char* name, Memory memory, Memory inputs) {
  if (memory != inputs) {
    refuse("the ", name, " are on ", where(memory), ", but the inputs are on ", where(inputs));
  }
}

template <typename Element, typename Row>
void check_rows(const char* name, StackView<Element> stack, std::size_t jobs, std::size_t columns,
                MatrixView<const Row> inputs) {
  const MatrixView<Element>& matrix = stack.first;
  if (matrix.columns != columns) {
    refuse("the ", name, " have ", matrix.columns, " columns, but the model needs ", columns);
  }
  if (matrix.rows != inputs.rows) {
    refuse("the ", name, " have ", matrix.rows, " rows, but the inputs have ", inputs.rows);
  }
  if (stack.members != jobs) {
    refuse("the ", name, " are for ", stack.members, " members or checkpoints, but there are ",
           jobs);
  }
  check_memory(name, matrix.memory, inputs.memory);
  if (matrix.rows == 0 || columns == 0 || jobs == 0) return;
  if (matrix.data == nullptr) refuse("the ", name, " are a null pointer");
  if (!std::is_const_v<Element> &&
      ((matrix.rows > 1 && matrix.stride < columns) || (jobs > 1 && stack.stride < columns))) {
    refuse("the ", name, " overlap: their strides must be at least ", columns);
  }
}

template <typename Row>
void check_labels(MatrixView<const Row> targets, const Architecture& architecture,
                  std::span<const double> classes, bool may_be_missing,
                  std::span<const std::size_t> numbers) {
  const double* const labels = architecture.description().classes ? classes.data() : nullptr;
  for (std::size_t row = 0; row < targets.rows; ++row) {
    const Row label = targets.row(row)[0];
    if (may_be_missing && std::isnan(label)) continue;
    if (class_of(label, labels, classes.size()) == classes.size()) {
      refuse_label(numbers.empty() ? row : numbers[row], label, classes);
    }
  }
}

#define DAGMILL_INSTANTIATE(Row)                                                                  \
  template void check_rows(const char*, StackView<Row>, std::size_t, std::size_t,                 \
                           MatrixView<const Row>);                                                \
  template void check_rows(const char*, StackView<const Row>, std::size_t, std::size_t,           \
                           MatrixView<const Row>);                                                \
  template void check_labels(MatrixView<const Row>, const Architecture&, std::span<const double>, \
                             bool, std::span<const std::size_t>);
DAGMILL_INSTANTIATE(float)
DAGMILL_INSTANTIATE(double)
#undef DAGMILL_INSTANTIATE

}  // namespace dagmill
