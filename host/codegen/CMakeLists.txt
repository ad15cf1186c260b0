# Needs nvcc, for the maths library, but no GPU.
set(maths "${CMAKE_CURRENT_BINARY_DIR}/maths")
set(source "${PROJECT_SOURCE_DIR}/kernels/cuda/maths.cu")
if(CMAKE_CUDA_HOST_COMPILER)
  set(host_compiler "-ccbin=${CMAKE_CUDA_HOST_COMPILER}")
endif()
add_custom_command(OUTPUT "${maths}.inc"
  COMMAND "${CUDAToolkit_NVCC_EXECUTABLE}" ${host_compiler} -ptx -rdc=true -arch=compute_75
          -fmad=false "-I${PROJECT_SOURCE_DIR}" "${source}" -o "${maths}.ptx"
  COMMAND "${CMAKE_COMMAND}" "-DIN=${maths}.ptx" "-DOUT=${maths}.inc"
          -P "${CMAKE_CURRENT_SOURCE_DIR}/embed_maths.cmake"
  DEPENDS "${source}" "${PROJECT_SOURCE_DIR}/kernels/maths.hpp" embed_maths.cmake
  VERBATIM)

dagmill_require(fmt)
add_library(dagmill_codegen OBJECT listing.cpp order.cpp ptx.cpp trace.cpp "${maths}.inc")
dagmill_configure(dagmill_codegen)
target_include_directories(dagmill_codegen PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(dagmill_codegen PRIVATE deps::fmt)
if(DAGMILL_CUDA)
  target_sources(dagmill PRIVATE $<TARGET_OBJECTS:dagmill_codegen>)
endif()
