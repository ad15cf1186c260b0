dagmill_require(gtest)

# One executable for each area. Tests are compiled without optimization, which builds them faster.
function(dagmill_add_tests name)
  add_executable(${name}_tests ${ARGN})
  dagmill_configure(${name}_tests)
  target_compile_options(${name}_tests PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
  target_compile_definitions(${name}_tests PRIVATE DAGMILL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(${name}_tests PRIVATE dagmill GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_tests)
endfunction()

add_subdirectory(io)
add_subdirectory(cli)
