dagmill_require(zlib)

dagmill_add_part(io
  alignment.cpp
  category_writer.cpp
  column_names.cpp
  csv.cpp
  csv_dialect.cpp
  csv_layout.cpp
  csv_records.cpp
  dtype.cpp
  input_file.cpp
  integers.cpp
  npy.cpp
  output_file.cpp
  printable.cpp
  row_reader.cpp
  row_schema.cpp
  row_writer.cpp
  sparse.cpp)
target_link_libraries(dagmill_io PRIVATE deps::zlib)
target_link_libraries(dagmill PRIVATE "$<BUILD_INTERFACE:${DAGMILL_ZLIB_LIBRARY}>")
