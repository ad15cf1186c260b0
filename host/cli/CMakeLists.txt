dagmill_require(cli11 fmt)

# Apart from `main`, so that the Python package can offer the same command.
add_library(dagmill_cli STATIC
  bench.cpp
  command_line.cpp
  convert.cpp
  inspect.cpp
  layer_table.cpp
  networks.cpp
  run.cpp
  terminal.cpp
  train.cpp
  verify.cpp)
dagmill_configure(dagmill_cli)
target_compile_definitions(dagmill_cli PRIVATE DAGMILL_VERSION="${PROJECT_VERSION}")
target_link_libraries(dagmill_cli PUBLIC dagmill PRIVATE deps::cli11 deps::fmt)
# CLI11 takes long to optimize, and runs once.
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_executable(dagmill_command main.cpp)
dagmill_configure(dagmill_command)
target_link_libraries(dagmill_command PRIVATE dagmill_cli)
set_target_properties(dagmill_command PROPERTIES
  OUTPUT_NAME dagmill RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
