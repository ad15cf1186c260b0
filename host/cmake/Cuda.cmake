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
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)  # Machine code for each, and PTX for later GPUs.
    enable_language(CUDA)
    # A driver that is older than the toolkit refuses that PTX, so this machine's own cards get
    # machine code too, if the toolkit knows them.
    execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --list-gpu-code OUTPUT_VARIABLE known)
    foreach(card IN LISTS CMAKE_CUDA_ARCHITECTURES_NATIVE)
      string(REGEX MATCH "^[0-9]+" number "${card}")
      if(number AND known MATCHES "sm_${number}\n" AND NOT number MATCHES "^(75|8[069]|90)$")
        list(APPEND CMAKE_CUDA_ARCHITECTURES ${number}-real)
      endif()
    endforeach()
  else()
    enable_language(CUDA)
  endif()
  find_package(CUDAToolkit REQUIRED)
elseif(DAGMILL_TESTS)
  find_package(CUDAToolkit QUIET)  # The tests run the CUDA code on the CPU, which needs no GPU.
endif()
