// The harness is only of use if it catches mistakes, so each test here makes one.

#include "tests/support/cuda_on_cpu/harness.hpp"

#include <gtest/gtest.h>

#include <array>
#include <numeric>

#include "tests/support/cuda_on_cpu/device.hpp"

namespace cuda_on_cpu {
namespace {

constexpr unsigned kThreads = 64;
using Row = std::array<int, kThreads>;

template <unsigned kBound>
__global__ void __launch_bounds__(kBound) reverse(int* values, bool barrier) {
  int* const shared = static_cast<int*>(shared_memory());
  shared[threadIdx.x] = static_cast<int>(threadIdx.x);
  if (barrier) __syncthreads();
  values[threadIdx.x] = shared[blockDim.x - 1 - threadIdx.x];
}

class Harness : public testing::Test {
 protected:
  Harness() {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    cudaMalloc(&values_, sizeof(Row));
    cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking);
  }
  ~Harness() override {
    inject(Fault::none);
    cudaFree(values_);
    cudaStreamDestroy(stream_);
  }

  cudaError_t launch_reverse(dim3 grid = 1, dim3 block = kThreads, std::size_t shared = sizeof(Row),
                             bool barrier = true) {
    return launch(kernel_, grid, block, shared, stream_,
                  [=, values = values_] { reverse<2 * kThreads>(values, barrier); });
  }
  void run(std::function<void()> thread, unsigned blocks = 1) {
    ASSERT_EQ(launch(kernel_, blocks, kThreads, sizeof(Row), stream_, std::move(thread)),
              cudaSuccess);
    cudaStreamSynchronize(stream_);
  }
  Row download() {
    Row row{};
    cudaMemcpyAsync(row.data(), values_, sizeof row, cudaMemcpyDeviceToHost, stream_);
    cudaStreamSynchronize(stream_);
    return row;
  }
  static Row reversed() {
    Row row;
    std::iota(row.rbegin(), row.rend(), 0);
    return row;
  }

  const void* kernel_ = reinterpret_cast<const void*>(&reverse<2 * kThreads>);
  int* values_ = nullptr;
  cudaStream_t stream_ = nullptr;
};

TEST_F(Harness, RunsBarriersAndShuffles) {
  ASSERT_EQ(launch_reverse(), cudaSuccess);
  EXPECT_EQ(download(), reversed());
  run([&] {
    int sum = values_[threadIdx.x];
    for (unsigned lanes = 16; lanes > 0; lanes /= 2) sum += __shfl_xor_sync(~0U, sum, lanes);
    values_[threadIdx.x] = sum;
  });
  EXPECT_EQ(download().back(), 31 * 32 / 2);
}

#ifdef __SANITIZE_THREAD__
TEST_F(Harness, ShowsRacesWithinAndBetweenBlocks) {
  const auto race_in_block = [&] {
    launch_reverse(1, kThreads, sizeof(Row), false);
    std::exit(cudaStreamSynchronize(stream_));
  };
  const auto race_between_blocks = [&] {
    run([&] { __syncthreads(), ++values_[threadIdx.x]; }, 2);
    std::exit(0);
  };
  EXPECT_DEATH(race_in_block(), "data race");
  EXPECT_DEATH(race_between_blocks(), "data race");
}
#else
TEST_F(Harness, GivesJunkWithoutTheBarrier) {
  launch_reverse(1, kThreads, sizeof(Row), false);
  EXPECT_NE(download(), reversed());
}
#endif

TEST_F(Harness, StopsAtUndefinedBehaviour) {
  const auto diverge = [] { cuda_on_cpu::sync_block(threadIdx.x < 32 ? 1 : 2); };
  const auto leave_lanes_waiting = [] { threadIdx.x % 2 == 0 ? __syncwarp() : __syncthreads(); };
  const auto overrun_shared = [] { static_cast<int*>(shared_memory())[threadIdx.x + 1] = 0; };
  EXPECT_DEATH(run(diverge), "different barriers");
  EXPECT_DEATH(run(leave_lanes_waiting), "never come");
  EXPECT_DEATH(run(overrun_shared), "");
  EXPECT_DEATH(*static_cast<volatile int*>(values_) = 0, "");
#ifdef __SANITIZE_ADDRESS__
  EXPECT_DEATH(run([&] { values_[threadIdx.x + 1] = 0; }), "use-after-poison");
#endif
}

TEST_F(Harness, EnforcesLaunchLimits) {
  EXPECT_EQ(launch_reverse(0), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch_reverse({1, 65536}), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch_reverse(1, 1025), cudaErrorInvalidConfiguration);
#if defined(__x86_64__) && !defined(__clang__)
  EXPECT_EQ(launch_reverse(1, 2 * kThreads + 1), cudaErrorInvalidValue);
#endif
  EXPECT_EQ(launch_reverse(1, kThreads, 49 << 10), cudaErrorInvalidValue);
  cudaFuncSetAttribute(kernel_, cudaFuncAttributeMaxDynamicSharedMemorySize, 49 << 10);
  EXPECT_EQ(launch_reverse(1, kThreads, 49 << 10), cudaSuccess);
  cudaSetDevice(1);
  EXPECT_EQ(launch_reverse(), cudaErrorInvalidResourceHandle);
  cudaSetDevice(0);
}

TEST_F(Harness, RunsWorkOnlyWhenTheHostWaits) {
  Row row{};
  launch_reverse();
  cudaMemcpyAsync(row.data(), values_, sizeof row, cudaMemcpyDeviceToHost, stream_);
  EXPECT_EQ(row, Row{});
  cudaEvent_t event = nullptr;
  cudaEventCreateWithFlags(&event, 0);
  cudaEventRecord(event, stream_);
  cudaStreamWaitEvent(nullptr, event);
  cudaEventDestroy(event);
  cudaStreamSynchronize(nullptr);
  EXPECT_EQ(row, reversed());
}

TEST_F(Harness, InjectsFaultsAndCountsWhatIsHeld) {
  const Usage before = usage();
  void* first = nullptr;
  void* second = nullptr;
  inject(Fault::allocation, 1);
  EXPECT_EQ(cudaMallocAsync(&first, 100, stream_), cudaSuccess);
  EXPECT_FALSE(fault_happened());
  EXPECT_EQ(cudaMallocHost(&second, 100), cudaErrorMemoryAllocation);
  EXPECT_TRUE(fault_happened());
  EXPECT_EQ(usage().device_bytes, before.device_bytes + 100);
  cudaFreeAsync(first, stream_);
  EXPECT_EQ(usage(), before);

  inject(Fault::kernel);
  EXPECT_EQ(launch_reverse(), cudaSuccess);
  EXPECT_EQ(cudaStreamSynchronize(stream_), cudaErrorIllegalAddress);
  EXPECT_EQ(cudaMalloc(&second, 100), cudaErrorIllegalAddress);
}

}  // namespace
}  // namespace cuda_on_cpu
