#include "host/cli/command_line.hpp"

int main(int argc, char** argv) { return dagmill::cli::run_command_line(argc, argv); }
