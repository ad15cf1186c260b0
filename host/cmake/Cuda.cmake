# Turns DAGMILL_CUDA on where there is nvcc.

if(NOT DEFINED DAGMILL_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
endif()
if(CMAKE_CUDA_COMPILER)
  set(has_nvcc ON)
endif()
option(DAGMILL_CUDA "Build the CUDA back end" ${has_nvcc})

if(DAGMILL_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES 80-real 90)  # Machine code for both, and PTX for later GPUs.
  endif()
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
elseif(DAGMILL_TESTS)
  find_package(CUDAToolkit QUIET)  # The tests run the CUDA code on the CPU, which needs no GPU.
endif()
