dagmill_add_part(cuda_kernels float32.cu float64.cu patches.cu stages.cu steps.cu)
# CMake 3.25 does not know CUDA_STANDARD 20. With -fmad=false, every fused multiply-add is explicit.
target_compile_options(dagmill_cuda_kernels PRIVATE
  -std=c++20 -fmad=false --expt-relaxed-constexpr --extended-lambda
  -Xfatbin=-compress-all  # Machine code too, which otherwise is most of each binary.
  -diag-suppress=554)  # About conversions that a requires-clause rules out.
