dagmill_require(gtest)

# What the sanitizer presets build.
add_custom_target(sanitized_tests)

# Tests are compiled without optimization, which builds them faster.
function(dagmill_configure_tests target)
  dagmill_configure(${target})
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
  target_compile_definitions(${target} PRIVATE DAGMILL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(${target} PRIVATE GTest::gmock GTest::gtest_main)
endfunction()

# Makes the executable <name>_tests from the sources. It links the whole library, or what follows
# LINK. SANITIZED adds it to the sanitizer presets.
function(dagmill_add_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 arg SANITIZED "" LINK)
  if(NOT arg_LINK)
    set(arg_LINK dagmill)
  endif()
  add_executable(${name}_tests ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name}_tests PRIVATE ${arg_LINK})
  dagmill_configure_tests(${name}_tests)
  add_test(NAME ${name} COMMAND ${name}_tests)
  if(arg_SANITIZED)
    add_dependencies(sanitized_tests ${name}_tests)
    set_tests_properties(${name} PROPERTIES LABELS sanitized)
  endif()
endfunction()

# The harness needs the CUDA toolkit's headers, but neither its compiler nor a GPU.
find_package(CUDAToolkit QUIET)
if(CUDAToolkit_FOUND)
  dagmill_require(boost_context)
endif()
if(TARGET deps::boost_context)
  add_subdirectory(support/cuda_on_cpu)
else()
  message(STATUS "Without the CUDA toolkit and Boost.Context, the CUDA code is not tested on the CPU")
endif()

add_test(NAME includes COMMAND "${CMAKE_COMMAND}" -P "${CMAKE_CURRENT_SOURCE_DIR}/includes.cmake")
add_subdirectory(graph)
add_subdirectory(compile)
add_subdirectory(conformance)
add_subdirectory(io)
add_subdirectory(cli)
add_subdirectory(layers)
add_subdirectory(onnx)
add_subdirectory(models)
add_subdirectory(manual)
