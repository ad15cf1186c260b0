#pragma once

// The generated code of one program for a GPU: which shape it takes, and its text.

#include <string>
#include <vector>

#include "host/codegen/ptx.hpp"
#include "host/compile/program.hpp"

namespace dagmill::codegen {

/// What can be told of a program's code without making it.
struct Outlook {
  /// One kernel, with every value in registers. Otherwise there is one for each wave, and values
  /// pass between them through slots.
  bool is_whole = false;
  bool is_possible = false;
  bool is_promising = false;   ///< Whether it may beat the kernels that read the program.
  bool takes_weights = false;  ///< Whether they are few enough to be arguments.
  double compile_seconds = 0;  ///< On one core.
  double longest_module_seconds = 0;
};

template <typename T>
Outlook outlook(const Program& program);

struct Listing {
  struct Kernel {
    std::size_t module;
    std::string name;
    unsigned routines = 1;
  };

  std::vector<std::string> modules;  ///< They can be compiled side by side.
  std::vector<Kernel> kernels;       ///< In the order in which they run.
  int block_threads = 0;
  std::vector<std::uint32_t> arguments;  ///< The weights that follow a RowsArgument.
};

/// With `weights` built in or, if there are none, taking them as arguments. The outlook has to
/// allow that. `architecture` is as for PtxModule.
template <typename T>
Listing make_listing(const Program& program, std::span<const T> weights, int architecture);

}  // namespace dagmill::codegen
