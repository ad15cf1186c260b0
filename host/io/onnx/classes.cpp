#include "host/io/onnx/classes.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <unordered_map>
#include <utility>

#include "dagmill/limits.hpp"
#include "dagmill/reference.hpp"
#include "host/graph/nodes.hpp"
#include "host/graph/shapes.hpp"
#include "host/io/onnx/live_part.hpp"
#include "host/layers/formula.hpp"

namespace dagmill::onnx {
namespace {

using Data = Architecture::Data;

// Empty unless `ref` is this activation of a sum of one term.
std::optional<OnlyTerm> activated_term(const Data& graph, Ref ref, Activation activation) {
  const std::optional<OnlyTerm> term = only_term(graph, ref);
  return term && term->is(activation) ? term : std::nullopt;
}

class ClassFinder {
 public:
  ClassFinder(const Data& graph, std::span<const Choice> choices) : graph_(graph) {
    for (const Choice& choice : choices) {
      std::int64_t position = 0;
      for (const Ref result : choice.results.refs())
        results_[result.bits()] = {&choice, position++};
    }
  }

  // A label may have been looked up, scaled and shifted a few times.
  [[nodiscard]] std::optional<Classes> behind(Ref label, int steps = 8) const {
    if (steps == 0) return std::nullopt;
    const auto entry = results_.find(label.bits());
    if (entry == results_.end()) return behind_shift(label, steps - 1);
    const auto [choice, position] = entry->second;
    const std::vector<Ref> operands =
        choice->operands.reshape({choice->results.size(), -1}).slice(0, position, 1).refs();
    if (choice->extreme) {
      Classes classes{std::vector<double>(operands.size()), operands,
                      choice->extreme == Reduce::min};
      std::iota(classes.labels.begin(), classes.labels.end(), 0);
      return classes;
    }
    std::optional<Classes> classes = behind(operands[0], steps - 1);
    if (!classes || classes->labels.size() != choice->table.size()) return Classes{};
    classes->labels = choice->table;
    return classes;
  }

 private:
  [[nodiscard]] std::optional<Classes> behind_shift(Ref shifted, int steps) const {
    const std::optional<OnlyTerm> term = activated_term(graph_, shifted, Activation::identity);
    if (!term) return std::nullopt;
    std::optional<Classes> classes = behind(term->source, steps);
    if (!classes) return std::nullopt;
    const Ref shift = term->bias;
    if (term->weight.kind() != Ref::Kind::constant || shift.kind() != Ref::Kind::constant) {
      return Classes{};
    }
    for (double& label : classes->labels) {
      label = label * graph_.constants[term->weight.index()] + graph_.constants[shift.index()];
    }
    return classes;
  }

  const Data& graph_;
  std::unordered_map<std::uint32_t, std::pair<const Choice*, std::int64_t>> results_;
};

// The arguments of a softmax, if the scores are its results in order.
std::vector<Ref> softmax_arguments(const Data& graph, std::span<const Ref> scores) {
  const std::int64_t count = std::ssize(scores);
  for (std::int64_t i = 0; i < count; ++i) {
    if (scores[i] != scores[0] + i) return {};
  }
  if (const TensorNode* node = tensor_node_of(graph, scores[0])) {
    const std::int64_t start = scores[0].index() - node->first_value;
    if (node->kind != TensorNode::Kind::softmax || node->shape.back() != count ||
        start % count != 0) {
      return {};
    }
    std::vector<Ref> arguments(scores.size());
    for (std::int64_t i = 0; i < count; ++i) arguments[i] = node->operands[0].at(start + i);
    return arguments;
  }
  const Node* node = scalar_node_of(graph, scores[0]);
  if (node == nullptr || node->first_value != scores[0].index() || node->sources.size != count ||
      !graph.functions[node->function].expressions()[0].text().starts_with("softmax(")) {
    return {};
  }
  std::vector<Ref> arguments;
  for (const Ref source : RefSpan(node->sources, graph.pool)) arguments.push_back(source);
  return arguments;
}

// What a score is the sigmoid of, if it is one.
Ref sigmoid_argument(const Data& graph, Ref score) {
  const std::optional<OnlyTerm> term = activated_term(graph, score, Activation::sigmoid);
  return term ? term->source : Ref();
}

// For the two scores `c - sigmoid(z)` and `sigmoid(z)`, that z.
Ref binary_logit(const Data& graph, std::span<const Ref> scores) {
  const auto rest = activated_term(graph, scores[0], Activation::identity);
  const bool is_binary = scores.size() == 2 && rest && rest->source == scores[1];
  return is_binary ? sigmoid_argument(graph, scores[1]) : Ref();
}

// Where each score has a sigmoid of its own, before the choice or beside it, their arguments.
std::vector<Ref> sigmoid_arguments(const Data& graph, std::span<const Ref> scores) {
  std::set<std::uint32_t> squashed;
  const auto note = [&](Ref value) {
    const Ref argument = sigmoid_argument(graph, value);
    if (argument) squashed.insert(argument.bits());
    return static_cast<bool>(argument);
  };
  for (const Node& node : graph.nodes) note(Ref::value(node.first_value));
  const Ref earliest = std::ranges::min(scores, {}, &Ref::bits);
  for (const TensorNode& node : graph.tensor_nodes) {
    if (earliest.kind() == Ref::Kind::value && node.first_value <= earliest.index()) continue;
    const std::int64_t count = volume(node.shape);
    for (std::int64_t i = 0; i < count; ++i) {
      if (!note(Ref::value(node.first_value) + i)) break;
    }
  }
  std::vector<Ref> arguments;
  for (const Ref score : scores) {
    arguments.push_back(squashed.contains(score.bits()) ? score : sigmoid_argument(graph, score));
    if (!arguments.back()) return {};
  }
  return arguments;
}

// What makes probabilities of scores is small, and does so whatever it is given. So in a large
// network the large layers give way to copies of one input. Returns whether the scores are left.
bool drop_large_layers(Data& graph, std::span<const Ref> scores) {
  constexpr double kLargeNetwork = 1 << 22;
  const double large_layer = std::max(0x1p14, 16 * static_cast<double>(scores.size()));
  double edges = 0;
  for (const TensorNode& node : graph.tensor_nodes) edges += edge_count(node);
  if (edges < kLargeNetwork) return true;
  const Ref stand_in = graph.input_count > 0 ? Ref::input(0) : Ref::one();
  graph.functions.emplace_back();
  for (TensorNode& node : graph.tensor_nodes) {
    if (edge_count(node) <= large_layer) continue;
    if (tensor_node_of(graph, scores[0]) == &node) return false;
    node.kind = TensorNode::Kind::map;
    node.operands = {Tensor(Shape(node.shape.size(), 1), stand_in)};
    node.function = static_cast<std::uint32_t>(graph.functions.size() - 1);
  }
  return true;
}

// Votes, averages and calibrations are spelt in too many ways to list. But probabilities add up to
// 1 for any row, which other scores do not do for two rows by chance.
bool are_probabilities(const Data& whole, const std::vector<Ref>& scores,
                       std::span<const double> theta) {
  if (whole.input_count > limits::kUnusedValues) return false;  // A file may only claim them.
  Data graph = whole;
  if (!drop_large_layers(graph, scores)) return false;
  const Model model(live_part(graph, graph.input_count, scores, {}).build(),
                    Checkpoint({theta.begin(), theta.end()}));
  Matrix<double> row(1, model.input_count());
  Matrix<double> results(1, scores.size());
  double angle = 0;
  for (int trial = 0; trial < 2; ++trial) {
    for (double& input : row.values()) input = 1 + std::sin(++angle) / 2;
    evaluate_reference(model, std::as_const(row).view(), results.view());
    const double total = std::accumulate(results.values().begin(), results.values().end(), 0.0);
    if (!(std::abs(total - 1) < 1e-4) || std::ranges::min(results.values()) < 0) return false;
  }
  return true;
}

// The logarithm of a probability is taken before it is rounded, where the graph shows how: a row
// that is confidently wrong then keeps its loss and its gradient.
std::vector<Ref> logits_of(Builder& builder, const Classes& classes,
                           std::span<const double> theta) {
  const Data& graph = builder.data();
  const auto map = [&](const char* expression, std::vector<Ref> refs) {
    for (Ref& ref : refs) ref = builder.add_node({ref}, formula(expression));
    return refs;
  };
  const std::vector<Ref>& scores = classes.scores;
  if (classes.is_least_chosen) return map("-x", scores);
  if (std::vector<Ref> logits = softmax_arguments(graph, scores); !logits.empty()) return logits;
  if (const Ref logit = binary_logit(graph, scores)) return {Ref::zero(), logit};
  if (std::vector<Ref> odds = sigmoid_arguments(graph, scores); !odds.empty()) {
    // Two that mirror each other get mirrored gradients this way, and so still add up to 1.
    const bool are_mirrored =
        odds.size() == 2 && are_probabilities(graph, map("sigmoid(x)", odds), theta);
    return map(are_mirrored ? "x / 2" : "-softplus(-x)", std::move(odds));
  }
  return are_probabilities(graph, scores, theta) ? map("log(max(x, 1e-15))", scores) : scores;
}

}  // namespace

std::optional<Classes> find_classes(const Data& graph, std::span<const Choice> choices,
                                    std::span<const Ref> outputs) {
  if (choices.empty()) return std::nullopt;
  const ClassFinder finder(graph, choices);
  std::optional<Classes> found;
  for (const Ref output : outputs) {
    std::optional<Classes> classes = finder.behind(output);
    if (!classes) continue;
    if (found && (classes->scores != found->scores || classes->labels != found->labels))
      return Classes{};
    found = std::move(classes);
  }
  if (!found) return std::nullopt;
  std::set<double> distinct;
  for (const double label : found->labels) {
    if (std::isnan(label) || !distinct.insert(label).second) return Classes{};
  }
  return found;
}

void add_logits(Builder& builder, const Classes& classes, std::span<const double> theta) {
  if (!classes.scores.empty()) {
    for (const Ref logit : logits_of(builder, classes, theta)) builder.add_logit(logit);
  }
  builder.description().classes = classes.labels;
}

}  // namespace dagmill::onnx
