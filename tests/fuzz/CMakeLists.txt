# libFuzzer targets, one for each parser:
#
#   cmake -B build-fuzz -DCMAKE_CXX_COMPILER=clang++ -DDAGMILL_FUZZ=ON -DDAGMILL_CUDA=OFF
#   cmake --build build-fuzz --target run_fuzz_csv
#
# A finding is left in the build folder, as crash-*, oom-* or timeout-*. Without DAGMILL_FUZZ each
# target is an ordinary test, which reads its seeds.

set(DAGMILL_FUZZ_SECONDS 600 CACHE STRING "How long each run_fuzz_* target runs")

add_library(replay_seeds OBJECT EXCLUDE_FROM_ALL replay_seeds.cpp)
dagmill_configure(replay_seeds)

# Builds fuzz_<name> from <name>.cpp and the library's parts in PARTS. run_fuzz_<name> runs it,
# starting from seeds/<name> and any folders in SEEDS.
function(dagmill_add_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "PARTS;SEEDS")
  list(TRANSFORM arg_PARTS PREPEND dagmill_)
  add_executable(fuzz_${name} ${name}.cpp)
  dagmill_configure(fuzz_${name})
  target_link_libraries(fuzz_${name} PRIVATE ${arg_PARTS})
  if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/seeds/${name}")
    list(APPEND arg_SEEDS "${CMAKE_CURRENT_SOURCE_DIR}/seeds/${name}")
  endif()
  if(NOT DAGMILL_FUZZ)
    target_link_libraries(fuzz_${name} PRIVATE replay_seeds)
    target_compile_options(fuzz_${name} PRIVATE -O0)
    add_test(NAME fuzz_${name} COMMAND fuzz_${name} ${arg_SEEDS})
    return()
  endif()
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_custom_target(run_fuzz_${name} USES_TERMINAL
    COMMAND ${CMAKE_COMMAND} -E make_directory corpus/${name}
    COMMAND fuzz_${name} -max_total_time=${DAGMILL_FUZZ_SECONDS} -timeout=10 -rss_limit_mb=2048
            corpus/${name} ${arg_SEEDS})
endfunction()

dagmill_add_fuzzer(csv PARTS graph io)
dagmill_add_fuzzer(npy PARTS graph io)
dagmill_add_fuzzer(sparse PARTS graph io)

foreach(name architecture checkpoint neat wann)
  dagmill_add_fuzzer(${name} PARTS graph io layers onnx models draw reference
    SEEDS "${PROJECT_SOURCE_DIR}/tests/models/samples")
endforeach()
dagmill_add_fuzzer(onnx PARTS graph io layers onnx reference)
