dagmill_add_tests(cli cases_test.cpp command_test.cpp train_test.cpp)
add_dependencies(cli_tests dagmill_command)
target_compile_definitions(cli_tests PRIVATE DAGMILL_COMMAND="$<TARGET_FILE:dagmill_command>")
