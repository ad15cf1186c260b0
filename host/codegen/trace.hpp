#pragma once

#include <functional>

#include "host/codegen/routine.hpp"
#include "host/compile/program.hpp"

namespace dagmill::codegen {

/// Appends a program's arithmetic to a routine. It runs formulas.inc on symbols, so that each step
/// is the one that the kernels take, and gives their bits.
class Tracer {
 public:
  Tracer(const Program& program, Routine& routine) : program_(program), routine_(routine) {}

  Value bias(std::uint32_t node) { return weight(program_.field_index(NodeField::bias, node)); }
  /// One step of the sum of a group's node `n`.
  Value add_edge(const Group& group, std::uint32_t n, std::uint32_t edge, Value source, Value sum);
  /// A node of any op but `sum`. `read` gives what a slot holds.
  Value combine(const Group& group, const std::function<Value(std::uint32_t)>& read);
  /// The epilogue of a group's node `n`.
  Value finish(const Group& group, std::uint32_t n, Value result);

 private:
  Value weight(std::uint32_t index);

  const Program& program_;
  Routine& routine_;
};

}  // namespace dagmill::codegen
