#include <array>
#include <map>
#include <memory>
#include <utility>

#include "dagmill/builder.hpp"
#include "dagmill/limits.hpp"
#include "host/graph/nodes.hpp"
#include "host/graph/operands.hpp"
#include "host/io/models/architecture_json.hpp"
#include "host/io/models/json_names.hpp"
#include "host/io/models/json_parts.hpp"
#include "host/io/models/ordering.hpp"
#include "host/io/models/shared_lists.hpp"
#include "host/io/models/tensor_json.hpp"

namespace dagmill::io {
namespace {

using Type = JsonReader::Type;

// Nodes may come in any order, so the text is read twice: first for what each name stands for, and
// then for the arguments. Until `add_nodes`, values are numbered in the order of the file.
class Parser {
 public:
  explicit Parser(JsonReader json) : json_(json) {}

  Architecture parse() && {
    read_declarations();
    declare_names();
    read_arguments();
    const std::vector<Ref> outputs = read_sources(outputs_mark_);
    const std::vector<Ref> logits = read_sources(logits_mark_);
    sources_ = {};

    const std::vector<std::uint32_t> order = topological_order(
        nodes_.size(), [this](std::uint32_t node) { return arguments_of(node); },
        [this](const Argument& argument) { return node_of(argument.source); },
        [this](std::uint32_t node) { return nodes_[node].id; });
    add_nodes(order);
    name_nodes(order);
    for (const Ref output : outputs) builder_.add_output(renumbered(output));
    for (const Ref logit : logits) builder_.add_logit(renumbered(logit));
    return std::move(builder_).build();
  }

 private:
  struct FileNode {
    std::string id;
    std::size_t mark = 0;
    std::size_t arguments_mark = 0;  // 0 if there are none.
    std::size_t arguments_end = 0;   // In `arguments_`.
    Builder::FunctionId function{};
    std::uint32_t first_value = 0;
    Ref added;                             // The first value, as the builder numbers it.
    std::unique_ptr<TensorNode> tensor{};  // Its operands stand in for the arguments.
  };

  void read_declarations() {
    std::optional<JsonReader> version = json_.find({"dagmill"});
    if (!version) refuse("this is not an architecture: it lacks the key \"dagmill\": 1");
    allows_tensors_ =
        allows_tensor_nodes(std::to_string(version->integer()), "JSON architecture format");

    std::optional<std::vector<std::string>> input_names;
    Preamble preamble =
        read_preamble(json_, {"dagmill", "inputs", "nodes", "outputs", "logits", "input_names"},
                      [&](std::string_view key) {
                        if (key == "dagmill") json_.skip();
                        if (key == "inputs") read_inputs();
                        if (key == "input_names") input_names = read_strings(json_);
                        if (key == "nodes") json_.list([this] { read_node(); });
                        if (key == "outputs") outputs_mark_ = skip_marking();
                        if (key == "logits") logits_mark_ = skip_marking();
                      });
    if (!has_inputs_) refuse("the key 'inputs' is missing; give their names or their count");
    if (!outputs_mark_) refuse("the key 'outputs' is missing");

    builder_.description() = std::move(preamble.description);
    builder_.description().input_names = std::move(input_names).value_or(input_ids_);
    parameters_ = std::move(preamble.parameters);
  }

  std::size_t skip_marking() {
    json_.peek();
    const std::size_t mark = json_.mark();
    json_.skip();
    return mark;
  }

  void read_inputs() {
    has_inputs_ = true;
    if (json_.peek() == Type::list) {
      input_ids_ = read_strings(json_);
      builder_.add_inputs(input_ids_.size());
    } else {
      const std::uint64_t count = json_.count();
      json_.placing_errors([&] { builder_.add_inputs(count); });
    }
  }

  void read_node() {
    static constexpr auto kScalarKeys =
        std::to_array<std::string_view>({"id", "args", "reduce", "activation", "function", "name"});
    static const auto all_keys =
        joined_keys(TensorText::kKeys, joined_keys(kScalarKeys, {"operands"}));
    json_.peek();
    FileNode node{.mark = json_.mark()};
    std::optional<std::string> id;
    FunctionText text;
    std::optional<TensorText> tensor;
    bool has_args = false;
    json_.record(
        allows_tensors_ ? std::span(all_keys) : std::span<const std::string_view>(kScalarKeys),
        [&](std::string_view key) {
          if (key == "id") {
            id = json_.string();
          } else if (key == "name") {
            names_[nodes_.size()] = json_.string();
          } else if (key == "args") {
            has_args = true;
            node.arguments_mark = skip_marking();
          } else if (std::ranges::count(kScalarKeys, key) > 0) {
            text.read(json_, key);
          } else {
            if (!tensor) tensor.emplace();
            if (key == "operands") {
              node.arguments_mark = skip_marking();
            } else {
              tensor->read(json_, key);
            }
          }
        });
    if (!id) fail(node, "this node has no 'id'");
    node.id = std::move(*id);

    in_node(node, [&] {
      if (tensor) {
        if (has_args) refuse("a node has either 'args', or an 'op' with 'operands'");
        node.tensor = std::make_unique<TensorNode>(tensor->parse());
        if (!node.tensor->has_function()) {
          if (text != FunctionText()) refuse("this op takes no function");
          return;
        }
      }
      const auto [entry, is_new] = functions_.try_emplace(std::move(text));
      if (is_new) entry->second = builder_.add_function(entry->first.parse());
      node.function = entry->second;
    });
    nodes_.push_back(std::move(node));
  }

  void declare_names() {
    for (auto& [name, shape, trainable, defaults] : parameters_) {
      const Ref first = builder_.add_parameter(name, shape, trainable, std::move(defaults));
      parameter_count_ += element_count(shape);
      if (!weights_.add(name, first, element_count(shape))) {
        refuse("two parameters are called '", name, "'; rename one");
      }
    }

    const std::uint32_t unnamed_inputs = input_ids_.empty() ? builder_.data().input_count : 0;
    sources_.reserve(input_ids_.size() + nodes_.size() + 1);
    if (unnamed_inputs > 0) sources_.add(kInputVector, Ref::input(0), unnamed_inputs);
    for (std::uint32_t input = 0; input < input_ids_.size(); ++input) {
      if (!sources_.add(input_ids_[input], Ref::input(input), 1)) {
        refuse("two inputs are called '", input_ids_[input], "'; rename one");
      }
    }

    std::uint32_t values = 0;
    for (FileNode& node : nodes_) {
      const std::uint32_t results = result_count(node);
      if (results == 0) fail(node, "node '", node.id, "' has no values");
      if (results > limits::kValues - values) {
        fail(node, "the network has more than ", limits::kValues, " values, which is the limit");
      }
      node.first_value = values;
      first_values_.push_back(values);
      const std::optional<IndexedName> split = split_index(node.id);
      const bool is_input = split && split->name == kInputVector && split->index < unnamed_inputs;
      if (is_input || !sources_.add(node.id, Ref::value(node.first_value), results)) {
        fail(node, "the name '", node.id, "' is used twice. Inputs and nodes share one namespace; ",
             "rename one");
      }
      values += results;
    }
  }

  void read_arguments() {
    for (FileNode& node : nodes_) {
      if (node.tensor) {
        read_operands(node);
        continue;
      }
      const std::size_t first = arguments_.size();
      if (node.arguments_mark != 0) {
        json_.seek(node.arguments_mark);
        json_.list([this] { arguments_.push_back(read_argument()); });
      }
      node.arguments_end = arguments_.size();
      const std::uint32_t needed = function_of(node).argument_count();
      if (const std::size_t count = arguments_.size() - first; count < needed) {
        fail(node, "node '", node.id, "' reads a[", needed - 1, "], but has ", count,
             count == 1 ? " argument" : " arguments");
      }
    }
  }

  void read_operands(FileNode& node) {
    std::vector<Tensor>& operands = node.tensor->operands;
    if (node.arguments_mark == 0) fail(node, "node '", node.id, "' has no 'operands'");
    json_.seek(node.arguments_mark);
    json_.list([&] { operands.push_back(read_operand()); });
    in_node(node, [&] { check_shapes(*node.tensor); });
    for (const Tensor& operand : operands) {
      if (operand.size() == 0) continue;
      for (const Ref ref :
           operand.is_strided() ? std::vector{operand.at(0)} : stored_refs(operand)) {
        if (ref.kind() == Ref::Kind::value) arguments_.emplace_back(ref);
      }
    }
    node.arguments_end = arguments_.size();
  }

  Tensor read_operand() {
    static const auto keys =
        joined_keys(OperandText::kKeys, {"source", "parameter", "constant", "list", "positions"});
    json_.peek();
    const JsonReader start = json_;
    OperandText text;
    std::vector<Ref> firsts;
    std::optional<std::vector<Ref>> list;
    std::optional<Shape> positions;
    json_.record(keys, [&](std::string_view key) {
      if (key == "source") {
        firsts.push_back(read_source());
      } else if (key == "parameter") {
        firsts.push_back(read_weight());
      } else if (key == "constant") {
        firsts.push_back(builder_.constant(json_.number()));
      } else if (key == "list") {
        list.emplace();
        json_.list([&] { list->push_back(read_element()); });
      } else if (key == "positions") {
        positions = read_integers(json_);
      } else {
        text.read(json_, key);
      }
    });
    return start.placing_errors([&] {
      if (firsts.size() != (list ? 0 : 1)) {
        refuse("an operand has one of 'source', 'parameter', 'constant' and 'list'");
      }
      if (positions && !list) refuse("'positions' applies only to a 'list'");
      if (!list) return view(text, firsts[0]);
      return positions ? text.sparse(*positions, std::move(*list)) : text.list(std::move(*list));
    });
  }

  // Of the inputs, of θ, or of one node's values.
  [[nodiscard]] Tensor view(const OperandText& text, Ref first) const {
    if (first.kind() == Ref::Kind::value) {
      const FileNode& node = nodes_[node_of(first)];
      return text.strided(first, Ref::value(node.first_value), result_count(node));
    }
    const bool is_input = first.kind() == Ref::Kind::input;
    return text.strided(first, {first.kind(), 0},
                        is_input ? builder_.data().input_count : parameter_count_);
  }

  Ref read_element() {
    const Argument argument = read_argument();
    if (argument.source == Ref::one()) return argument.weight;
    if (argument.weight != Ref::one()) json_.fail("an element is a source, or [1, parameter]");
    return argument.source;
  }

  Argument read_argument() {
    if (json_.peek() != Type::list) return read_source();
    constexpr std::string_view kForm = "an argument is [source, weight], or a bare source";
    Argument argument(Ref{}, Ref{});
    json_.list([&] {
      if (argument.weight) json_.fail(kForm);
      if (argument.source) {
        argument.weight = read_weight();
      } else {
        argument.source = read_source();
      }
    });
    if (!argument.weight) json_.fail(kForm);
    return argument;
  }

  std::vector<Ref> read_sources(std::optional<std::size_t> mark) {
    std::vector<Ref> sources;
    if (!mark) return sources;
    json_.seek(*mark);
    json_.list([&] { sources.push_back(read_source()); });
    return sources;
  }

  Ref read_source() {
    return read_ref(sources_, "input or node", weights_,
                    "A parameter is a weight; to use it alone, write [1, \"name\"]");
  }

  Ref read_weight() {
    return read_ref(weights_, "parameter", sources_,
                    "A weight is a parameter or a number; to multiply values, use a product");
  }

  Ref read_ref(const Namespace& names, const char* what, const Namespace& other_names,
               const char* advice_if_other) {
    const Type type = json_.peek();
    if (type == Type::number) return builder_.constant(json_.number());
    if (type != Type::string) json_.fail("expected a number, or the name of some ", what);
    const std::string text = json_.string();
    if (const Ref ref = names.find(json_, text)) return ref;
    const std::string_view name = split_index(text).value_or(IndexedName{text}).name;
    if (!other_names.contains(name)) json_.fail("no ", what, " is called '", name, "'");
    json_.fail("no ", what, " is called '", name, "'. ", advice_if_other);
  }

  void add_nodes(std::span<const std::uint32_t> order) {
    SharedLists lists(builder_);
    std::vector<Ref> sources;
    std::vector<Ref> weights;
    for (const std::uint32_t index : order) {
      FileNode& node = nodes_[index];
      if (node.tensor) {
        add_tensor_node(index);
        continue;
      }
      std::span<const Argument> arguments = arguments_of(index);
      Ref bias;
      if (function_of(node).reduce() == Reduce::sum && !arguments.empty() &&
          arguments.front().source == Ref::one()) {
        bias = arguments.front().weight;
        arguments = arguments.subspan(1);
      }
      sources.clear();
      weights.clear();
      for (const Argument& argument : arguments) {
        sources.push_back(renumbered(argument.source));
        weights.push_back(argument.weight);
      }
      const RefList source_list = lists.add(sources);
      node.added = builder_.add_node(node.function, source_list, lists.add(weights), bias);
    }
  }

  void add_tensor_node(std::uint32_t index) {
    FileNode& node = nodes_[index];
    TensorNode& tensor = *node.tensor;
    tensor.function = static_cast<std::uint32_t>(node.function);
    if (auto name = names_.extract(index)) {
      tensor.name = std::move(name.mapped());
    } else if (!node.id.starts_with(kUnnamedMark)) {
      tensor.name = node.id;
    }
    for (Tensor& operand : tensor.operands) {
      if (operand.size() == 0) continue;
      operand = operand.is_strided()
                    ? Tensor::strided(operand.shape(), operand.strides(), renumbered(operand.at(0)))
                    : with_refs_replaced(operand, [this](Ref ref) { return renumbered(ref); });
    }
    node.added = builder_.add_node(std::move(tensor));
  }

  void name_nodes(std::vector<std::uint32_t> order) {
    std::erase_if(order, [&](std::uint32_t node) { return nodes_[node].tensor != nullptr; });
    const auto is_unnamed = [&](std::uint32_t node) { return nodes_[node].id == unnamed_id(node); };
    if (names_.empty() && std::ranges::all_of(order, is_unnamed)) return;
    for (auto& [node, name] : names_) nodes_[node].id = std::move(name);
    std::vector<std::string>& names = builder_.description().node_names;
    names.reserve(order.size());
    for (const std::uint32_t node : order) names.push_back(std::move(nodes_[node].id));
  }

  [[nodiscard]] std::uint32_t result_count(const FileNode& node) const {
    return node.tensor ? static_cast<std::uint32_t>(element_count(node.tensor->shape))
                       : function_of(node).result_count();
  }

  [[nodiscard]] const Function& function_of(const FileNode& node) const {
    return builder_.data().functions[static_cast<std::size_t>(node.function)];
  }

  [[nodiscard]] std::span<const Argument> arguments_of(std::uint32_t node) const {
    const std::size_t first = node == 0 ? 0 : nodes_[node - 1].arguments_end;
    return std::span(arguments_).subspan(first, nodes_[node].arguments_end - first);
  }

  [[nodiscard]] std::uint32_t node_of(Ref source) const {
    if (source.kind() != Ref::Kind::value) return kNoNode;
    const std::uint32_t value = source.index();
    // In most files each node has one value.
    if (value < first_values_.size() && first_values_[value] == value) return value;
    const auto after = std::ranges::upper_bound(first_values_, value);
    return static_cast<std::uint32_t>(after - first_values_.begin()) - 1;
  }

  [[nodiscard]] Ref renumbered(Ref source) const {
    if (source.kind() != Ref::Kind::value) return source;
    const FileNode& node = nodes_[node_of(source)];
    return node.added + (source.index() - node.first_value);
  }

  // Runs `work`, and adds the node's place and id to any InputError that it throws.
  template <typename Work>
  void in_node(const FileNode& node, Work work) {
    try {
      work();
    } catch (const InputError& error) {
      fail(node, "node '", node.id, "': ", error.what());
    }
  }

  template <typename... Parts>
  [[noreturn]] void fail(const FileNode& node, const Parts&... cause) {
    json_.seek(node.mark);
    json_.fail(cause...);
  }

  JsonReader json_;
  Builder builder_;
  bool allows_tensors_ = false;
  bool has_inputs_ = false;
  std::size_t parameter_count_ = 0;
  std::optional<std::size_t> outputs_mark_;
  std::optional<std::size_t> logits_mark_;
  std::vector<std::string> input_ids_;
  std::vector<Parameter> parameters_;
  std::vector<FileNode> nodes_;
  std::vector<std::uint32_t> first_values_;  // Of each node.
  std::vector<Argument> arguments_;
  std::map<std::size_t, std::string> names_;  // Of the nodes whose name is not their id.
  std::map<FunctionText, Builder::FunctionId> functions_;
  Namespace sources_;
  Namespace weights_;
};

}  // namespace

Architecture read_json_architecture(JsonReader json) { return Parser(json).parse(); }

}  // namespace dagmill::io
