#include <algorithm>
#include <array>
#include <charconv>
#include <limits>
#include <utility>

#include "dagmill/function.hpp"
#include "dagmill/limits.hpp"
#include "host/graph/message.hpp"

namespace dagmill {
namespace {

using Op = Instruction::Op;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_softmax(Op op) { return op == Op::softmax || op == Op::log_softmax; }

// What a name stands for before a bracket, and how many operands it takes if that is fixed.
struct Callee {
  Instruction instruction;
  std::optional<std::uint32_t> operands;
};

std::optional<Callee> find_callee(std::string_view name) {
  if (const auto activation = find_activation(name)) {
    return Callee{{.op = Op::activate, .activation = *activation}, 1};
  }
  if (const auto reduce = find_reduce(name)) return Callee{{.op = Op::reduce, .reduce = *reduce}};
  if (name == "pow") return Callee{{.op = Op::pow}, 2};
  if (name == "less") return Callee{{.op = Op::less}, 2};
  if (name == "equal") return Callee{{.op = Op::equal}, 2};
  if (name == "where") return Callee{{.op = Op::where}, 3};
  if (name == "softmax") return Callee{{.op = Op::softmax}};
  if (name == "log_softmax") return Callee{{.op = Op::log_softmax}};
  return std::nullopt;
}

// Recursive descent that emits postfix order. Only brackets recurse, and their depth is limited.
//
//   sum     = product {("+" | "-") product}
//   product = factor {("*" | "/") factor}
//   factor  = {"-"} (number | "inf" | variable | "(" sum ")" | name "(" [sum {"," sum}] ")")
class Parser {
 public:
  enum class Variable : std::uint8_t { x, arguments };

  Parser(std::string_view text, Variable variable) : text_(text), variable_(variable) {}

  std::vector<Instruction> parse() && {
    parse_sum();
    if (skip_spaces() < text_.size()) fail(position_, "expected an operator or the end");
    return std::move(instructions_);
  }

 private:
  void parse_sum() {
    parse_product();
    while (const char sign = accept_one_of("+-")) {
      parse_product();
      instructions_.push_back({.op = sign == '+' ? Op::add : Op::subtract});
    }
  }

  void parse_product() {
    parse_factor();
    while (const char sign = accept_one_of("*/")) {
      parse_factor();
      instructions_.push_back({.op = sign == '*' ? Op::multiply : Op::divide});
    }
  }

  void parse_factor() {
    bool negated = false;
    while (accept_one_of("-")) negated = !negated;
    if (is_digit(peek()) || peek() == '.') {
      parse_number();
    } else if (is_letter(peek())) {
      parse_name();
    } else if (open_bracket()) {
      parse_sum();
      close_bracket("expected ')'");
    } else {
      fail(position_, "expected a number, a name or '('");
    }
    if (negated) instructions_.push_back({.op = Op::negate});
  }

  void parse_number() {
    const std::size_t start = position_;
    double number = 0;
    const std::errc error = read(number);
    if (error == std::errc::result_out_of_range) fail(start, "the number does not fit float64");
    if (error != std::errc{}) fail(start, "expected a number");
    instructions_.push_back({.op = Op::number, .number = number});
  }

  void parse_name() {
    const std::size_t start = position_;
    while (is_letter(peek()) || is_digit(peek())) ++position_;
    const std::string_view name = text_.substr(start, position_ - start);
    if (name == "inf") {
      instructions_.push_back(
          {.op = Op::number, .number = std::numeric_limits<double>::infinity()});
    } else if (name == "x") {
      if (variable_ != Variable::x) fail(start, "a function reads a[0], a[1], ..., and not x");
      instructions_.push_back({.op = Op::argument});
    } else if (name == "a") {
      if (variable_ == Variable::x) fail(start, "an activation reads x, and not a[i]");
      parse_argument_index();
    } else if (const std::optional<Callee> callee = find_callee(name)) {
      parse_call(start, name, *callee);
    } else {
#define DAGMILL_LISTED(name) #name ", "
      fail(start, "unknown name '", name.substr(0, kShown), "'. The functions are ",
           DAGMILL_ACTIVATIONS(DAGMILL_LISTED) "pow, less, equal, where, sum, product, max, min, ",
           "mean, median, maxabs, logsumexp, softmax and log_softmax");
#undef DAGMILL_LISTED
    }
  }

  void parse_argument_index() {
    if (!accept_one_of("[")) fail(position_, "expected '[', as in a[0]");
    const std::size_t start = skip_spaces();
    std::uint32_t index = 0;
    if (read(index) != std::errc{} || index >= limits::kValues) {
      fail(start, "expected an index from 0 to ", limits::kValues - 1);
    }
    if (!accept_one_of("]")) fail(position_, "expected ']'");
    instructions_.push_back({.op = Op::argument, .count = index});
  }

  void parse_call(std::size_t start, std::string_view name, Callee callee) {
    if (!open_bracket()) fail(position_, "expected '(' after ", name);
    std::uint32_t count = 0;
    if (skip_spaces(); peek() != ')') {
      do {
        parse_sum();
        ++count;
      } while (accept_one_of(","));
    }
    close_bracket("expected ',' or ')'");

    Instruction& instruction = callee.instruction;
    if (!callee.operands) {
      instruction.count = count;
    } else if (count != *callee.operands) {
      fail(start, name, " takes ", *callee.operands, *callee.operands == 1 ? " term" : " terms",
           ", not ", count);
    }
    if (instruction.reduce == Reduce::median && count > limits::kMedianTerms) {
      fail(start, "a median has ", count, " terms; the limit is ", limits::kMedianTerms);
    }
    if (is_softmax(instruction.op)) {
      const bool stands_alone =
          start == text_.find_first_not_of(kSpaces) && skip_spaces() == text_.size();
      if (variable_ == Variable::x || !stands_alone) {
        fail(start, name, " returns a value for each term, so it stands only as a whole ",
             "expression of a function");
      }
      if (count == 0) fail(start, name, " needs at least one term");
    }
    instructions_.push_back(instruction);
  }

  bool open_bracket() {
    if (!accept_one_of("(")) return false;
    if (++depth_ > limits::kNesting) {
      fail(position_ - 1, "brackets nest deeper than ", limits::kNesting, ", which is the limit");
    }
    return true;
  }

  void close_bracket(const char* complaint) {
    if (!accept_one_of(")")) fail(position_, complaint);
    --depth_;
  }

  template <typename Number>
  std::errc read(Number& number) {
    const char* const begin = text_.data();
    const auto [end, error] = std::from_chars(begin + position_, begin + text_.size(), number);
    position_ = static_cast<std::size_t>(end - begin);
    return error;
  }

  [[nodiscard]] char peek() const { return position_ < text_.size() ? text_[position_] : '\0'; }

  std::size_t skip_spaces() {
    return position_ = std::min(text_.find_first_not_of(kSpaces, position_), text_.size());
  }

  // Returns the character that it took, or '\0'.
  char accept_one_of(std::string_view characters) {
    skip_spaces();
    return characters.find(peek()) == std::string_view::npos ? '\0' : text_[position_++];
  }

  template <typename... Parts>
  [[noreturn]] void fail(std::size_t position, const Parts&... cause) const {
    const std::size_t first = position - std::min(position, kShown);
    const std::string_view shown = text_.substr(first, 2 * kShown);
    refuse("column ", position + 1, " of \"", first > 0 ? "..." : "", shown,
           first + shown.size() < text_.size() ? "..." : "", "\": ", cause...);
  }

  static constexpr std::string_view kSpaces = " \t\r\n";
  static constexpr std::size_t kShown = 40;  // Characters of a message on either side of a fault.

  std::string_view text_;
  Variable variable_;
  std::size_t position_ = 0;
  int depth_ = 0;
  std::vector<Instruction> instructions_;
};

}  // namespace

Expression::Expression(std::string_view text, std::vector<Instruction> instructions)
    : text_(text), instructions_(std::move(instructions)) {}

Expression Expression::of(Activation activation) {
  return {to_string(activation),
          {{.op = Op::argument}, {.op = Op::activate, .activation = activation}}};
}

Expression Expression::of_x(std::string_view text) {
  if (const std::optional<Activation> activation = find_activation(text)) return of(*activation);
  return {text, Parser(text, Parser::Variable::x).parse()};
}

Expression Expression::of_arguments(std::string_view text) {
  return {text, Parser(text, Parser::Variable::arguments).parse()};
}

std::uint32_t Expression::argument_count() const {
  std::uint32_t count = 0;
  for (const Instruction& instruction : instructions_) {
    if (instruction.op == Op::argument) count = std::max(count, instruction.count + 1);
  }
  return count;
}

std::uint32_t Expression::result_count() const {
  return is_softmax(instructions_.back().op) ? instructions_.back().count : 1;
}

}  // namespace dagmill
