find_package(ZLIB REQUIRED)

dagmill_add_part(io
  dtype.cpp
  input_file.cpp
  npy.cpp
  output_file.cpp
  sparse.cpp)
target_link_libraries(dagmill_io PRIVATE ZLIB::ZLIB)
target_link_libraries(dagmill PRIVATE ZLIB::ZLIB)
