#include "host/train/learner.hpp"

#include <algorithm>

#include "host/graph/message.hpp"
#include "host/runtime/engine.hpp"

namespace dagmill {
namespace {

std::string where(Memory memory) {
  return memory.is_host() ? "the host" : to_string(Device::cuda(memory.cuda_ordinal));
}

}  // namespace

Options learning_options(const Model& model, Options options) {
  options = complete(std::move(options), model.architecture().description().precision);
  if (options.device.kind == Device::Kind::reference) {
    refuse("the reference computes no gradients; use the device 'cpu' or 'cuda'");
  }
  return options;
}

Memory learning_device(const Options& options, Memory memory) {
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

std::unique_ptr<Learner> make_learner(const Executable& executable, const Options& options,
                                      Memory device) {
  return device.is_host() ? make_cpu_learner(executable, options)
                          : make_cuda_learner(executable, options, device.cuda_ordinal);
}

template <typename Row>
void check_rows(const char* name, MatrixView<const Row> matrix, std::size_t columns,
                MatrixView<const Row> inputs) {
  if (matrix.columns != columns) {
    refuse("the ", name, " have ", matrix.columns, " columns, but the model needs ", columns);
  }
  if (matrix.rows != inputs.rows) {
    refuse("the ", name, " have ", matrix.rows, " rows, but the inputs have ", inputs.rows);
  }
  if (matrix.memory != inputs.memory) {
    refuse("the ", name, " are on ", where(matrix.memory), ", but the inputs are on ",
           where(inputs.memory));
  }
  if (matrix.data == nullptr && matrix.rows > 0 && columns > 0) {
    refuse("the ", name, " are a null pointer");
  }
}

template void check_rows(const char*, MatrixView<const float>, std::size_t,
                         MatrixView<const float>);
template void check_rows(const char*, MatrixView<const double>, std::size_t,
                         MatrixView<const double>);

}  // namespace dagmill
