#pragma once

// What a code generator prints: the arithmetic of one row, without loops or branches, in the order
// in which registers best hold it. It names no processor.

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/maths.hpp"

namespace dagmill::codegen {

/// An instruction's place in its routine, which also names its result.
using Value = std::uint32_t;

/// With operands a, b and c. An `index` is no operand.
enum class Opcode : std::uint8_t {
  number,  ///< `Routine::numbers[index]`
  weight,  ///< The program's weight `index`.
  load,    ///< What the slot `index` holds.
  store,   ///< Writes a to the slot `index`.

  add,
  subtract,
  multiply,
  divide,
  mul_add,  ///< a * b + c, rounded once.
  abs,
  sqrt,
  at_least,  ///< The larger of a and b, but a if that is NaN.
  at_most,

  less,  ///< These three give conditions.
  equal,
  is_nan,
  select,  ///< b where the condition a holds, and else c.

  pow,
#define DAGMILL_ENUMERATOR(name) name,
  DAGMILL_MATHS_FUNCTIONS(DAGMILL_ENUMERATOR)
#undef DAGMILL_ENUMERATOR
};

struct Instruction {
  Opcode opcode;
  std::uint32_t index = 0;
  std::array<Value, 3> operands{};
};

struct Routine {
  /// The first values are the row's inputs, and have no instruction of their own.
  std::uint32_t input_count = 0;
  std::vector<Instruction> instructions;
  std::vector<Value> outputs;
  std::vector<double> numbers;

  Value add(Instruction instruction) {
    instructions.push_back(instruction);
    return static_cast<Value>(input_count + instructions.size() - 1);
  }
};

}  // namespace dagmill::codegen
