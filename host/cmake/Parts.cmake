# The library is made of parts, one for each folder, so that a test can link only those that it needs.

set(DAGMILL_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")
if(DAGMILL_FUZZ)
  set(DAGMILL_SANITIZE fuzzer-no-link,address,undefined)
endif()
if(DAGMILL_SANITIZE)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=${DAGMILL_SANITIZE};-fno-sanitize-recover=all>")
  add_link_options(-fsanitize=${DAGMILL_SANITIZE})
endif()

# The flags of all our own code. Contraction is off because every fused multiply-add is explicit.
# -O2 builds faster than Release's -O3, and also stands in where a parent project sets no build type.
function(dagmill_configure target)
  target_compile_features(${target} PRIVATE cxx_std_20)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/include")
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers;-ffp-contract=off>"
    "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<OR:$<CONFIG:Release>,$<CONFIG:>>>:-O2>")
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_EXTENSIONS OFF)
endfunction()

# Makes the object library dagmill_<name> from the sources, and adds it to the library.
function(dagmill_add_part name)
  add_library(dagmill_${name} OBJECT ${ARGN})
  dagmill_configure(dagmill_${name})
  target_sources(dagmill PRIVATE $<TARGET_OBJECTS:dagmill_${name}>)
endfunction()
