add_library(cuda_on_cpu STATIC
  block.cpp execution_api.cpp graph_api.cpp library_api.cpp machine.cpp memory_api.cpp mma.cpp ptx.cpp)
dagmill_configure(cuda_on_cpu)
target_include_directories(cuda_on_cpu SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(cuda_on_cpu PRIVATE deps::boost_context)
# The scheduler's own state is shared by all fibers; only the kernels' accesses are to be checked.
set_source_files_properties(block.cpp mma.cpp PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")

dagmill_add_tests(harness harness_test.cpp LINK cuda_on_cpu SANITIZED)
