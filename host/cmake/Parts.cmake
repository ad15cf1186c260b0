# The library is made of parts, one for each folder, so that a test can link only those that it needs.

# The flags of all our own code. Contraction is off because every fused multiply-add is explicit.
function(dagmill_configure target)
  target_compile_features(${target} PRIVATE cxx_std_20)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/include")
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers;-ffp-contract=off>")
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_EXTENSIONS OFF)
endfunction()

# Makes the object library dagmill_<name> from the sources, and adds it to the library.
function(dagmill_add_part name)
  add_library(dagmill_${name} OBJECT ${ARGN})
  dagmill_configure(dagmill_${name})
  target_sources(dagmill PRIVATE $<TARGET_OBJECTS:dagmill_${name}>)
endfunction()
