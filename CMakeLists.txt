cmake_minimum_required(VERSION 3.25)
project(dagmill VERSION 0.1.0 LANGUAGES CXX
  DESCRIPTION "Evaluates feed-forward networks, given as DAGs of weighted edges, over large batches")

option(DAGMILL_TESTS "Build the tests" OFF)
option(DAGMILL_INSTALL "Add the rules for cmake --install" ${PROJECT_IS_TOP_LEVEL})
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/host/cmake")
include(GNUInstallDirs)
include(Dependencies)
include(Parts)

add_library(dagmill STATIC)
add_library(dagmill::dagmill ALIAS dagmill)
target_compile_features(dagmill PUBLIC cxx_std_20)
target_include_directories(dagmill PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)

add_subdirectory(host/graph)
add_subdirectory(host/layers)
add_subdirectory(host/reference)
add_subdirectory(host/generate)
add_subdirectory(host/io)

if(DAGMILL_INSTALL)
  include(Install)
endif()
if(DAGMILL_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
