#include <algorithm>
#include <cctype>
#include <charconv>
#include <utility>

#include "host/graph/nodes.hpp"
#include "host/graph/operands.hpp"
#include "host/io/models/architecture_json.hpp"
#include "host/io/models/json_names.hpp"
#include "host/io/models/json_parts.hpp"
#include "host/io/models/tensor_json.hpp"

// The format's edges are narrower than a Node's: a source is never a parameter, and a weight is
// never an input or a node's value. Most pairs fit when swapped. The rest become two arguments,
// which the node's `function` multiplies.

namespace dagmill::io {
namespace {

struct Edge {
  Ref source;
  Ref weight;

  [[nodiscard]] bool fits() const {
    return source.kind() != Ref::Kind::parameter &&
           (weight.kind() == Ref::Kind::parameter || weight.kind() == Ref::Kind::constant);
  }
  /// The same product, the other way round if only that fits.
  [[nodiscard]] Edge turned() const {
    const Edge swapped{weight, source};
    return !fits() && swapped.fits() ? swapped : *this;
  }
};

// Rewrites an expression that has been parsed, with `replace(i)` for each `a[i]` and `x`.
template <typename Replace>
std::string substitute(std::string_view text, Replace replace) {
  const auto is_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  std::string result;
  while (!text.empty()) {
    auto length = static_cast<std::size_t>(std::ranges::find_if_not(text, is_word) - text.begin());
    const std::string_view word = text.substr(0, length);
    if (word == "x") {
      result += replace(0);
    } else if (word == "a") {
      std::size_t index = 0;
      length = text.find(']') + 1;
      std::from_chars(&text[text.find_first_of("0123456789")], &text[length - 1], index);
      result += replace(index);
    } else {
      length = std::max<std::size_t>(length, 1);
      result += text.substr(0, length);
    }
    text.remove_prefix(length);
  }
  return result;
}

// The function of arguments that computes `function` of `terms`.
FunctionText over_terms(const Function& function, std::span<const std::string> terms) {
  FunctionText text;
  std::vector<std::string>& expressions = text.expressions.emplace();
  if (const std::optional<Reduce> reduce = function.reduce()) {
    JsonWriter call;
    call.raw(to_string(*reduce)).raw("(");
    call.join(terms, ", ", [&](const std::string& term) { call.raw(term); }).raw(")");
    const std::string reduced = call.take();
    std::string activation = function.expressions().front().text();
    if (const std::optional<Activation> named = find_activation(activation)) {
      activation = named == Activation::identity ? "x" : activation + "(x)";
    }
    expressions.push_back(substitute(activation, [&](std::size_t) { return reduced; }));
  } else {
    for (const Expression& expression : function.expressions()) {
      expressions.push_back(
          substitute(expression.text(), [&](std::size_t i) { return "(" + terms[i] + ")"; }));
    }
  }
  return text;
}

// Whether the names of the inputs and nodes can serve as their ids.
bool names_are_ids(const Architecture::Description& description) {
  const auto is_id = [&](std::string_view name) {
    const std::string_view stem = split_index(name).value_or(IndexedName{name}).name;
    return !name.empty() && name.front() != kUnnamedMark &&
           (stem != kInputVector || !description.input_names.empty());
  };
  return std::ranges::all_of(description.input_names, is_id) &&
         std::ranges::all_of(description.node_names, is_id);
}

class Writer {
 public:
  explicit Writer(const Architecture& architecture)
      : architecture_(architecture),
        description_(architecture.description()),
        names_are_ids_(names_are_ids(description_)) {
    std::uint32_t start = 0;
    for (const Parameter& parameter : architecture.parameters()) {
      parameter_starts_.push_back(start);
      start += static_cast<std::uint32_t>(element_count(parameter.shape));
    }
    for (const Function& function : architecture.data().functions) {
      functions_.push_back(FunctionText::of(function));
    }
    for_each_node(
        architecture.data(),
        [&](const Node& node) { places_.push_back({node.first_value, &node}); },
        [&](const TensorNode& node) { places_.push_back({node.first_value, nullptr}); });
  }

  std::string write() && {
    constexpr std::uint64_t kBytesPerEdge = 16;  // About the least: `["#1", "w[2]"], `.
    std::uint64_t edges = 0;
    for (const Node& node : architecture_.nodes()) edges += node.sources.size;
    json_.check_size(edges * kBytesPerEdge);
    json_.raw("{\n  ").key("dagmill").integer(version_for(architecture_));
    write_preamble(json_, architecture_);
    write_inputs();

    json_.raw(",\n  ").key("nodes").raw("[");
    const auto write = [this](const auto& node) { write_node(node); };
    for_each_node(architecture_.data(), write, write);
    std::size_t carrier = node_count_;
    const std::vector<Ref>& logits = architecture_.data().logits;
    write_carriers(architecture_.outputs());
    write_carriers(logits);

    json_.raw("\n  ]");
    write_ends("outputs", architecture_.outputs(), carrier);
    if (!logits.empty()) write_ends("logits", logits, carrier);
    json_.raw("\n}\n").check_size();
    return json_.take();
  }

 private:
  // Of a node in the file.
  struct Place {
    std::uint32_t first_value;
    const Node* scalar;  // Null for a tensor node.
  };

  void write_inputs() {
    const std::vector<std::string>& names = description_.input_names;
    json_.raw(",\n  ").key("inputs");
    if (are_ids(names)) {
      json_.strings(names);
      return;
    }
    json_.integer(architecture_.input_count());
    if (!names.empty()) json_.raw(",\n  ").key("input_names").strings(names);
  }

  void write_node(const Node& node) {
    const RefSpan sources = architecture_.refs(node.sources);
    const RefSpan weights = architecture_.refs(node.weights);
    edges_.clear();
    if (node.bias) edges_.push_back(Edge{Ref::one(), node.bias}.turned());
    for (std::size_t i = 0; i < sources.size(); ++i) {
      edges_.push_back(Edge{sources[i], weights[i]}.turned());
    }

    open_node(node_id(node_count_));
    if (!names_are_ids_ && !description_.node_names.empty()) {
      json_.raw(", ").key("name").string(name_of(node));
    }
    if (std::ranges::all_of(edges_, &Edge::fits)) {
      functions_[node.function].write(json_, ", ");
    } else {
      over_terms(architecture_.function(node), split_edges()).write(json_, ", ");
    }
    close_node();
  }

  void write_node(const TensorNode& node) {
    open_node(node_id(node_count_));
    if (!node.name.empty()) json_.raw(", ").key("name").string(node.name);
    TensorText::write(json_.raw(", "), node);
    if (node.has_function()) functions_[node.function].write(json_, ", ");
    json_.raw(", ").key("operands").raw("[");
    json_.join(node.operands, ",", [this](const Tensor& operand) { write_operand(operand); });
    json_.raw("]}").check_size();
  }

  void write_operand(const Tensor& operand) {
    OperandForm form = form_of(operand);
    if (form == OperandForm::strided && spans_nodes(operand)) form = OperandForm::list;
    json_.raw("\n      {");
    if (form == OperandForm::strided) {
      const Ref first = operand.at(0);
      json_.key(first.kind() == Ref::Kind::constant    ? "constant"
                : first.kind() == Ref::Kind::parameter ? "parameter"
                                                       : "source");
      write_ref(first).raw(", ");
    }
    OperandText::write(json_, operand, form);
    if (form == OperandForm::sparse) {
      json_.raw(", ").key("positions").shape(entry_positions(operand));
    }
    if (form != OperandForm::strided) {
      json_.raw(", ").key("list").raw("[").join(stored_refs(operand), ", ", [this](Ref ref) {
        const bool is_parameter = ref.kind() == Ref::Kind::parameter;
        json_.raw(is_parameter ? "[1, " : "");
        write_ref(ref).raw(is_parameter ? "]" : "").check_size();
      });
      json_.raw("]");
    }
    json_.raw("}");
  }

  // The file's nodes may be put in another order, so a view must stay within one.
  [[nodiscard]] bool spans_nodes(const Tensor& operand) const {
    const auto [low, high] = ends_of(operand);
    return low.kind() == Ref::Kind::value && place_of(low) != place_of(high);
  }

  [[nodiscard]] std::size_t place_of(Ref value) const {
    const auto after = std::ranges::upper_bound(places_, value.index(), {}, &Place::first_value);
    return static_cast<std::size_t>(after - places_.begin()) - 1;
  }

  // Makes two edges of each that does not fit, and returns the terms that stand for the old ones.
  std::vector<std::string> split_edges() {
    std::vector<std::string> terms;
    const auto add = [this](Edge edge) {
      edges_.push_back(edge);
      return "a[" + std::to_string(edges_.size() - 1) + "]";
    };
    for (const Edge edge : std::exchange(edges_, {})) {
      if (edge.fits()) {
        terms.push_back(add(edge));
      } else {
        terms.push_back(add(Edge{edge.source, Ref::one()}.turned()));
        terms.back() += " * " + add(Edge{edge.weight, Ref::one()}.turned());
      }
    }
    return terms;
  }

  // An output cannot be a parameter, so a node carries it.
  void write_carriers(std::span<const Ref> ends) {
    for (const Ref end : ends) {
      if (end.kind() != Ref::Kind::parameter) continue;
      edges_ = {{Ref::one(), end}};
      open_node(unnamed_id(node_count_));
      json_.raw(", ").key("function").string("a[0]");
      close_node();
    }
  }

  // `carrier` is the next of those nodes.
  void write_ends(std::string_view key, std::span<const Ref> ends, std::size_t& carrier) {
    json_.raw(",\n  ").key(key).raw("[").join(ends, ", ", [&](Ref end) {
      if (end.kind() == Ref::Kind::parameter) {
        json_.string(unnamed_id(carrier++));
      } else {
        write_ref(end);
      }
    });
    json_.raw("]");
  }

  void open_node(std::string_view id) {
    json_.raw(node_count_++ == 0 ? "\n    {" : ",\n    {").key("id").string(id);
  }

  void close_node() {
    json_.raw(", ").key("args").raw("[").join(edges_, ", ", [this](Edge edge) {
      if (edge.weight == Ref::one()) {
        write_ref(edge.source);
      } else {
        json_.raw("[");
        write_ref(edge.source).raw(", ");
        write_ref(edge.weight).raw("]");
      }
    });
    json_.raw("]}").check_size();
  }

  JsonWriter& write_ref(Ref ref) {
    const std::uint32_t index = ref.index();
    if (ref.kind() == Ref::Kind::constant) {
      return json_.number(architecture_.data().constants[index]);
    }
    if (ref.kind() == Ref::Kind::input) {
      if (!are_ids(description_.input_names)) return write_element(kInputVector, index, false);
      return write_element(description_.input_names[index], 0, true);
    }
    if (ref.kind() == Ref::Kind::parameter) {
      const auto start = std::ranges::upper_bound(parameter_starts_, index) - 1;
      const auto position = static_cast<std::size_t>(start - parameter_starts_.begin());
      const Parameter& parameter = architecture_.parameters()[position];
      return write_element(parameter.name, index - *start, parameter.shape.empty());
    }
    const std::size_t place = place_of(ref);
    const auto [first_value, scalar] = places_[place];
    return write_element(node_id(place), index - first_value,
                         scalar != nullptr && architecture_.function(*scalar).result_count() == 1);
  }

  // A name that ends in an index of its own always gets another, so that it reads back as itself.
  JsonWriter& write_element(std::string_view name, std::uint32_t index, bool is_scalar) {
    if (is_scalar && !split_index(name)) return json_.string(name);
    return json_.string(std::string(name) + "[" + std::to_string(index) + "]");
  }

  [[nodiscard]] bool are_ids(const std::vector<std::string>& names) const {
    return names_are_ids_ && !names.empty();
  }

  [[nodiscard]] const std::string& name_of(const Node& node) const {
    return description_.node_names[&node - architecture_.nodes().data()];
  }

  [[nodiscard]] std::string node_id(std::size_t place) const {
    const Node* node = places_[place].scalar;
    return node != nullptr && are_ids(description_.node_names) ? name_of(*node) : unnamed_id(place);
  }

  const Architecture& architecture_;
  const Architecture::Description& description_;
  bool names_are_ids_;
  std::vector<std::uint32_t> parameter_starts_;
  std::vector<FunctionText> functions_;
  std::vector<Place> places_;
  JsonWriter json_;
  std::size_t node_count_ = 0;  // Written so far.
  std::vector<Edge> edges_;     // Of the node that is being written.
};

}  // namespace

std::string write_json_architecture(const Architecture& architecture) {
  return Writer(architecture).write();
}

}  // namespace dagmill::io
