# A user's project. It takes dagmill from the source folder DAGMILL_SOURCE, or else from an install.

cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(DAGMILL_SOURCE)
  add_subdirectory("${DAGMILL_SOURCE}" dagmill)
else()
  find_package(dagmill 0.1 REQUIRED)
endif()

add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE dagmill::dagmill)
