# One suite, compiled once and linked twice: to the library as it ships, and to the library's CUDA
# code on the harness.

add_library(conformance_suite OBJECT
  backend.cpp calls_test.cpp classes_test.cpp gradient_test.cpp members_test.cpp mixed_networks.cpp
  numbers_test.cpp panels_test.cpp stages_test.cpp ways_test.cpp weights_test.cpp)
dagmill_configure_tests(conformance_suite)

if(DAGMILL_SANITIZE)
  # Only the parts that compute, and io for the names of columns, to keep the build short.
  set(library graph reference layers generate io compile compile_gradients compile_stages cpu_kernels
    runtime train)
  list(TRANSFORM library PREPEND dagmill_)
else()
  target_sources(conformance_suite PRIVATE definition_test.cpp)
  set(library dagmill)
endif()

if(DAGMILL_CUDA)
  dagmill_add_tests(conformance device_memory.cpp LINK conformance_suite dagmill)
  target_include_directories(conformance_tests SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
elseif(NOT TARGET cuda_on_cpu AND DAGMILL_SANITIZE)
  dagmill_add_tests(conformance no_device_memory.cpp SANITIZED
    LINK conformance_suite ${library} dagmill_no_cuda)
else()
  dagmill_add_tests(conformance no_device_memory.cpp LINK conformance_suite dagmill)
endif()

dagmill_add_tests(scale scale_test.cpp)

if(NOT TARGET cuda_on_cpu)
  return()
endif()

# Compiles a target's CUDA sources with the host compiler, for the harness.
function(compile_for_harness target)
  dagmill_configure(${target})
  get_target_property(sources ${target} SOURCES)
  set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX)
  target_include_directories(${target} BEFORE PRIVATE ../support/cuda_on_cpu/shadow)
  list(TRANSFORM CUDAToolkit_INCLUDE_DIRS APPEND /cccl OUTPUT_VARIABLE thrust)
  target_include_directories(${target} SYSTEM PRIVATE ${thrust})
  target_compile_definitions(${target} PRIVATE THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP)
  target_compile_options(${target} PRIVATE -Wno-unknown-pragmas -fno-strict-aliasing)
  target_link_libraries(${target} PRIVATE cuda_on_cpu)
endfunction()

file(GLOB kernels CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/kernels/cuda/*.cu")
list(FILTER kernels EXCLUDE REGEX "maths.cu$")
add_library(simulated_kernels STATIC ${kernels})
compile_for_harness(simulated_kernels)

# As objects, these take the place of the library's own.
file(GLOB backend CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/host/runtime/cuda/*.cpp")
add_library(simulated_backend OBJECT ${backend} device_memory.cpp)
compile_for_harness(simulated_backend)
set(simulated conformance_suite simulated_backend dagmill_codegen simulated_kernels cuda_on_cpu ${library})

add_executable(simulated_tests faults_test.cpp scripted_test.cpp)
if(NOT DAGMILL_SANITIZE)
  target_sources(simulated_tests PRIVATE imports_test.cpp)
endif()
target_link_libraries(simulated_tests PRIVATE ${simulated})
dagmill_configure_tests(simulated_tests)
add_dependencies(sanitized_tests simulated_tests)

# Under a sanitizer, this one binary checks the CPU back end too.
if(DAGMILL_SANITIZE)
  # A CPU kernel runs on one thread, so TSan need not see each in turn.
  set(others *cuda*:Simulated*)
  if(DAGMILL_SANITIZE MATCHES thread)
    string(APPEND others :EveryKernel*)
  endif()
  add_test(NAME conformance_cpu COMMAND simulated_tests --gtest_filter=-${others})
  set_tests_properties(conformance_cpu PROPERTIES LABELS sanitized)
  set(seeds 0)
else()
  set(seeds 0 1 2)
endif()
# Fibers are slow under TSan, so it gets each kernel at one tile size, and the tests of threads.
set(filter *cuda*:Simulated*)
if(DAGMILL_SANITIZE MATCHES thread)
  set(filter */cuda_*_128_float32:*AnyBatchSize/cuda_row_float32:*MathSays/cuda*fp16*:SimulatedRace*:*Threads*/cuda*float32:*Masks*/cuda_host*float32)
endif()
foreach(seed IN LISTS seeds)
  add_test(NAME simulated_${seed} COMMAND simulated_tests --gtest_filter=${filter})
  set_tests_properties(simulated_${seed} PROPERTIES
    ENVIRONMENT "DAGMILL_HARNESS_SEED=${seed};DAGMILL_REQUIRE_CUDA=1" LABELS sanitized)
endforeach()

# For plant_bugs.sh: the float32 and stage kernels from a copy of their sources, which it changes.
set(planted "${CMAKE_CURRENT_BINARY_DIR}/planted")
set(planted_sources "${planted}/kernels/cuda/float32.cu" "${planted}/kernels/cuda/stages.cu")
set_source_files_properties(${planted_sources} PROPERTIES GENERATED ON)
add_executable(planted_tests EXCLUDE_FROM_ALL ${planted_sources})
target_link_libraries(planted_tests PRIVATE ${simulated} GTest::gtest_main)
target_include_directories(planted_tests PRIVATE "${planted}")
compile_for_harness(planted_tests)
target_compile_options(planted_tests PRIVATE -O0)
