# The Python package. A plain build lays it out whole in <build>/python, ready for PYTHONPATH.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "The Python package needs nanobind: ${Python_EXECUTABLE} -m pip install nanobind")
endif()
find_package(nanobind CONFIG REQUIRED)

set(package "${PROJECT_BINARY_DIR}/python/dagmill")

nanobind_add_module(dagmill_core NB_DOMAIN dagmill NB_SUPPRESS_WARNINGS
  binding/builder.cpp
  binding/columns.cpp
  binding/evaluator.cpp
  binding/genomes.cpp
  binding/layers.cpp
  binding/model.cpp
  binding/module.cpp
  binding/plain_call.cpp
  binding/training.cpp
  binding/view.cpp)
set_target_properties(dagmill_core PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY "${package}")
target_include_directories(dagmill_core PRIVATE "${PROJECT_SOURCE_DIR}")
target_compile_options(dagmill_core PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
set_property(SOURCE binding/module.cpp PROPERTY COMPILE_DEFINITIONS DAGMILL_VERSION="${PROJECT_VERSION}")
target_link_libraries(dagmill_core PRIVATE dagmill)
# Our copies of the CUDA and C++ runtimes must never be mixed with another module's.
target_link_options(dagmill_core PRIVATE LINKER:--exclude-libs,ALL LINKER:-Bsymbolic)

nanobind_add_stub(dagmill_core_stub MODULE _core OUTPUT "${package}/_core.pyi"
  MARKER_FILE "${package}/py.typed" PYTHON_PATH "${package}" DEPENDS dagmill_core)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/dagmill" dagmill/*.py)
set(copies)
foreach(name IN LISTS sources)
  set(source "${CMAKE_CURRENT_SOURCE_DIR}/dagmill/${name}")
  add_custom_command(OUTPUT "${package}/${name}" DEPENDS "${source}"
    COMMAND "${CMAKE_COMMAND}" -E copy "${source}" "${package}/${name}")
  list(APPEND copies "${package}/${name}")
endforeach()
add_custom_target(dagmill_python ALL DEPENDS dagmill_core_stub ${copies})

if(SKBUILD)
  install(TARGETS dagmill_core LIBRARY DESTINATION dagmill)
  install(FILES "${package}/_core.pyi" "${package}/py.typed" DESTINATION dagmill)
  # The program itself goes on PATH, so that it starts without Python.
  install(TARGETS dagmill_command RUNTIME DESTINATION "${SKBUILD_SCRIPTS_DIR}")

  # A wheel may be installed where the C++ runtime is older than the compiler's.
  include(CheckLinkerFlag)
  check_linker_flag(CXX -static-libstdc++ DAGMILL_HAS_STATIC_LIBSTDCXX)
  if(DAGMILL_HAS_STATIC_LIBSTDCXX)
    target_link_options(dagmill_core PRIVATE -static-libstdc++)
    target_link_options(dagmill_command PRIVATE -static-libstdc++)
  endif()
endif()
