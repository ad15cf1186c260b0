#include "host/codegen/ptx.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <iterator>

namespace dagmill::codegen {
namespace {

constexpr std::string_view kMathsLibrary =
#include <maths.inc>
    ;

constexpr std::size_t kPackBytes = 16;

template <typename... Parts>
void write_line(std::string& text, fmt::format_string<Parts...> format, Parts&&... parts) {
  fmt::format_to(std::back_inserter(text), format, std::forward<Parts>(parts)...);
  text += '\n';
}

// Value v is the register %v<v>, or %p<v> if it is a condition. Numbers, and weights that are built
// in, are written where they are used.
template <typename T>
class RoutinePrinter {
 public:
  static constexpr std::string_view kType = sizeof(T) == 4 ? "f32" : "f64";

  RoutinePrinter(std::string& text, const Routine& routine, std::span<const T> weights,
                 int architecture)
      : text_(text), routine_(routine), weights_(weights), architecture_(architecture) {}

  void declare_registers() {
    write_line(text_, "  .reg .{0} %v<{1}>;\n  .reg .pred %p<{1}>;", kType,
               routine_.input_count + routine_.instructions.size() + 1);
  }

  void print_instructions() {
    for (Value value = routine_.input_count;
         const Instruction& instruction : routine_.instructions) {
      print_instruction(value++, instruction);
    }
  }

  // An output that is a plain number has no register yet.
  void materialize(Value value) {
    if (const std::string text = operand(value); text[0] != '%') {
      write_line(text_, "  mov.{} %v{}, {};", kType, value, text);
    }
  }

  // Between a row at `%row` and registers: a pack at a time if every row allows that, which is
  // when neither `%first` nor `%stride` has a low bit.
  void move_row(bool is_load, std::span<const Value> values) {
    constexpr std::size_t kPack = kPackBytes / sizeof(T);
    const auto move = [&](std::size_t first, std::size_t end, std::size_t step) {
      for (std::size_t column = first; column < end; column += step) {
        const std::string type = step > 1 ? fmt::format("v{}.{}", step, kType) : std::string(kType);
        const std::string registers = fmt::format(fmt::runtime(step > 1 ? "{{%v{}}}" : "%v{}"),
                                                  fmt::join(values.subspan(column, step), ", %v"));
        write_line(text_,
                   fmt::runtime(is_load ? "  ld.global.nc.{0} {1}, [%row+{2}];"
                                        : "  st.global.{0} [%row+{2}], {1};"),
                   type, registers, column * sizeof(T));
      }
    };
    const std::size_t packed = values.size() / kPack * kPack;
    const std::string_view label = is_load ? "load" : "store";
    if (packed > 0) {
      write_line(text_,
                 "  or.b64 %stride, %stride, %first;\n"
                 "  and.b64 %stride, %stride, {};\n"
                 "  setp.ne.u64 %test, %stride, 0;\n"
                 "  @%test bra.uni {}_singly;",
                 kPackBytes - 1, label);
      move(0, packed, kPack);
      write_line(text_, "  bra.uni {0}_rest;\n{0}_singly:", label);
      move(0, packed, 1);
      write_line(text_, "{}_rest:", label);
    }
    move(packed, values.size(), 1);
  }

  std::vector<std::uint32_t> arguments;  // The weights that are not built in.
  bool calls_maths = false;

 private:
  static std::string literal(T number) {
    if constexpr (sizeof(T) == 4) {
      return fmt::format("0f{:08X}", std::bit_cast<std::uint32_t>(number));
    } else {
      return fmt::format("0d{:016X}", std::bit_cast<std::uint64_t>(number));
    }
  }

  [[nodiscard]] std::string operand(Value value) const {
    if (value >= routine_.input_count) {
      const auto& [opcode, index, operands] = routine_.instructions[value - routine_.input_count];
      if (opcode == Opcode::number) return literal(static_cast<T>(routine_.numbers[index]));
      if (opcode == Opcode::weight && !weights_.empty()) return literal(weights_[index]);
    }
    return fmt::format("%v{}", value);
  }

  // {0} is the type, {1} the result's number, {2} to {4} the operands, and {5} the first one's
  // number.
  [[nodiscard]] std::string_view pattern(Opcode opcode) const {
    const bool keeps_nan = sizeof(T) == 4 && architecture_ >= 80;
    switch (opcode) {
        // clang-format off
      case Opcode::add:      return "add.rn.{0} %v{1}, {2}, {3};";
      case Opcode::subtract: return "sub.rn.{0} %v{1}, {2}, {3};";
      case Opcode::multiply: return "mul.rn.{0} %v{1}, {2}, {3};";
      case Opcode::divide:   return "div.rn.{0} %v{1}, {2}, {3};";
      case Opcode::mul_add:  return "fma.rn.{0} %v{1}, {2}, {3}, {4};";
      case Opcode::abs:      return "abs.{0} %v{1}, {2};";
      case Opcode::sqrt:     return "sqrt.rn.{0} %v{1}, {2};";
      case Opcode::less:     return "setp.lt.{0} %p{1}, {2}, {3};";
      case Opcode::equal:    return "setp.eq.{0} %p{1}, {2}, {3};";
      case Opcode::is_nan:   return "setp.nan.{0} %p{1}, {2}, {2};";
      case Opcode::select:   return "selp.{0} %v{1}, {3}, {4}, %p{5};";
      case Opcode::pow:      return "call.uni (%v{1}), pow_{0}, ({2}, {3});";
      // clang-format on
      case Opcode::at_least:
        return keeps_nan ? "max.NaN.{0} %v{1}, {2}, {3};"
                         : "setp.lt.{0} %p{1}, {2}, {3}; selp.{0} %v{1}, {3}, {2}, %p{1};";
      case Opcode::at_most:
        return keeps_nan ? "min.NaN.{0} %v{1}, {2}, {3};"
                         : "setp.lt.{0} %p{1}, {3}, {2}; selp.{0} %v{1}, {3}, {2}, %p{1};";
#define DAGMILL_CASE(name) \
  case Opcode::name:       \
    return "call.uni (%v{1}), " #name "_{0}, ({2});";
        DAGMILL_MATHS_FUNCTIONS(DAGMILL_CASE)
#undef DAGMILL_CASE
      default:
        return "";
    }
  }

  void print_instruction(Value value, const Instruction& instruction) {
    const auto& [opcode, index, operands] = instruction;
    const std::size_t slot_offset = std::size_t{index} * kSlotBytes;
    if (opcode == Opcode::load) {
      write_line(text_, "  ld.global.nc.{} %v{}, [%row+{}];", kType, value, slot_offset);
    } else if (opcode == Opcode::store) {
      write_line(text_, "  st.global.{} [%row+{}], {};", kType, slot_offset, operand(operands[0]));
    } else if (opcode == Opcode::weight && weights_.empty()) {
      write_line(text_, "  ld.param.{} %v{}, [call+{}];", kType, value,
                 sizeof(RowsArgument) + arguments.size() * sizeof(T));
      arguments.push_back(index);
    } else if (opcode != Opcode::number && opcode != Opcode::weight) {
      text_ += "  ";
      write_line(text_, fmt::runtime(pattern(opcode)), kType, value, operand(operands[0]),
                 operand(operands[1]), operand(operands[2]), operands[0]);
      calls_maths |= opcode >= Opcode::pow;
    }
  }

  std::string& text_;
  const Routine& routine_;
  std::span<const T> weights_;
  int architecture_;
};

// Leaves the thread's row in `%index`, or ends a thread that has none.
void find_row(std::string& text, char axis, std::size_t rows_offset) {
  write_line(text,
             "  .reg .pred %test;\n"
             "  .reg .b32 %index, %a, %b;\n"
             "  .reg .b64 %row, %first, %stride;\n"
             "  mov.u32 %index, %tid.x;\n"
             "  mov.u32 %a, %ctaid.{};\n"
             "  mov.u32 %b, %ntid.x;\n"
             "  mad.lo.u32 %index, %a, %b, %index;\n"
             "  ld.param.u32 %a, [call+{}];\n"
             "  setp.ge.u32 %test, %index, %a;\n"
             "  @%test ret;",
             axis, rows_offset);
}

void load_pointer(std::string& text, std::size_t offset) {
  write_line(text, "  ld.param.u64 %first, [call+{}];\n  cvta.to.global.u64 %first, %first;",
             offset);
}

void point_to_row(std::string& text, std::size_t pointer_offset, std::size_t stride_offset) {
  load_pointer(text, pointer_offset);
  write_line(text,
             "  ld.param.u64 %stride, [call+{}];\n"
             "  cvt.u64.u32 %row, %index;\n"
             "  mad.lo.u64 %row, %row, %stride, %first;",
             stride_offset);
}

void begin_kernel(std::string& text, const std::string& name, std::size_t argument_bytes,
                  int block_threads) {
  write_line(
      text,
      "\n.visible .entry {}(.param .align 16 .b8 call[{}])\n.maxntid {}, 1, 1\n.minnctapersm 1\n{{",
      name, argument_bytes, block_threads);
}

}  // namespace

template <typename T>
std::vector<std::uint32_t> PtxModule<T>::add_whole(const std::string& name, const Routine& routine,
                                                   std::span<const T> weights, int block_threads) {
  std::string body;
  RoutinePrinter<T> printer(body, routine, weights, architecture_);
  printer.declare_registers();
  find_row(body, 'x', offsetof(RowsArgument, rows));
  point_to_row(body, offsetof(RowsArgument, inputs), offsetof(RowsArgument, input_stride));
  std::vector<Value> inputs(routine.input_count);
  for (Value input = 0; input < inputs.size(); ++input) inputs[input] = input;
  printer.move_row(true, inputs);
  printer.print_instructions();
  for (const Value output : routine.outputs) printer.materialize(output);
  point_to_row(body, offsetof(RowsArgument, outputs), offsetof(RowsArgument, output_stride));
  printer.move_row(false, routine.outputs);

  const std::size_t bytes = sizeof(RowsArgument) + printer.arguments.size() * sizeof(T);
  argument_bytes_ = std::max(argument_bytes_, bytes);
  calls_maths_ |= printer.calls_maths;
  begin_kernel(kernels_, name, bytes, block_threads);
  write_line(kernels_, "{}  ret;\n}}", body);
  return std::move(printer.arguments);
}

// Each routine is a function of its own, since compiling one takes more than linear time.
template <typename T>
void PtxModule<T>::add_wave(const std::string& name, std::span<const Routine> routines,
                            std::span<const T> weights, std::uint32_t slot_count,
                            int block_threads) {
  for (std::size_t i = 0; i < routines.size(); ++i) {
    write_line(kernels_, "\n.func {}_{}(.reg .b64 %row)\n{{", name, i);
    RoutinePrinter<T> printer(kernels_, routines[i], weights, architecture_);
    printer.declare_registers();
    printer.print_instructions();
    write_line(kernels_, "  ret;\n}}");
    calls_maths_ |= printer.calls_maths;
  }

  begin_kernel(kernels_, name, sizeof(SlotsArgument), block_threads);
  find_row(kernels_, 'y', offsetof(SlotsArgument, rows));
  load_pointer(kernels_, offsetof(SlotsArgument, values));
  write_line(kernels_,
             "  div.u32 %a, %index, {0};\n"
             "  rem.u32 %b, %index, {0};\n"
             "  mad.wide.u32 %row, %a, {1}, %first;\n"
             "  mad.wide.u32 %row, %b, {2}, %row;\n"
             "  mov.u32 %a, %ctaid.x;",
             kSlotBytes / sizeof(T), std::size_t{slot_count} * kSlotBytes, sizeof(T));
  for (std::size_t i = 0; i < routines.size(); ++i) {
    write_line(kernels_, "  setp.eq.u32 %test, %a, {1};\n  @%test call.uni {0}_{1}, (%row);", name,
               i);
  }
  write_line(kernels_, "  ret;\n}}");
}

// The oldest version and target that have what is used, for the sake of old drivers.
template <typename T>
std::string PtxModule<T>::text() const {
  constexpr std::size_t kOldArgumentBytes = 4096;
  return fmt::format(".version {}\n.target sm_{}\n.address_size 64\n{}{}",
                     argument_bytes_ > kOldArgumentBytes ? "8.1" : "7.0",
                     architecture_ >= 80 ? 80 : 75, calls_maths_ ? kMathsLibrary : "", kernels_);
}

template class PtxModule<float>;
template class PtxModule<double>;

}  // namespace dagmill::codegen
