#include "tests/support/cuda_on_cpu/ptx.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

#include "kernels/maths.hpp"
#include "tests/support/cuda_on_cpu/block.hpp"

namespace cuda_on_cpu {
namespace {

using Word = std::uint64_t;
using Text = std::string_view;

// Every operand is a cell: a register, a literal or a special register.
struct Cell {
  Word bits = 0;
  bool is_set = false;
};

struct Thread;
struct Step {
  void (*run)(Thread&, const Step&) = nullptr;
  std::vector<std::size_t> cells;  // The operands, as they are written.
  std::size_t guard = 0;           // A cell; the first is always true.
  std::size_t bytes = 0;           // Of each value that a load or a store moves.
  std::shared_ptr<const PtxKernel::Function> callee;
};

// The first cells of each function.
const std::vector<Text> kSpecials = {"1", "%tid.x", "%ntid.x", "%ctaid.x", "%ctaid.y", "call"};

}  // namespace

struct PtxKernel::Function {
  std::vector<Step> steps;
  std::vector<Cell> cells;  // A function's parameter comes right after the special ones.
};

namespace {

struct Thread {
  void run(const PtxKernel::Function& function, Cell parameter) {
    cells = function.cells;
    for (std::size_t i = 1;
         const Word special : {threadIdx.x, blockDim.x, blockIdx.x, blockIdx.y, 0U}) {
      cells[i++] = {special, true};
    }
    cells[kSpecials.size()] = parameter;
    for (next = 0; next < function.steps.size();) {
      const Step& step = function.steps[next++];
      if (read(step.guard) != 0) step.run(*this, step);
    }
  }

  [[nodiscard]] Word read(std::size_t cell) const {
    if (!cells[cell].is_set) undefined("PTX reads a register that it has not set");
    return cells[cell].bits;
  }
  template <typename T>
  [[nodiscard]] T get(const Step& step, std::size_t operand) const {
    const Word bits = read(step.cells.at(operand));
    T value;
    std::memcpy(&value, &bits, sizeof value);
    return value;
  }
  template <typename T>
  void set(std::size_t cell, T value) {
    cells[cell] = {0, true};
    std::memcpy(&cells[cell].bits, &value, sizeof value);
  }

  // The operands from `first` on are a base and an offset.
  [[nodiscard]] Word address(const Step& step, std::size_t first, std::size_t bytes) const {
    const Word place = get<Word>(step, first) + get<Word>(step, first + 1);
    if (place % bytes != 0) undefined("PTX makes a misaligned access");
    return place;
  }
  [[nodiscard]] std::byte* global(const Step& step, std::size_t first, std::size_t bytes) const {
    auto* const place = reinterpret_cast<std::byte*>(address(step, first, bytes));
    if (!is_allocated(place, bytes)) undefined("PTX reaches outside every allocation");
    return place;
  }
  void load(const Step& step, const std::byte* from) {
    for (std::size_t i = 0; i + 2 < step.cells.size(); ++i) {
      Word bits = 0;
      std::memcpy(&bits, from + i * step.bytes, step.bytes);
      set(step.cells[i], bits);
    }
  }

  std::span<const std::byte> argument;
  const PtxKernel::IsAllocated& is_allocated;
  std::vector<Cell> cells{};
  std::size_t next = 0;
};

using Run = decltype(Step::run);

void load_parameter(Thread& thread, const Step& step) {
  const Word offset = thread.address(step, 1, step.bytes);
  if (offset + step.bytes > thread.argument.size()) undefined("PTX reads past its parameter");
  thread.load(step, thread.argument.data() + offset);
}

void load_global(Thread& thread, const Step& step) {
  const std::size_t count = step.cells.size() - 2;
  thread.load(step, thread.global(step, count, count * step.bytes));
}

void store_global(Thread& thread, const Step& step) {
  std::byte* const to = thread.global(step, 0, (step.cells.size() - 2) * step.bytes);
  for (std::size_t i = 2; i < step.cells.size(); ++i) {
    const auto bits = thread.get<Word>(step, i);
    std::memcpy(to + (i - 2) * step.bytes, &bits, step.bytes);
  }
}

// The instruction that applies `function`, which captures nothing, to operands of these types.
template <typename... Operands, typename Function>
Run compute(Function /*function*/) {
  return [](Thread& thread, const Step& step) {
    [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
      thread.set(step.cells[0], Function{}(thread.get<Operands>(step, kIndex + 1)...));
    }(std::index_sequence_for<Operands...>{});
  };
}

template <typename T>
void add_floating(std::map<std::string, Run, std::less<>>& table, const std::string& type) {
  table["mov." + type] = compute<T>([](T a) { return a; });
  table["add.rn." + type] = compute<T, T>(std::plus<T>());
  table["sub.rn." + type] = compute<T, T>(std::minus<T>());
  table["mul.rn." + type] = compute<T, T>(std::multiplies<T>());
  table["div.rn." + type] = compute<T, T>(std::divides<T>());
  table["fma.rn." + type] = compute<T, T, T>([](T a, T b, T c) { return std::fma(a, b, c); });
  table["abs." + type] = compute<T>([](T a) { return std::abs(a); });
  table["sqrt.rn." + type] = compute<T>([](T a) { return std::sqrt(a); });
  table["setp.lt." + type] = compute<T, T>(std::less<T>());
  table["setp.eq." + type] = compute<T, T>(std::equal_to<T>());
  table["setp.nan." + type] = compute<T, T>([](T a, T b) { return std::isunordered(a, b); });
  table["selp." + type] = compute<T, T, bool>([](T a, T b, bool c) { return c ? a : b; });
  table["pow_" + type] = compute<T, T>([](T a, T b) { return std::pow(a, b); });
#define ADD(name) table[#name "_" + type] = compute<T>([](T a) { return std::name(a); });
  DAGMILL_MATHS_FUNCTIONS(ADD)
#undef ADD
}

// By their full names, and the maths library's functions by theirs.
const std::map<std::string, Run, std::less<>>& instructions() {
  using U32 = std::uint32_t;
  static const auto* const table = [] {
    auto* const all = new std::map<std::string, Run, std::less<>>{
        {"mov.u32", compute<U32>([](U32 a) { return a; })},
        {"cvt.u64.u32", compute<U32>([](U32 a) { return Word{a}; })},
        {"cvta.to.global.u64", compute<Word>([](Word a) { return a; })},
        {"mad.lo.u32", compute<U32, U32, U32>([](U32 a, U32 b, U32 c) { return a * b + c; })},
        {"mad.lo.u64", compute<Word, Word, Word>([](Word a, Word b, Word c) { return a * b + c; })},
        {"mad.wide.u32", compute<U32, U32, Word>([](Word a, Word b, Word c) { return a * b + c; })},
        {"div.u32", compute<U32, U32>(std::divides<U32>())},
        {"rem.u32", compute<U32, U32>(std::modulus<U32>())},
        {"or.b64", compute<Word, Word>(std::bit_or<Word>())},
        {"and.b64", compute<Word, Word>(std::bit_and<Word>())},
        {"setp.eq.u32", compute<U32, U32>(std::equal_to<U32>())},
        {"setp.ge.u32", compute<U32, U32>(std::greater_equal<U32>())},
        {"setp.ne.u64", compute<Word, Word>(std::not_equal_to<Word>())},
        {"max.NaN.f32", compute<float, float>([](float a, float b) { return max_or_nan(a, b); })},
        {"min.NaN.f32",
         compute<float, float>([](float a, float b) { return -max_or_nan(-a, -b); })},
        {"bra.uni",
         [](Thread& thread, const Step& step) { thread.next = thread.get<Word>(step, 0); }},
        {"ret", [](Thread& thread, const Step&) { thread.next = ~std::size_t{0}; }}};
    add_floating<float>(*all, "f32");
    add_floating<double>(*all, "f64");
    return all;
  }();
  return *table;
}

std::size_t find_or_throw(Text text, const std::string& wanted, std::size_t from = 0) {
  const std::size_t found = text.find(wanted, from);
  if (found == Text::npos) throw std::invalid_argument("the PTX has no " + wanted);
  return found;
}

std::vector<Text> split(Text text, Text separators) {
  std::vector<Text> parts;
  for (std::size_t end = 0, start = 0;
       (start = text.find_first_not_of(separators, end)) != Text::npos;) {
    end = text.find_first_of(separators, start);
    parts.push_back(text.substr(start, end - start));
  }
  return parts;
}

class Parser {
 public:
  explicit Parser(Text module) : module_(module) {}

  std::shared_ptr<const PtxKernel::Function> parse(std::size_t start, Text parameter) && {
    for (const Text special : kSpecials) cell(special);
    cell(parameter);
    const std::size_t open = find_or_throw(module_, "\n{", start) + 2;
    for (const Text statement :
         split(module_.substr(open, find_or_throw(module_, "\n}", open) - open), ";")) {
      add(split(statement, " \n,[]{}()+"));
    }
    return std::make_shared<const PtxKernel::Function>(std::move(function_));
  }

 private:
  std::size_t cell(Text name) {
    const auto [entry, is_new] = cells_.try_emplace(name, function_.cells.size());
    if (!is_new) return entry->second;
    Cell& added = function_.cells.emplace_back();
    if (std::isdigit(name[0]) != 0) {
      const bool is_bits = name.starts_with("0f") || name.starts_with("0d");
      added = {std::stoull(std::string(name.substr(is_bits ? 2 : 0)), nullptr, is_bits ? 16 : 10),
               true};
    }
    return entry->second;
  }

  void add(std::vector<Text> words) {
    const auto take = [&] {
      const Text word = words.at(0);
      words.erase(words.begin());
      return word;
    };
    while (!words.empty() && words[0].ends_with(':')) {
      const Text label = take();
      function_.cells[cell(label.substr(0, label.size() - 1))] = {function_.steps.size(), true};
    }
    if (words.empty() || words[0] == ".reg") return;

    Step step;
    if (words[0].starts_with('@')) step.guard = cell(take().substr(1));
    Text name = take();
    step.bytes = name.ends_with("64") ? 8 : 4;
    if (name == "call.uni" && words.at(0).starts_with('%')) {
      name = words.at(1);
      find_or_throw(module_, ") " + std::string(name) + "(");
      words.erase(words.begin() + 1);
    }
    if (name == "call.uni") {
      const std::size_t start =
          find_or_throw(module_, ".func " + std::string(take()) + "(.reg .b64 %row)");
      step.callee = Parser(module_).parse(start, "%row");
      step.run = [](Thread& thread, const Step& call) {
        Thread{thread.argument, thread.is_allocated}.run(*call.callee,
                                                         {thread.get<Word>(call, 0), true});
      };
    } else {
      step.run = find_instruction(name, words.size());
    }
    for (const Text word : words) step.cells.push_back(cell(word));
    function_.steps.push_back(std::move(step));
  }

  static Run find_instruction(Text name, std::size_t operands) {
    const std::size_t vector = name.find(".v");
    const std::size_t moved = vector == Text::npos ? 1 : name[vector + 2] - '0';
    if (operands == moved + 2) {
      if (name.starts_with("ld.param.")) return load_parameter;
      if (name.starts_with("ld.global.nc.")) return load_global;
      if (name.starts_with("st.global.")) return store_global;
    }
    const auto found = instructions().find(name);
    if (found == instructions().end())
      throw std::invalid_argument("unknown PTX: " + std::string(name));
    return found->second;
  }

  Text module_;
  PtxKernel::Function function_;
  std::unordered_map<Text, std::size_t> cells_;
};

}  // namespace

PtxKernel::PtxKernel(std::string_view module, std::string_view name) {
  const std::size_t start = find_or_throw(module, ".entry " + std::string(name) + "(");
  const auto number_after = [&](const std::string& text) {
    return std::stoul(
        std::string(module.substr(find_or_throw(module, text, start) + text.size(), 9)));
  };
  argument_bytes = number_after(" call[");
  max_threads = number_after(".maxntid ");
  entry_ = Parser(module).parse(start, "%none");
}

void PtxKernel::run(std::span<const std::byte> argument, const IsAllocated& is_allocated) const {
  Thread{argument, is_allocated}.run(*entry_, {});
}

}  // namespace cuda_on_cpu
