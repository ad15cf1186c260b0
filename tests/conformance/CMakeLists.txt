# One suite, compiled once and linked twice: to the library, and to the library's CUDA code on the
# harness.

add_library(conformance_suite OBJECT backend.cpp calls_test.cpp members_test.cpp numbers_test.cpp)
dagmill_configure_tests(conformance_suite)
if(NOT DAGMILL_SANITIZE)
  target_sources(conformance_suite PRIVATE definition_test.cpp)
endif()

if(DAGMILL_CUDA)
  dagmill_add_tests(conformance device_memory.cpp LINK conformance_suite dagmill CUDA::cudart_static)
else()
  dagmill_add_tests(conformance no_device_memory.cpp LINK conformance_suite dagmill)
endif()
