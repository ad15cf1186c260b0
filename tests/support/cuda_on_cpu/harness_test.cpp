// The harness is only of use if it catches mistakes, so each test here makes one.

#include "tests/support/cuda_on_cpu/harness.hpp"

#include <gtest/gtest.h>

#include <array>
#include <numeric>

#include "tests/support/cuda_on_cpu/device.hpp"
#include "tests/support/cuda_on_cpu/mma.hpp"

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

TEST_F(Harness, MultipliesFragmentsAsAnH100Does) {
  // Each lane's four sums in turn, recorded from the same kernel in both formats.
  constexpr std::array<int, 128> kRecorded = {
      88,   36,   18,  77,   -3,  65,  23,  -18,  5,  -20, -16, 51,  60,  -103, -52, -100,
      -91,  49,   -11, -113, 18,  -16, 8,   -15,  17, 30,  -16, 7,   -60, 33,   67,  -40,
      -84,  -111, 4,   6,    52,  18,  -15, -40,  40, 24,  55,  -9,  106, -112, 23,  -8,
      -163, -78,  4,   -46,  -26, 23,  -9,  -101, 11, 42,  -64, 52,  28,  111,  -70, 106,
      -103, -109, 100, 143,  -12, -77, -32, 80,   41, 3,   -87, 20,  32,  34,   -51, 40,
      -52,  95,   142, -15,  -35, 44,  82,  -77,  33, 1,   34,  -92, 21,  58,   -68, -49,
      -29,  -62,  170, 171,  126, -52, -34, 112,  43, 23,  -35, 7,   -42, -48,  -16, -67,
      76,   148,  -38, 66,   -25, 141, -14, -41,  -2, 8,   9,   21,  -22, 67,   -65, 60};
  for (const Half half : {Half::bfloat16, Half::float16}) {
    std::array<int, 128> sums{};
    run([&] {
      if (threadIdx.x >= 32) return;
      const auto word = [&](unsigned i) {
        const auto factor = [&](unsigned k) {
          return unsigned{round_to(half, k * k * 7 % 61 % 15 - 7.0F)};
        };
        return factor(threadIdx.x * 12 + i * 2) | factor(threadIdx.x * 12 + i * 2 + 1) << 16;
      };
      float c[4] = {0, 1, 2, 3};
      multiply_fragments(half, {word(0), word(1), word(2), word(3)}, {word(4), word(5)}, c);
      std::copy_n(c, 4, &sums[std::size_t{4} * threadIdx.x]);
    });
    EXPECT_EQ(sums, kRecorded);
  }
}

TEST(Halves, RoundToTheNearestAndOverflowToInfinity) {
  EXPECT_EQ(round_to(Half::float16, 65519), 0x7BFF);
  EXPECT_EQ(round_to(Half::float16, -65520), 0xFC00);
  EXPECT_EQ(round_to(Half::float16, 0x1.8p-24F), 2);
  EXPECT_EQ(round_to(Half::bfloat16, 1 + 0x1p-8F), 0x3F80);
  EXPECT_EQ(round_to(Half::bfloat16, 1 + 0x3p-8F), 0x3F82);
  EXPECT_EQ(widen(Half::float16, 0x8001), -0x1p-24F);
}

TEST_F(Harness, CatchesPtxThatReadsWhatItShouldNot) {
  const auto run_ptx = [&](const std::string& body) {
    const std::string text =
        ".entry k(.param .b8 call[8])\n.maxntid 1\n{\nld.param.u64 %row, [call+0];" + body + "\n}";
    cudaLibrary_t library = nullptr;
    cudaKernel_t kernel = nullptr;
    cudaLibraryLoadData(&library, text.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0);
    if (const cudaError_t status = cudaLibraryGetKernel(&kernel, library, "k")) return status;
    void* arguments[] = {&values_};
    cudaLaunchKernel(static_cast<const void*>(kernel), 1, 1, arguments, 0, stream_);
    return cudaStreamSynchronize(stream_);
  };
  EXPECT_EQ(run_ptx("mov.u32 %a, 7; st.global.f32 [%row+252], %a;"), cudaSuccess);
  EXPECT_EQ(download().back(), 7);
  EXPECT_EQ(run_ptx("frobnicate.f32 %a;"), cudaErrorInvalidPtx);
  EXPECT_DEATH(run_ptx("st.global.f32 [%row+0], %a;"), "not set");
  EXPECT_DEATH(run_ptx("ld.global.nc.f32 %a, [%row+256];"), "outside");
  EXPECT_DEATH(run_ptx("ld.global.nc.v2.f32 {%a, %b}, [%row+4];"), "misaligned");
  EXPECT_DEATH(run_ptx("ld.param.f32 %a, [call+8];"), "past its parameter");
}

TEST_F(Harness, CatchesAPageableSourceThatChangesBeforeItsCopy) {
  const auto overwrite_early = [&] {
    Row row{};
    cudaMemcpyAsync(values_, row.data(), sizeof row, cudaMemcpyHostToDevice, stream_);
    row[0] = 1;
    cudaStreamSynchronize(stream_);
  };
  EXPECT_DEATH(overwrite_early(), "pageable");
}

TEST_F(Harness, SpoilsACaptureForAnUnsafeCall) {
  const auto capture = [&](cudaStreamCaptureMode mode, const std::function<void()>& action) {
    cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal);
    cudaThreadExchangeStreamCaptureMode(&mode);
    action();
    cudaThreadExchangeStreamCaptureMode(&mode);
    cudaGraph_t graph = nullptr;
    const cudaError_t status = cudaStreamEndCapture(stream_, &graph);
    cudaGetLastError();
    return status == cudaSuccess && cudaGraphDestroy(graph) == cudaSuccess;
  };
  const auto wait_for_another = [] { cudaStreamSynchronize(nullptr); };
  EXPECT_FALSE(capture(cudaStreamCaptureModeGlobal, wait_for_another));
  EXPECT_TRUE(capture(cudaStreamCaptureModeRelaxed, wait_for_another));
  EXPECT_FALSE(capture(cudaStreamCaptureModeRelaxed, cudaDeviceSynchronize));
}

}  // namespace
}  // namespace cuda_on_cpu
