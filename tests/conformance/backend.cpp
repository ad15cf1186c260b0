#include "tests/conformance/backend.hpp"

#include <cctype>
#include <cstdlib>
#include <utility>

#include "tests/conformance/device_memory.hpp"

namespace dagmill::conformance {
namespace {

// A caller's array, with a margin at either end.
template <typename T>
class Array {
 public:
  Array(const Backend& backend, const Stack& stack) : matrices_(stack.shared ? 1 : stack.members) {
    const std::size_t rows = stack.rows.rows() / matrices_;
    const std::size_t stride = stack.rows.columns() + backend.padding;
    const std::size_t member_stride = rows * stride + backend.padding;
    offset_ = kMargin + backend.padding;
    storage_.assign(offset_ + matrices_ * member_stride + kMargin, static_cast<T>(kUntouched));
    view_ = {{storage_.data() + offset_, rows, stack.rows.columns(), stride},
             stack.members,
             stack.shared ? 0 : member_stride};
    const double* value = stack.rows.values().data();
    for_each_element([&](T& element) { element = static_cast<T>(*value++); });
    if (backend.rows_on_device) device_ = upload(storage_.data(), storage_.size() * sizeof(T));
  }
  Array(const Backend& backend, const Rows& rows) : Array(backend, Stack{rows}) {}

  [[nodiscard]] StackView<T> stack() const {
    StackView<T> view = view_;
    if (device_) view.first.data = static_cast<T*>(device_.get()) + offset_;
    if (device_) view.first.memory = Memory::cuda();
    return view;
  }
  [[nodiscard]] MatrixView<T> matrix() const { return stack().first; }

  Stack take() && {
    if (device_) download(storage_.data(), device_.get(), storage_.size() * sizeof(T));
    Stack stack{Rows(matrices_ * view_.first.rows, view_.first.columns), view_.members};
    double* value = stack.rows.values().data();
    for_each_element(
        [&](T& element) { *value++ = std::exchange(element, static_cast<T>(kUntouched)); });
    EXPECT_EQ(std::ranges::count(storage_, kUntouched), std::ssize(storage_))
        << "something outside the outputs was written";
    return stack;
  }

 private:
  static constexpr std::size_t kMargin = 64;

  template <typename Visit>
  void for_each_element(Visit visit) {
    for (std::size_t member = 0; member < matrices_; ++member) {
      for (std::size_t row = 0; row < view_.first.rows; ++row) {
        for (T& element : view_[member].row(row)) visit(element);
      }
    }
  }

  std::size_t matrices_;
  std::size_t offset_ = 0;
  std::vector<T> storage_;
  StackView<T> view_;
  std::shared_ptr<void> device_;
};

// Calls `action` with a function that places rows as the back end's caller would.
template <typename Action>
auto with_arrays(const Backend& backend, Action action) {
  if (backend.row_type.value_or(*backend.options.precision) == Precision::float32) {
    return action([&](const auto& rows) { return Array<float>(backend, rows); });
  }
  return action([&](const auto& rows) { return Array<double>(backend, rows); });
}

Call call_of(const Backend& backend, std::span<const std::uint8_t> active = {}) {
  return {.stream = backend.rows_on_device ? thread_stream() : nullptr,
          .active = active,
          .choice = backend.choice};
}

Rows untouched(std::size_t rows, std::size_t columns) {
  Rows matrix(rows, columns);
  std::ranges::fill(matrix.values(), kUntouched);
  return matrix;
}

std::vector<Backend> every_panel_kernel() {
  std::vector<Backend> backends;
  for (const Math math : {Math::bf16x3, Math::fp16}) {
    for (const CudaKernel kernel :
         {CudaKernel::shared_tile, CudaKernel::cached_tile, CudaKernel::wave}) {
      const Tuning tuning{.cuda_kernel = kernel,
                          .tile_bytes = 128 << (backends.size() + backends.size() / 3) % 3};
      backends.push_back({"cuda_" + std::string(to_string(kernel)) + "_" +
                              std::string(to_string(math)) + "_float32",
                          {Device::cuda(), Precision::float32, 0, tuning, math},
                          backends.size() % 2 == 0});
    }
  }
  return backends;
}

std::vector<Backend> every_kernel() {
  std::vector<Backend> backends;
  for (const std::string& set : instruction_sets()) {
    for (const int bytes : {1, 64, 256, 512}) {
      add_both_precisions(
          backends, "cpu_" + set + "_" + std::to_string(bytes),
          {.device = Device::cpu(), .tuning = {.instruction_set = set, .tile_bytes = bytes}});
    }
  }
  // Tile sizes take turns with the two places for rows.
  bool rows_on_device = false;
  for (const CudaKernel kernel :
       {CudaKernel::shared_tile, CudaKernel::cached_tile, CudaKernel::wave}) {
    rows_on_device = !rows_on_device;
    for (const int bytes : {64, 128, 256, 512}) {
      rows_on_device = !rows_on_device;
      add_both_precisions(
          backends, "cuda_" + std::string(to_string(kernel)) + "_" + std::to_string(bytes),
          {.device = Device::cuda(), .tuning = {.cuda_kernel = kernel, .tile_bytes = bytes}},
          rows_on_device);
    }
  }
  for (const CudaKernel kernel : {CudaKernel::row, CudaKernel::generated, CudaKernel::baked}) {
    add_both_precisions(backends, "cuda_" + std::string(to_string(kernel)),
                        {.device = Device::cuda(), .tuning = {.cuda_kernel = kernel}},
                        kernel != CudaKernel::baked);
  }
  std::ranges::copy(every_panel_kernel(), std::back_inserter(backends));
  return backends;
}

std::vector<Backend> every_device() {
  std::vector<Backend> backends;
  add_both_precisions(backends, "reference", {.device = Device::reference()});
  add_both_precisions(backends, "cpu", {.device = Device::cpu(), .threads = 3});
  add_both_precisions(backends, "auto", {});
  add_both_precisions(backends, "cuda_host_rows", {.device = Device::cuda()});
  add_both_precisions(backends, "cuda_device_rows", {.device = Device::cuda()}, true);
  add_both_precisions(backends, "cuda_by_auto", {}, true);
  if (cuda_devices().size() > 1) {
    add_both_precisions(backends, "cuda_two_devices", {.device = Device::cuda({1, 0})});
  }
  return backends;
}

std::vector<Backend> one_gpu() {
  std::vector<Backend> backends;
  add_both_precisions(backends, "cuda", {.device = Device::cuda()}, true);
  return backends;
}

std::string name_of(const testing::TestParamInfo<Backend>& info) { return info.param.name; }

}  // namespace

INSTANTIATE_TEST_SUITE_P(, EveryKernel, testing::ValuesIn(every_kernel()), name_of);
INSTANTIATE_TEST_SUITE_P(, EveryPanelKernel, testing::ValuesIn(every_panel_kernel()), name_of);
INSTANTIATE_TEST_SUITE_P(, OneGpu, testing::ValuesIn(one_gpu()), name_of);
INSTANTIATE_TEST_SUITE_P(, EveryDevice, testing::ValuesIn(every_device()), name_of);

void add_both_precisions(std::vector<Backend>& backends, const std::string& name, Options options,
                         bool rows_on_device) {
  for (const Precision precision : {Precision::float32, Precision::float64}) {
    options.precision = precision;
    std::string full_name = name + "_" + std::string(to_string(precision));
    std::ranges::replace_if(full_name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
    backends.push_back({full_name, options, rows_on_device});
  }
}

void PrintTo(const Backend& backend, std::ostream* stream) { *stream << backend.name; }

void BackendTest::SetUp() {
  if (!backend_.name.starts_with("cuda") || !cuda_devices().empty()) return;
  ASSERT_EQ(std::getenv("DAGMILL_REQUIRE_CUDA"), nullptr) << "there is no CUDA device";
  GTEST_SKIP() << "there is no CUDA device";
}

Rows slice(const Rows& rows, std::size_t first, std::size_t count) {
  return Rows(rows.view().slice(first, count));
}

Rows Stack::operator[](std::size_t member) const {
  const std::size_t count = rows.rows() / members;
  return shared ? rows : slice(rows, member * count, count);
}

Checkpoint perturbed(const Model& model, std::uint64_t seed) {
  const Rows noise = random_rows<double>(1, model.theta().size(), seed);
  std::vector<double> theta(model.theta().begin(), model.theta().end());
  for (std::size_t i = 0; i < theta.size(); ++i) {
    theta[i] = static_cast<float>(theta[i] * (1 + noise(0, i) / 4));
  }
  return Checkpoint(std::move(theta));
}

Rows Backend::rows(std::size_t count, std::size_t columns, std::uint64_t seed) const {
  Rows rows = random_rows<double>(count, columns, seed);
  if (!is_single() && row_type != Precision::float32) {
    for (double& value : rows.values()) value *= 0.999;
  }
  return rows;
}

testing::AssertionResult Backend::matches_reference(const Model& model, std::size_t count) const {
  const Rows inputs = rows(count, model.input_count(), count);
  return is_close(evaluate(model, inputs), reference_outputs(model, inputs), tolerance());
}

testing::AssertionResult Backend::agree(const Rows& got, const Rows& want) const {
  return options.math == Math::exact ? has_same_bits(got, want) : is_close(got, want, tolerance());
}

Rows Backend::evaluate(const Model& model, const Rows& inputs) const {
  return evaluate(Evaluator(model, options), inputs);
}

Rows Backend::evaluate(const Evaluator& evaluator, const Rows& inputs) const {
  return with_arrays(*this, [&](auto place) {
    auto outputs = place(untouched(inputs.rows(), evaluator.model().output_count()));
    const auto rows = place(inputs);
    evaluator.evaluate(rows.matrix(), outputs.matrix(), call_of(*this));
    return std::move(outputs).take().rows;
  });
}

Stack Backend::evaluate(const Members& members, const Stack& inputs) const {
  const Model model =
      members.population ? members.population->members()[0] : members.evaluator->model();
  return with_arrays(*this, [&](auto place) {
    auto outputs = place(
        Stack{untouched(inputs.members * inputs[0].rows(), model.output_count()), inputs.members});
    const auto rows = place(inputs);
    const auto checkpoints = place(members.checkpoints);
    const Call call = call_of(*this, members.active);
    if (members.population) {
      members.population->evaluate(rows.stack(), outputs.stack(), call);
    } else {
      members.evaluator->evaluate(checkpoints.matrix(), rows.stack(), outputs.stack(), call);
    }
    return std::move(outputs).take();
  });
}

double Backend::loss(const Evaluator& evaluator, Loss loss, const Rows& inputs,
                     const Rows& targets) const {
  return with_arrays(*this, [&](auto place) {
    return evaluator.loss(loss, place(inputs).matrix(), place(targets).matrix(), call_of(*this));
  });
}

std::vector<double> Backend::loss(const Members& members, Loss loss, const Stack& inputs,
                                  const Stack& targets) const {
  return with_arrays(*this, [&](auto place) {
    const Call call = call_of(*this, members.active);
    if (members.population) {
      return members.population->loss(loss, place(inputs).stack(), place(targets).stack(), call);
    }
    return members.evaluator->loss(loss, place(members.checkpoints).matrix(), place(inputs).stack(),
                                   place(targets).stack(), call);
  });
}

Gradients Backend::gradient(const Model& model, const Rows& inputs,
                            const Rows& output_gradients) const {
  return gradient(Backpropagator(model, options), model.theta().size(), inputs, output_gradients);
}

Gradients Backend::gradient(const Backpropagator& backpropagator, std::size_t parameters,
                            const Rows& inputs, const Rows& output_gradients) const {
  return with_arrays(*this, [&](auto place) {
    auto for_theta = place(untouched(1, parameters));
    auto for_inputs = place(untouched(inputs.rows(), inputs.columns()));
    backpropagator.gradient(place(inputs).matrix(), place(output_gradients).matrix(),
                            for_theta.matrix().row(0), for_inputs.matrix(), call_of(*this));
    return Gradients{std::move(for_theta).take().rows, std::move(for_inputs).take().rows};
  });
}

double Backend::run_epoch(Trainer& trainer, const Rows& inputs, const Rows& targets) const {
  return with_arrays(*this, [&](auto place) {
    return trainer.run_epoch(place(inputs).matrix(), place(targets).matrix(), call_of(*this));
  });
}

}  // namespace dagmill::conformance
