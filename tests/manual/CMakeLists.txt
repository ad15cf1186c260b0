# The manual's C++ blocks, as one test a page. tests/python/test_manual.py runs the other blocks.
file(GLOB pages CONFIGURE_DEPENDS
  "${PROJECT_SOURCE_DIR}/README.md" "${PROJECT_SOURCE_DIR}/docs/*.md")
set(source "${CMAKE_CURRENT_BINARY_DIR}/manual_test.cpp")
add_custom_command(OUTPUT "${source}"
  COMMAND "${CMAKE_COMMAND}" "-DPAGES=${pages}" "-DOUTPUT=${source}"
          -P "${CMAKE_CURRENT_SOURCE_DIR}/extract.cmake"
  DEPENDS ${pages} extract.cmake
  VERBATIM)
dagmill_add_tests(manual "${source}")
target_compile_options(manual_tests PRIVATE -Wno-unused)
