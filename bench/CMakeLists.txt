dagmill_require(benchmark cli11 fmt hwy)

add_library(dagmill_bench_support STATIC
  native/batch.cpp native/gradient.cpp native/peak.cpp native/spec.cpp native/trial.cpp native/workloads.cpp)
dagmill_configure(dagmill_bench_support)
target_link_libraries(dagmill_bench_support PUBLIC dagmill deps::fmt PRIVATE deps::hwy)
target_compile_definitions(dagmill_bench_support PRIVATE HWY_DISABLE_PCLMUL_AES)
if(DAGMILL_CUDA)
  target_sources(dagmill_bench_support PRIVATE native/gpu_cuda.cpp)
  target_link_libraries(dagmill_bench_support PRIVATE CUDA::cudart_static)
else()
  target_sources(dagmill_bench_support PRIVATE native/gpu_none.cpp)
endif()

# The programs look for shared libraries beside themselves, so that they can be copied with them.
function(dagmill_add_bench name)
  add_executable(dagmill_${name} native/${name}.cpp)
  dagmill_configure(dagmill_${name})
  target_link_libraries(dagmill_${name} PRIVATE dagmill_bench_support ${ARGN})
  set_target_properties(dagmill_${name} PROPERTIES BUILD_RPATH $ORIGIN)
endfunction()

dagmill_add_bench(suite benchmark::benchmark)
dagmill_add_bench(sweep deps::cli11)
dagmill_add_bench(export)
add_library(mkl_any_vendor MODULE native/mkl_any_vendor.cpp)
add_custom_target(benchmarks DEPENDS dagmill_suite dagmill_sweep dagmill_export mkl_any_vendor)

if(DAGMILL_TESTS)
  add_test(NAME bench_workloads COMMAND dagmill_sweep --device cpu
    radix:width=64,rows=70 scattered:width=64,rows=70 dense:density=0.2,rows=70 tiny:rows=70
    conv:side=16,rows=70 encoder:tokens=3,rows=70 population:members=3 checkpoints:members=3
    circuit:width=64,rows=70 chain:layers=2,rows=70 small:rows=70 challenge:layers=3,rows=70)
endif()
