# Finds third-party libraries, and gets those that are not installed, without root:
#   1. An installed copy is used.
#   2. Where there is apt, the distribution's package is unpacked into the build folder.
#   3. Elsewhere, a pinned upstream tag is fetched.
# DAGMILL_DOWNLOADS=OFF leaves only the first way.
#
# dagmill_require(<name>...) defines these targets in the calling folder:
#
#   hwy protozero cli11 fmt        deps::<name>, as headers only
#   zlib boost_context             deps::<name>
#   gtest                          GTest::gmock, GTest::gtest, GTest::gtest_main
#   benchmark                      benchmark::benchmark

include_guard()
include(FetchContent)

option(DAGMILL_DOWNLOADS "Download missing libraries into the build folder" ON)
set(DAGMILL_UNPACKED "${PROJECT_BINARY_DIR}/_deps/apt")
list(APPEND CMAKE_PREFIX_PATH "${DAGMILL_UNPACKED}/root/usr")

# Unpacks the packages, and those of their dependencies that match ALSO, where searches will look.
# It only warns if apt fails, since the upstream source may still be within reach.
function(_dagmill_unpack)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" ALSO "")
  set(packages ${arg_UNPARSED_ARGUMENTS})
  list(JOIN packages " " names)
  if(NOT DAGMILL_DOWNLOADS)
    message(FATAL_ERROR "A library is missing. Install ${names}, or set DAGMILL_DOWNLOADS=ON.")
  endif()
  find_program(DAGMILL_APT_GET apt-get)
  if(NOT DAGMILL_APT_GET)
    return()
  endif()
  message(STATUS "Not installed: ${names}. Unpacking into ${DAGMILL_UNPACKED} "
                 "(-DDAGMILL_DOWNLOADS=OFF forbids this)")

  # Private package lists, and none of the system's hooks: nothing outside the folder changes.
  set(dir "${DAGMILL_UNPACKED}")
  file(REMOVE_RECURSE "${dir}/debs")
  file(MAKE_DIRECTORY "${dir}/lists/partial" "${dir}/cache" "${dir}/debs" "${dir}/root")
  file(WRITE "${dir}/apt.conf"
    "Dir::State::Lists \"${dir}/lists\";\nDir::Cache \"${dir}/cache\";\n"
    "#clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n"
    "#clear APT::Update::Post-Invoke-Success;\n")
  get_property(updated GLOBAL PROPERTY DAGMILL_APT_UPDATED)
  if(NOT updated)
    execute_process(COMMAND "${DAGMILL_APT_GET}" -c "${dir}/apt.conf" update OUTPUT_QUIET ERROR_QUIET)
    set_property(GLOBAL PROPERTY DAGMILL_APT_UPDATED TRUE)
  endif()
  if(arg_ALSO)
    execute_process(COMMAND apt-cache -c "${dir}/apt.conf" depends --important ${packages}
                    OUTPUT_VARIABLE depends ERROR_QUIET)
    string(REGEX MATCHALL "${arg_ALSO}[^\n]*" packages "${depends}")
  endif()
  execute_process(COMMAND "${DAGMILL_APT_GET}" -c "${dir}/apt.conf" download ${packages}
                  WORKING_DIRECTORY "${dir}/debs" OUTPUT_QUIET ERROR_VARIABLE error
                  RESULT_VARIABLE failed)
  if(failed)
    message(WARNING "apt could not download ${names}: ${error}")
    return()
  endif()
  file(GLOB debs "${dir}/debs/*.deb")
  foreach(deb IN LISTS debs)
    execute_process(COMMAND dpkg-deb -x "${deb}" "${dir}/root" COMMAND_ERROR_IS_FATAL ANY)
  endforeach()
endfunction()

# Fetches a release from GitHub, and sets `source` to its folder. Further arguments go to
# FetchContent_Declare; `SOURCE_SUBDIR none` keeps the library's own CMake files out of the build.
function(_dagmill_fetch name repository tag)
  message(STATUS "Fetching ${repository} ${tag} (-DDAGMILL_DOWNLOADS=OFF forbids this)")
  FetchContent_Declare(${name} DOWNLOAD_EXTRACT_TIMESTAMP OFF SYSTEM ${ARGN}
    URL "https://github.com/${repository}/archive/refs/tags/${tag}.tar.gz")
  FetchContent_MakeAvailable(${name})
  set(source "${${name}_SOURCE_DIR}" PARENT_SCOPE)
endfunction()

function(_dagmill_headers name header package repository tag)
  set(variable DAGMILL_${name}_INCLUDE_DIR)
  find_path(${variable} ${header})
  if(NOT ${variable})
    _dagmill_unpack(${package})
    find_path(${variable} ${header})
  endif()
  if(NOT ${variable})
    _dagmill_fetch(${name} ${repository} ${tag} SOURCE_SUBDIR none)
    find_path(${variable} ${header} PATHS "${source}" PATH_SUFFIXES include
              NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH REQUIRED)
  endif()
  add_library(deps::${name} INTERFACE IMPORTED)
  target_include_directories(deps::${name} INTERFACE "${${variable}}")
endfunction()

# Every Linux system has the shared library, with or without the headers.
function(_dagmill_zlib)
  _dagmill_headers(zlib zlib.h zlib1g-dev madler/zlib v1.3.1)
  find_library(DAGMILL_ZLIB_LIBRARY NAMES libz.so.1 z REQUIRED)
  target_link_libraries(deps::zlib INTERFACE "${DAGMILL_ZLIB_LIBRARY}")
endfunction()

function(_dagmill_boost_context)
  foreach(attempt installed unpacked)
    find_path(DAGMILL_boost_context_INCLUDE_DIR boost/context/fiber.hpp)
    find_library(DAGMILL_boost_context_LIBRARY NAMES libboost_context.a boost_context)
    if(DAGMILL_boost_context_INCLUDE_DIR AND DAGMILL_boost_context_LIBRARY)
      add_library(deps::boost_context INTERFACE IMPORTED)
      target_include_directories(deps::boost_context INTERFACE "${DAGMILL_boost_context_INCLUDE_DIR}")
      target_link_libraries(deps::boost_context INTERFACE "${DAGMILL_boost_context_LIBRARY}")
      return()
    elseif(attempt STREQUAL installed)
      _dagmill_unpack(libboost-dev libboost-context-dev ALSO libboost)
    endif()
  endforeach()
endfunction()

function(_dagmill_gtest)
  find_package(GTest CONFIG QUIET)
  if(NOT TARGET GTest::gmock)
    _dagmill_unpack(libgtest-dev libgmock-dev)
    unset(GTest_DIR CACHE)
    find_package(GTest CONFIG QUIET)
  endif()
  if(NOT TARGET GTest::gmock)
    set(INSTALL_GTEST OFF)
    _dagmill_fetch(googletest google/googletest v1.14.0)
  endif()
endfunction()

function(_dagmill_benchmark)
  find_package(benchmark CONFIG QUIET)
  if(NOT TARGET benchmark::benchmark)
    _dagmill_unpack(libbenchmark-dev ALSO libbenchmark)
    find_package(benchmark CONFIG QUIET)
  endif()
  if(NOT TARGET benchmark::benchmark)
    set(BENCHMARK_ENABLE_TESTING OFF)
    set(BENCHMARK_ENABLE_INSTALL OFF)
    _dagmill_fetch(benchmark google/benchmark v1.8.3)
  endif()
endfunction()

function(dagmill_require)
  foreach(name IN LISTS ARGN)
    if(TARGET deps::${name})
      continue()
    elseif(name STREQUAL "hwy")
      _dagmill_headers(hwy hwy/highway.h libhwy-dev google/highway 1.0.3)
    elseif(name STREQUAL "protozero")
      _dagmill_headers(protozero protozero/pbf_reader.hpp libprotozero-dev mapbox/protozero v1.7.1)
    elseif(name STREQUAL "cli11")
      _dagmill_headers(cli11 CLI/CLI.hpp libcli11-dev CLIUtils/CLI11 v2.1.2)
    elseif(name STREQUAL "fmt")
      _dagmill_headers(fmt fmt/format.h libfmt-dev fmtlib/fmt 9.1.0)
      target_compile_definitions(deps::fmt INTERFACE FMT_HEADER_ONLY)
    else()
      cmake_language(CALL _dagmill_${name})
    endif()
  endforeach()
endfunction()
