// What only the harness can show: failures of the device, leaks, and where the work goes.

#include <cuda_runtime_api.h>

#include "tests/conformance/mixed_networks.hpp"
#include "tests/conformance/simulated.hpp"

namespace dagmill::conformance {
namespace {

using cuda_on_cpu::Fault;

class Simulated : public OnTheHarness {
 protected:
  // Every kind of call, each checked against the reference.
  void use_everything(const Backend& backend) const {
    const Stack inputs{backend.rows(2 * 5, 4), 2};
    const Rows want = reference_outputs(model_, inputs[1]);
    Evaluator evaluator(Model(model_.architecture(), perturbed(model_, 1)), backend.options);
    evaluator.set_checkpoint(model_.checkpoint());
    EXPECT_TRUE(is_close(backend.evaluate(evaluator, inputs[1]), want, 1e-4));
    EXPECT_LT(backend.loss(evaluator, Loss::mse, inputs[1], want), 1e-8);

    const Rows thetas(MatrixView<const double>{model_.theta().data(), 2, model_.theta().size(), 0});
    EXPECT_TRUE(
        is_close(backend.evaluate({nullptr, &evaluator, thetas, {0, 1}}, inputs)[1], want, 1e-4));
    const Population population({pruned_mlp({{4, 3}}), model_}, backend.options);
    EXPECT_TRUE(is_close(backend.evaluate({&population}, inputs)[1], want, 1e-4));
  }

  // Makes each operation of the kind fail in turn. Returns how many of them ended in an error.
  int fail_each(Fault fault, const Backend& backend) const {
    const std::size_t held = cuda_on_cpu::usage().device_bytes;
    for (int errors = 0, successes = 0;; ++successes) {
      cuda_on_cpu::inject(fault, successes);
      try {
        use_everything(backend);
        // Less memory may be made do with, but nothing else may pass unseen.
        EXPECT_TRUE(fault == Fault::allocation || !cuda_on_cpu::fault_happened()) << successes;
      } catch (const DeviceError&) {
        ++errors;
      }
      // A kernel's fault ends the device's context, whose memory can then no longer be freed.
      const std::size_t now_held = cuda_on_cpu::usage().device_bytes;
      EXPECT_TRUE(now_held == held || fault == Fault::kernel) << "a leak after " << successes;
      if (cuda_on_cpu::fault_happened()) continue;
      cuda_on_cpu::inject(Fault::none);
      return errors;
    }
  }

  Model model_ = random_dag({.inputs = 4, .nodes = 8, .outputs = 3});
};

// The library keeps streams, events and pinned buffers between calls, as many as it has needed at
// once. A leak would add to them in every sweep.
TEST_F(Simulated, EachFailureIsADeviceErrorAndLeaksNothing) {
  for (const Backend& backend :
       {gpu(CudaKernel::shared_tile), gpu(CudaKernel::cached_tile), gpu(CudaKernel::wave),
        gpu(CudaKernel::generated), gpu(CudaKernel::cached_tile, {1})}) {
    const auto sweep = [&] {
      for (const Fault fault : {Fault::allocation, Fault::launch, Fault::copy, Fault::kernel}) {
        EXPECT_GT(fail_each(fault, backend), 0);
      }
      return std::pair(cuda_on_cpu::usage().pinned_bytes, cuda_on_cpu::usage().handles);
    };
    auto kept = sweep();
    int growths = 0;
    for (auto now = sweep(); now != kept && growths < 4; now = sweep(), ++growths) kept = now;
    EXPECT_LT(growths, 4);
  }
}

TEST_F(Simulated, StagesOutliveEachFailureAndLeakNothing) {
  const Model model = wide_convolution(2, 2, 1);
  Backend backend = gpu(CudaKernel::wave);
  backend.options.tuning.staging = Staging::staged;
  const Rows inputs = backend.rows(2, model.input_count());
  const Rows want = backend.evaluate(model, inputs);
  const std::size_t held = cuda_on_cpu::usage().device_bytes;
  for (const Fault fault : {Fault::allocation, Fault::launch, Fault::copy}) {
    for (int successes = 0; successes == 0 || cuda_on_cpu::fault_happened(); ++successes) {
      cuda_on_cpu::inject(fault, successes);
      try {
        EXPECT_TRUE(has_same_bits(backend.evaluate(model, inputs), want));
        EXPECT_TRUE(fault == Fault::allocation || !cuda_on_cpu::fault_happened()) << successes;
      } catch (const DeviceError&) {
        EXPECT_TRUE(cuda_on_cpu::fault_happened());
      }
      EXPECT_EQ(cuda_on_cpu::usage().device_bytes, held);
    }
  }
}

TEST_F(Simulated, LowMemoryMeansFewerFrames) {
  const Model model = wide_convolution(8, 8, 1);
  Backend backend = gpu(CudaKernel::shared_tile);
  backend.options.tuning.staging = Staging::staged;
  backend.options.tuning.racing = Racing::off;
  backend.rows_on_device = true;
  const Evaluator evaluator(model, backend.options);
  const Rows inputs = backend.rows(300, model.input_count());
  const auto launches_and_outputs = [&] {
    const std::size_t before = cuda_on_cpu::activity().launches[0];
    Rows outputs = backend.evaluate(evaluator, inputs);
    return std::pair(cuda_on_cpu::activity().launches[0] - before, outputs);
  };
  const auto [launches, want] = launches_and_outputs();
  EXPECT_LE(launches, evaluator.summary().stages + 3);

  // The frames of all rows take as much as the inputs and the outputs.
  const std::size_t row_bytes = (inputs.values().size() + want.values().size()) * sizeof(float);
  cuda_on_cpu::properties(0).memory_bytes = cuda_on_cpu::usage().device_bytes + row_bytes * 3 / 2;
  const auto [more_launches, got] = launches_and_outputs();
  EXPECT_GT(more_launches, launches);
  EXPECT_TRUE(has_same_bits(got, want));
}

TEST_F(Simulated, TrainingOutlivesEachFailureAndLeaksNothing) {
  const Backend backend = gpu();
  const Rows inputs = backend.rows(5, 4);
  const Rows targets = backend.rows(5, 3);
  const Rows want = backend.gradient(model_, inputs, targets).theta;
  const std::size_t held = cuda_on_cpu::usage().device_bytes;
  for (const Fault fault : {Fault::allocation, Fault::launch, Fault::copy}) {
    bool happened = true;
    for (int successes = 0; happened; ++successes) {
      EXPECT_EQ(cuda_on_cpu::usage().device_bytes, held);
      const Backpropagator backpropagator(model_, backend.options);
      const auto gradient = [&] {
        return backend.gradient(backpropagator, want.columns(), inputs, targets).theta;
      };
      Trainer trainer(model_, {}, backend.options);
      cuda_on_cpu::inject(fault, successes);
      try {
        gradient();
        backend.run_epoch(trainer, inputs, targets);
        EXPECT_TRUE(fault == Fault::allocation || !cuda_on_cpu::fault_happened()) << successes;
      } catch (const DeviceError&) {
        EXPECT_TRUE(std::ranges::equal(trainer.model().theta(), model_.theta()));
      }
      happened = cuda_on_cpu::fault_happened();
      cuda_on_cpu::inject(Fault::none);
      EXPECT_TRUE(has_same_bits(gradient(), want));
    }
  }
}

TEST_F(Simulated, AGradientHasTheSameBitsInLessMemory) {
  const Backend backend = gpu();
  const Model model = pruned_mlp({{9, 17, 3}});
  const Rows inputs = backend.rows(3001, 9);
  const Rows targets = backend.rows(3001, 3);
  const Backpropagator backpropagator(model, backend.options);
  const auto launches_and_gradient = [&] {
    const std::size_t before = cuda_on_cpu::activity().launches[0];
    Rows gradient = backend.gradient(backpropagator, model.theta().size(), inputs, targets).theta;
    return std::pair(cuda_on_cpu::activity().launches[0] - before, gradient);
  };
  const auto [launches, want] = launches_and_gradient();
  cuda_on_cpu::properties(0).memory_bytes = cuda_on_cpu::usage().device_bytes + 500'000;
  const auto [more_launches, got] = launches_and_gradient();
  EXPECT_GT(more_launches, launches);
  EXPECT_TRUE(has_same_bits(got, want));
}

TEST_F(Simulated, AnEvaluatorOutlivesAFailedCall) {
  const Backend backend = gpu();
  Evaluator evaluator(model_, backend.options);
  const Rows inputs = backend.rows(5, 4);
  const Rows want = backend.evaluate(evaluator, inputs);
  cuda_on_cpu::inject(Fault::launch);
  EXPECT_TRUE(refuses<DeviceError>([&] { return backend.evaluate(evaluator, inputs); }));
  cuda_on_cpu::inject(Fault::allocation);
  EXPECT_TRUE(refuses<DeviceError>([&] { evaluator.set_checkpoint(perturbed(model_, 1)); }));
  EXPECT_TRUE(has_same_bits(backend.evaluate(evaluator, inputs), want));
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

TEST_F(Simulated, LowMemoryMeansSmallerSlices) {
  const Model model = pruned_mlp({{30, 60, 20}, 0.2});
  const Stack inputs{random_rows<double>(700, 30), 3, true};
  for (const Backend& backend :
       {gpu(CudaKernel::shared_tile), gpu(CudaKernel::cached_tile), gpu(CudaKernel::wave)}) {
    cuda_on_cpu::properties(0) = {};
    const Population population({model, model, model}, backend.options);
    const Members members{&population, nullptr, {}, {1, 0, 1}};
    const Stack want = backend.evaluate(members, inputs);
    const Stack targets{Rows(700, 20), 3, true};
    const double loss = backend.loss(members, Loss::mse, inputs, targets)[2];

    // The rows alone take five times as much.
    cuda_on_cpu::properties(0).memory_bytes = cuda_on_cpu::usage().device_bytes + 50'000;
    EXPECT_TRUE(has_same_bits(backend.evaluate(members, inputs).rows, want.rows));
    EXPECT_NEAR(backend.loss(members, Loss::mse, inputs, targets)[2], loss, 1e-12);
    cuda_on_cpu::properties(0).memory_bytes = cuda_on_cpu::usage().device_bytes;
    EXPECT_TRUE(refuses<DeviceError>([&] { return backend.evaluate(members, inputs); }));
  }
}

TEST_F(Simulated, HostRowsStreamThroughInSeveralPieces) {
  const std::size_t before = cuda_on_cpu::activity().launches[0];
  EXPECT_TRUE(gpu().matches_reference(pruned_mlp({{250, 3}, 0.01}), 9001));
  EXPECT_GT(cuda_on_cpu::activity().launches[0] - before, 3);
}

TEST_F(Simulated, MemoryIsFlatOverManyCallsAndGenerations) {
  Backend backend = gpu(CudaKernel::cached_tile);
  const auto run = [&](int generations) {
    while (generations-- > 0) {
      backend.rows_on_device = generations % 2 == 1;
      use_everything(backend);
    }
    return cuda_on_cpu::usage();
  };
  const cuda_on_cpu::Usage warm = run(2);
  EXPECT_EQ(run(20), warm);
}

TEST_F(Simulated, TwoDevicesShareTheRowsAndTheCurrentOneIsKept) {
  for (const int current : {1, 0}) {
    cudaSetDevice(current);
    const cuda_on_cpu::Activity before = cuda_on_cpu::activity();
    use_everything(gpu(CudaKernel::automatic, {0, 1}));
    for (int ordinal = 0; ordinal < cuda_on_cpu::kDevices; ++ordinal) {
      EXPECT_GT(cuda_on_cpu::activity().launches[ordinal], before.launches[ordinal]);
    }
    int after = -1;
    cudaGetDevice(&after);
    EXPECT_EQ(after, current);
  }
}

TEST_F(Simulated, ACardWithLessSharedMemoryGetsAnotherKernel) {
  const Model model = scattered_net({1700, 1, 2});
  EXPECT_TRUE(gpu(CudaKernel::shared_tile, {0}).matches_reference(model, 3));
  EXPECT_TRUE(gpu(CudaKernel::automatic, {1}).matches_reference(model, 3));
  EXPECT_TRUE(refuses([&] { return gpu(CudaKernel::shared_tile, {1}).matches_reference(model, 3); },
                      "shared memory"));
}

TEST_F(Simulated, ACardWithoutTheMatrixInstructionsComputesExactly) {
  const Model model = pruned_mlp({{32, 32, 16}});
  Backend backend = gpu();
  const Rows inputs = backend.rows(9, 32);
  const Rows exact = backend.evaluate(model, inputs);
  backend.options.math = Math::fp16;
  EXPECT_FALSE(has_same_bits(backend.evaluate(model, inputs), exact));

  backend.options.device = Device::cuda({1});
  for (const CudaKernel kernel : {CudaKernel::automatic, CudaKernel::baked}) {
    backend.options.tuning.cuda_kernel = kernel;
    EXPECT_TRUE(has_same_bits(backend.evaluate(model, inputs), exact));
  }
}

TEST_F(Simulated, TheWavesOfManySlicesAreReplayedAsAGraph) {
  const Backend backend = gpu(CudaKernel::wave);
  const Model model = scattered_net({4096, 2, 2});
  const Evaluator evaluator(model, backend.options);
  const Rows inputs = backend.rows(4 * 32 + 5, model.input_count());
  Backend on_device = backend;
  on_device.rows_on_device = true;
  const Rows want = reference_outputs(model, inputs);
  EXPECT_TRUE(is_close(on_device.evaluate(evaluator, inputs), want, 1e-4));
  const auto before = std::pair(cuda_on_cpu::activity().graph_launches, cuda_on_cpu::usage());
  EXPECT_TRUE(is_close(on_device.evaluate(evaluator, inputs), want, 1e-4));
  EXPECT_EQ(cuda_on_cpu::activity().graph_launches - before.first, 5);
  EXPECT_EQ(cuda_on_cpu::usage(), before.second);
}

TEST_F(Simulated, TheWavesOfASmallBatchAreAGraphFromTheSecondCallOn) {
  Backend backend = gpu(CudaKernel::wave);
  backend.rows_on_device = true;
  const Evaluator evaluator(model_, backend.options);
  for (const std::size_t graph_launches : {0, 1, 1}) {
    const Rows inputs = backend.rows(3, 4, cuda_on_cpu::activity().calls);
    const std::size_t before = cuda_on_cpu::activity().graph_launches;
    EXPECT_TRUE(
        is_close(backend.evaluate(evaluator, inputs), reference_outputs(model_, inputs), 1e-4));
    EXPECT_EQ(cuda_on_cpu::activity().graph_launches - before, graph_launches);
  }
}

TEST_F(Simulated, SmallDenseLayersStageTheirWeightsForLargeBatches) {
  const Evaluator evaluator(pruned_mlp({{5, 15, 9, 3}}), gpu().options);
  EXPECT_NE(evaluator.describe_kernel(70001).find("staged"), std::string::npos);
  EXPECT_EQ(evaluator.describe_kernel(100).find("staged"), std::string::npos);
}

TEST_F(Simulated, APopulationTakesALaunchForEachSizeClass) {
  const Backend backend = gpu();
  std::vector<Model> models;
  for (std::uint64_t seed = 0; seed < 40; ++seed) models.push_back(generate("tiny", seed));
  const Population population(models, backend.options);
  const std::size_t before = cuda_on_cpu::activity().launches[0];
  EXPECT_EQ(backend.evaluate({&population}, {backend.rows(3, 8), 40, true}).members, 40);
  EXPECT_EQ(cuda_on_cpu::activity().launches[0] - before, 1);
}

TEST_F(Simulated, AutoLeavesCudaAloneForSmallCallsOnTheHost) {
  const std::size_t before = cuda_on_cpu::activity().calls;
  use_everything({"auto", {.precision = Precision::float32}});
  EXPECT_EQ(cuda_on_cpu::activity().calls, before);
}

TEST_F(Simulated, AutoTakesLargeCallsToAGpuUntilThatFails) {
  use_everything(gpu());  // CUDA has started, and so costs nothing more.
  const Backend backend{"auto", {.precision = Precision::float32, .threads = 1}};
  const Model model = radix_net();
  const Evaluator evaluator(model, backend.options);
  const Rows inputs = backend.rows(32, model.input_count());
  const Rows want = reference_outputs(model, inputs);
  const auto launches_of_a_call = [&] {
    const std::size_t before = cuda_on_cpu::activity().launches[0];
    EXPECT_TRUE(is_close(backend.evaluate(evaluator, inputs), want, 1e-4));
    return cuda_on_cpu::activity().launches[0] - before;
  };
  EXPECT_GT(launches_of_a_call(), 0);
  cuda_on_cpu::inject(Fault::launch);
  launches_of_a_call();
  EXPECT_TRUE(cuda_on_cpu::fault_happened());
  EXPECT_EQ(launches_of_a_call(), 0);
}

// The harness runs the first call only when the host waits, which is after the change.
TEST_F(Simulated, ACallInFlightKeepsItsCheckpointAndNobodyWaitsForIt) {
  Matrix<float> rows = random_rows<float>(1, 4 + 3);
  const Rows want = reference_outputs(model_, Rows(MatrixView<float>{rows.values().data(), 1, 4}));
  void* device = nullptr;
  cudaMalloc(&device, sizeof(float) * 7);
  cudaMemcpy(device, rows.values().data(), sizeof(float) * 7, cudaMemcpyHostToDevice);
  auto* const values = static_cast<float*>(device);

  const std::size_t waits = cuda_on_cpu::activity().device_waits;
  {
    Evaluator evaluator(model_, gpu().options);
    evaluator.evaluate(MatrixView<float>{values, 1, 4, 4, Memory::cuda()},
                       {values + 4, 1, 3, 3, Memory::cuda()});
    evaluator.set_checkpoint(perturbed(model_, 1));
  }
  EXPECT_EQ(cuda_on_cpu::activity().device_waits, waits);
  cudaMemcpy(rows.values().data(), device, sizeof(float) * 7, cudaMemcpyDeviceToHost);
  cudaFree(device);
  EXPECT_TRUE(is_close(Rows(MatrixView<float>{&rows(0, 4), 1, 3}), want, 1e-4));
}

}  // namespace
}  // namespace dagmill::conformance
