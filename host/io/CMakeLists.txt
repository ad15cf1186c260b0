dagmill_require(zlib)

dagmill_add_part(io
  dtype.cpp
  input_file.cpp
  npy.cpp
  output_file.cpp
  sparse.cpp)
target_link_libraries(dagmill_io PRIVATE deps::zlib)
target_link_libraries(dagmill PRIVATE "$<BUILD_INTERFACE:${DAGMILL_ZLIB_LIBRARY}>")
