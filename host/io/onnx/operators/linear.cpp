// Matrix products.

#include <string>
#include <utility>

#include "host/io/onnx/call.hpp"
#include "host/io/onnx/operators.hpp"
#include "host/layers/formula.hpp"
#include "host/layers/shapes.hpp"

namespace dagmill::onnx {
namespace {

void gemm(Call& call) {
  TensorBuilder& net = call.net();
  const Tensor a = call.input(0).transpose(call.flag("transA") ? Shape{1, 0} : Shape{0, 1});
  const Tensor b = call.input(1).transpose(call.flag("transB") ? Shape{1, 0} : Shape{0, 1});
  const double alpha = call.real("alpha", 1);
  const double beta = call.real("beta", 1);
  const Tensor bias =
      call.has(2) && beta != 0 ? net.multiply(call.input(2), net.constant(beta)) : net.constant(0);
  if (alpha == 1 && bias.dependence() != Dependence::inputs) {
    return call.set(net.matmul(a, b, bias));
  }
  call.set(net.multiply_add(net.matmul(a, b), net.constant(alpha), bias));
}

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
  const auto matrices = [&](const Term& term, const std::string& down, const std::string& across) {
    return term.in_order(stack + down + across)
        .reshape(joined(term.shape(stack), {volume(term.shape(down)), volume(term.shape(across))}));
  };
  const Tensor product = net.matmul(matrices(left, rows, inner), matrices(right, inner, columns));
  const Shape shape = joined(extents(product.shape(), 0, std::ssize(stack)),
                             joined(left.shape(rows), right.shape(columns)));
  return {product.reshape(shape), stack + rows + columns};
}

void einsum(Call& call) {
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
  result = spell_out(result, hidden_axes);

  Term product = terms[0];
  all.erase(0, product.letters.size());
  for (std::size_t i = 1; i < terms.size(); ++i) {
    all.erase(0, terms[i].letters.size());
    product = contract(call.net(), product, terms[i], result + all);
  }
  call.set(sum_others(call.net(), product, result).in_order(result));
}

void matmul(Call& call) {
  const Tensor a = call.input(0);
  call.set(call.net().matmul(a, call.input(1)));
}

constexpr Operator kOperators[] = {{"Gemm", gemm}, {"MatMul", matmul}, {"Einsum", einsum}};

}  // namespace

std::span<const Operator> linear_operators() { return kOperators; }

}  // namespace dagmill::onnx
