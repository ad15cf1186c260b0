// Matrix products.

#include <string>
#include <utility>

#include "host/graph/shapes.hpp"
#include "host/io/onnx/operators.hpp"
#include "host/io/onnx/precision.hpp"
#include "host/io/onnx/row_step.hpp"
#include "host/layers/formula.hpp"

namespace dagmill::onnx {
namespace {

void gemm(Call& call) {
  TensorBuilder& net = call.net();
  note_products(call);
  Tensor a = call.input(0);
  if (call.flag("transA") && a.rank() > 1) a = a.move_axis(-1, -2);
  const Tensor b = call.input(1).transpose(call.flag("transB") ? Shape{1, 0} : Shape{0, 1});
  const double alpha = call.real("alpha", 1);
  const double beta = call.real("beta", 1);
  call.ignore(2);
  const Tensor bias =
      call.has(2) && beta != 0 ? net.multiply(call.input(2), net.constant(beta)) : net.constant(0);
  if (alpha == 1 && bias.dependence() != Dependence::inputs) {
    return call.set(net.matmul(a, b, bias));
  }
  call.set(net.multiply_add(net.matmul(a, b), net.constant(alpha), bias));
}

// The third input could bring back the rows that the product has summed over.
void follow_gemm(RowStep& step) { step.works_across(1, step.call().flag("transB") ? 1 : 0); }

// An operand of Einsum, with a letter for each axis.
struct Term {
  Tensor tensor;
  std::string letters;

  [[nodiscard]] bool has(char letter) const { return letters.find(letter) != std::string::npos; }
  [[nodiscard]] std::int64_t axis(char letter) const {
    if (!has(letter)) refuse("no input has the axis '", letter, "'");
    return static_cast<std::int64_t>(letters.find(letter));
  }
  [[nodiscard]] Shape shape(const std::string& some) const {
    Shape result;
    for (const char letter : some) result.push_back(tensor.extent(axis(letter)));
    return result;
  }
  [[nodiscard]] Tensor in_order(const std::string& all) const {
    Shape order;
    for (const char letter : all) order.push_back(axis(letter));
    return tensor.transpose(order);
  }
};

// Stands one character below the letters for each axis of an ellipsis, counting from the last.
std::string spell_out(std::string letters, std::int64_t hidden_axes) {
  const std::size_t ellipsis = letters.find("...");
  if (ellipsis == std::string::npos) return letters;
  std::string hidden;
  for (std::int64_t i = hidden_axes; i > 0; --i) hidden += static_cast<char>('!' - i);
  return letters.replace(ellipsis, 3, hidden);
}

// Sums over the axes whose letters are not `needed`.
Term sum_others(TensorBuilder& net, const Term& term, const std::string& needed) {
  std::string kept;
  Shape axes;
  for (const char letter : term.letters) {
    if (needed.find(letter) == std::string::npos) {
      axes.push_back(term.axis(letter));
    } else {
      kept += letter;
    }
  }
  if (axes.empty()) return term;
  return {net.reduce(Reduce::sum, term.tensor, axes).reshape(term.shape(kept)), kept};
}

// An axis of extent 1 stands for any other extent.
void match_extents(Term& left, Term& right, const std::string& letters) {
  const Shape shared = broadcast_shape(left.shape(letters), right.shape(letters));
  for (Term* term : {&left, &right}) {
    Shape shape = term->tensor.shape();
    for (std::size_t i = 0; i < letters.size(); ++i) shape[term->axis(letters[i])] = shared[i];
    term->tensor = term->tensor.broadcast_to(shape);
  }
}

Term contract(TensorBuilder& net, Term left, Term right, const std::string& needed) {
  left = sum_others(net, left, needed + right.letters);
  right = sum_others(net, right, needed + left.letters);
  std::string stack;
  std::string rows;
  std::string inner;
  std::string columns;
  for (const char letter : left.letters) {
    const bool is_needed = needed.find(letter) != std::string::npos;
    (!right.has(letter) ? rows : is_needed ? stack : inner) += letter;
  }
  for (const char letter : right.letters) {
    if (!left.has(letter)) columns += letter;
  }
  match_extents(left, right, inner);
  const auto matrices = [&](const Term& term, const std::string& down, const std::string& across) {
    return term.in_order(stack + down + across)
        .reshape(joined(term.shape(stack), {volume(term.shape(down)), volume(term.shape(across))}));
  };
  const Tensor product = net.matmul(matrices(left, rows, inner), matrices(right, inner, columns));
  const Shape shape = joined(extents(product.shape(), 0, std::ssize(stack)),
                             joined(left.shape(rows), right.shape(columns)));
  return {product.reshape(shape), stack + rows + columns};
}

// The inputs with their letters, and the letters of the result.
struct Equation {
  std::vector<Term> terms;
  std::string result;
};

Equation read_equation(Call& call) {
  std::string equation(call.text("equation", ""));
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  std::string rest = equation.substr(0, arrow) + ",";
  std::vector<Term> terms;
  std::string all;
  std::int64_t hidden_axes = 0;
  for (const Tensor& tensor : call.inputs()) {
    const std::string given = rest.substr(0, rest.find(','));
    rest.erase(0, given.size() + 1);
    const std::int64_t hidden = tensor.rank() + 3 - std::ssize(given);
    if (given.find("...") != std::string::npos) hidden_axes = std::max(hidden_axes, hidden);
    const Term& term = terms.emplace_back(Term{tensor, spell_out(given, hidden)});
    if (std::ssize(term.letters) != tensor.rank()) refuse("the equation does not fit the inputs");
    for (const char letter : term.letters) {
      if (std::ranges::count(term.letters, letter) > 1) refuse("a diagonal is not supported");
    }
    all += term.letters;
  }

  // Without an arrow, the result has the ellipsis and then the letters that occur once, sorted.
  std::string result = arrow == std::string::npos ? "..." : equation.substr(arrow + 2);
  for (char letter = 'A'; arrow == std::string::npos && letter <= 'z'; ++letter) {
    if (std::ranges::count(all, letter) == 1) result += letter;
  }
  return {std::move(terms), spell_out(result, hidden_axes)};
}

void einsum(Call& call) {
  const auto [terms, result] = read_equation(call);
  if (terms.size() > 1) note_products(call);
  std::string all;
  for (const Term& term : terms) all += term.letters;
  Term product = terms[0];
  all.erase(0, product.letters.size());
  for (std::size_t i = 1; i < terms.size(); ++i) {
    all.erase(0, terms[i].letters.size());
    product = contract(call.net(), product, terms[i], result + all);
  }
  call.set(sum_others(call.net(), product, result).in_order(result));
}

// Rows under two letters are paired, even if one of those is summed away.
void follow_einsum(RowStep& step) {
  const Equation equation = read_equation(step.call());
  for (std::size_t i = 0; i < equation.terms.size(); ++i) {
    const RowTrack track = step.track(i);
    if (track.has_rows() &&
        equation.result.find(equation.terms[i].letters[track.axis]) == std::string::npos) {
      step.mix("sums over the rows");
    }
  }
}

void matmul(Call& call) {
  note_products(call);
  const Tensor a = call.input(0);
  call.set(call.net().matmul(a, call.input(1)));
}

void follow_matmul(RowStep& step) {
  if (step.call().value(1).shape().size() == 2 && !step.track(1).has_rows()) {
    step.works_within_blocks(-1);
  }
}

constexpr Operator kOperators[] = {{"Gemm", gemm, follow_gemm},
                                   {"MatMul", matmul, follow_matmul},
                                   {"Einsum", einsum, follow_einsum}};

}  // namespace

std::span<const Operator> linear_operators() { return kOperators; }

}  // namespace dagmill::onnx
