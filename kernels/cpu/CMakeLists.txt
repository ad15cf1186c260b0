dagmill_require(hwy)

dagmill_add_part(cpu_kernels kernels.cpp)
target_link_libraries(dagmill_cpu_kernels PRIVATE deps::hwy)
# AVX-512, AVX2 and the compiler's baseline. Tiles need vectors whose size is known when compiling.
target_compile_definitions(dagmill_cpu_kernels PRIVATE HWY_DISABLE_PCLMUL_AES
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")
target_compile_options(dagmill_cpu_kernels PRIVATE -Wno-psabi -fno-math-errno
  $<$<CXX_COMPILER_ID:GNU>:-fpeel-loops>)  # Keeps small arrays of vectors in registers.
# Highway's own assertions, on in an unoptimized build, would need its library as well as its headers.
target_compile_definitions(dagmill_cpu_kernels PRIVATE HWY_IS_DEBUG_BUILD=0)
