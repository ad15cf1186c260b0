#include "host/io/models/architecture_binary.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <iterator>
#include <utility>

#include "dagmill/limits.hpp"
#include "host/graph/nodes.hpp"
#include "host/graph/operands.hpp"
#include "host/graph/shapes.hpp"
#include "host/io/models/json_parts.hpp"
#include "host/io/models/tensor_json.hpp"

namespace dagmill::io {
namespace {

constexpr const char* kVersionKey = "dagmill.architecture";

// One tensor of the file: a vector, or a matrix with a row for each node.
template <typename T>
struct Array {
  std::string_view name;
  Dtype dtype;
  std::int64_t columns = 0;  // 0 for a vector.

  [[nodiscard]] Shape shape(std::size_t rows) const {
    const auto extent = static_cast<std::int64_t>(rows);
    return columns == 0 ? Shape{extent} : Shape{extent, columns};
  }

  [[nodiscard]] StoredTensor store(std::span<const T> values) const {
    return {std::string(name), dtype, shape(values.size()), bytes_of(values)};
  }

  [[nodiscard]] std::vector<T> load(const Safetensors& content) const {
    const auto tensor = std::ranges::find(content.tensors, name, &StoredTensor::name);
    if (tensor == content.tensors.end()) refuse("the architecture lacks the tensor '", name, "'");
    const std::size_t rows = tensor->bytes.size() / sizeof(T);
    if (tensor->dtype != dtype || tensor->shape != shape(rows)) {
      refuse("the architecture's tensor '", name, "' has the wrong dtype or shape");
    }
    std::vector<T> values(rows);
    if (rows > 0) std::memcpy(values.data(), tensor->bytes.data(), tensor->bytes.size());
    return values;
  }
};

// A field of a node's two lists: its sources, and then its weights.
template <typename T>
using Pair = std::array<T, 2>;

constexpr Array<double> kConstants{"constants", Dtype::float64};
constexpr Array<Pair<std::uint64_t>> kStarts{"node.list_starts", Dtype::uint64, 2};
constexpr Array<Pair<std::int32_t>> kStrides{"node.list_strides", Dtype::int32, 2};
constexpr Array<std::uint32_t> kSizes{"node.arguments", Dtype::uint32};
constexpr Array<Ref> kBiases{"node.bias", Dtype::uint32};
constexpr Array<std::uint32_t> kFunctions{"node.function", Dtype::uint32};
constexpr Array<Ref> kPool{"pool", Dtype::uint32};
constexpr Array<Ref> kOutputs{"outputs", Dtype::uint32};
constexpr Array<Ref> kLogits{"logits", Dtype::uint32};
constexpr Array<char> kDescription{"description", Dtype::uint8};
constexpr Array<char> kTensorNodes{"tensor_nodes", Dtype::uint8};
constexpr Array<Ref> kOperandRefs{"operand.refs", Dtype::uint32};
constexpr Array<std::int64_t> kOperandPositions{"operand.positions", Dtype::int64};

// The three tensors that hold tensor nodes.
struct TensorArrays {
  explicit TensorArrays(const Architecture::Data& data) {
    JsonWriter json;
    std::size_t scalar_nodes = 0;
    std::string_view before = "\n  {";
    const auto write = [&](const TensorNode& node) {
      TensorText::write(json.raw(std::exchange(before, ",\n  {")), node);
      if (!node.name.empty()) json.raw(", ").key("name").string(node.name);
      if (node.has_function()) json.raw(", ").key("function").integer(node.function);
      if (scalar_nodes > 0) json.raw(", ").key("after").integer(scalar_nodes);
      json.raw(", ").key("operands").raw("[");
      json.join(node.operands, ", ", [&](const Tensor& operand) { add(json, operand); }).raw("]}");
    };
    json.raw("[");
    for_each_node(data, [&](const Node&) { ++scalar_nodes; }, write);
    text = json.raw("\n]").take();
  }

  void add(JsonWriter& json, const Tensor& operand) {
    const OperandForm form = form_of(operand);
    OperandText::write(json.raw("{"), operand, form);
    if (form == OperandForm::strided) {
      json.raw(", ").key("start").integer(operand.at(0).bits());
    } else {
      std::ranges::copy(stored_refs(operand), std::back_inserter(refs));
    }
    if (form == OperandForm::sparse) {
      json.raw(", ").key("entries").integer(operand.entry_count());
      std::ranges::copy(entry_positions(operand), std::back_inserter(positions));
    }
    json.raw("}");
  }

  std::string text;
  std::vector<Ref> refs;
  Shape positions;
};

// Reads tensor nodes, and numbers the values of both kinds of node.
class TensorReader {
 public:
  TensorReader(const Safetensors& content, Architecture::Data& data)
      : text_(kTensorNodes.load(content)),
        refs_(kOperandRefs.load(content)),
        positions_(kOperandPositions.load(content)),
        json_(std::string_view(text_.data(), text_.size())),
        data_(data) {}

  void read() && {
    try {
      json_.list([this] { read_node(); });
      json_.finish();
    } catch (const InputError& error) {
      refuse("in the tensor '", kTensorNodes.name, "', ", error.what());
    }
    number_nodes_up_to(data_.nodes.size());
    if (used_refs_ != refs_.size() || used_positions_ != positions_.size()) {
      refuse("the architecture's 'operand.*' tensors are longer than its operands");
    }
  }

 private:
  void number_nodes_up_to(std::size_t end) {
    for (; numbered_ < end; ++numbered_) {
      Node& node = data_.nodes[numbered_];
      node.first_value = values_;
      if (node.function < data_.functions.size()) {
        values_ += data_.functions[node.function].result_count();
      }
    }
  }

  void read_node() {
    static const auto keys =
        joined_keys(TensorText::kKeys, {"name", "function", "after", "operands"});
    TensorText text;
    std::string name;
    std::optional<std::uint64_t> function;
    std::uint64_t after = 0;
    std::vector<Tensor> operands;
    json_.record(keys, [&](std::string_view key) {
      if (key == "name") {
        name = json_.string();
      } else if (key == "function") {
        function = std::min(json_.count(), limits::kValues);
      } else if (key == "after") {
        after = json_.count();
      } else if (key == "operands") {
        json_.list([&] { operands.push_back(read_operand()); });
      } else {
        text.read(json_, key);
      }
    });
    TensorNode node = json_.placing_errors([&] { return text.parse(); });
    if (function.has_value() != node.has_function()) {
      json_.fail(function ? "this op takes no 'function'" : "the key 'function' is missing");
    }
    if (after < numbered_ || after > data_.nodes.size()) {
      json_.fail("'after' is ", after, ", but must be from ", numbered_, " to ",
                 data_.nodes.size());
    }
    number_nodes_up_to(after);
    node.name = std::move(name);
    node.function = static_cast<std::uint32_t>(function.value_or(0));
    node.operands = std::move(operands);
    node.first_value = values_;
    values_ += static_cast<std::uint32_t>(element_count(node.shape));
    data_.tensor_nodes.push_back(std::move(node));
  }

  Tensor read_operand() {
    static const auto keys = joined_keys(OperandText::kKeys, {"start", "entries"});
    OperandText text;
    std::optional<std::uint64_t> start;
    std::optional<std::uint64_t> entries;
    json_.record(keys, [&](std::string_view key) {
      if (key == "start" || key == "entries") {
        (key == "start" ? start : entries) = json_.count();
      } else {
        text.read(json_, key);
      }
    });
    return json_.placing_errors([&] {
      if (start && entries) refuse("give either 'start' or 'entries'");
      if (entries) {
        return text.sparse(take(positions_, used_positions_, *entries),
                           take(refs_, used_refs_, *entries));
      }
      if (!start) return text.list(take(refs_, used_refs_, volume(text.shape())));
      if (*start >= Ref().bits()) refuse("'start' is ", *start, ", which is no reference");
      const Ref first = Ref::from_bits(static_cast<std::uint32_t>(*start));
      return text.strided(first, {first.kind(), 0}, limits::kValues);
    });
  }

  // Each operand has a stretch of its own, so the file's size bounds their memory.
  template <typename T>
  static std::vector<T> take(const std::vector<T>& all, std::size_t& used, std::uint64_t count) {
    if (count > all.size() - used) {
      refuse("an operand has ", count, " elements, but the 'operand.*' tensors have only ",
             all.size() - used, " left");
    }
    const std::span<const T> part = std::span(all).subspan(used, count);
    used += count;
    return {part.begin(), part.end()};
  }

  std::vector<char> text_;
  std::vector<Ref> refs_;
  Shape positions_;
  JsonReader json_;
  Architecture::Data& data_;
  std::size_t used_refs_ = 0;
  std::size_t used_positions_ = 0;
  std::size_t numbered_ = 0;  // The scalar nodes that have their numbers.
  std::uint32_t values_ = 0;
};

std::string write_description(const Architecture& architecture) {
  const Architecture::Description& description = architecture.description();
  JsonWriter json;
  json.raw("{\n  ").key("inputs").integer(architecture.input_count());
  write_preamble(json, architecture);
  json.raw(",\n  ").key("functions").raw("[");
  json.join(architecture.data().functions, ", ", [&](const Function& function) {
    FunctionText::of(function).write(json.raw("{"), "");
    json.raw("}");
  });
  json.raw("],\n  ").key("input_names").strings(description.input_names);
  json.raw(",\n  ").key("node_names").strings(description.node_names);
  return json.raw("\n}").take();
}

Function read_function(JsonReader& json) {
  static constexpr auto kKeys =
      std::to_array<std::string_view>({"reduce", "activation", "function"});
  FunctionText text;
  json.record(kKeys, [&](std::string_view key) { text.read(json, key); });
  return json.placing_errors([&] { return text.parse(); });
}

Architecture::Data read_description(std::string_view text) {
  Architecture::Data data;
  std::vector<std::string> input_names;
  std::vector<std::string> node_names;
  JsonReader json(text);
  Preamble preamble = read_preamble(
      json, {"inputs", "functions", "input_names", "node_names"}, [&](std::string_view key) {
        if (key == "input_names") input_names = read_strings(json);
        if (key == "node_names") node_names = read_strings(json);
        if (key == "functions") json.list([&] { data.functions.push_back(read_function(json)); });
        if (key == "inputs") {  // Too many stay too many, for the Architecture to refuse.
          data.input_count =
              static_cast<std::uint32_t>(std::min(json.count(), limits::kValues + 1));
        }
      });
  data.parameters = std::move(preamble.parameters);
  data.description = std::move(preamble.description);
  data.description.input_names = std::move(input_names);
  data.description.node_names = std::move(node_names);
  return data;
}

std::vector<Node> read_nodes(const Safetensors& content, std::span<const Function> known) {
  const auto starts = kStarts.load(content);
  const auto strides = kStrides.load(content);
  const auto sizes = kSizes.load(content);
  const auto biases = kBiases.load(content);
  const auto functions = kFunctions.load(content);
  for (const std::size_t rows : {strides.size(), sizes.size(), biases.size(), functions.size()}) {
    if (rows != starts.size()) refuse("the architecture's 'node.*' tensors differ in length");
  }
  std::vector<Node> nodes(starts.size());
  std::uint32_t values = 0;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    nodes[i] = {.sources = {starts[i][0], sizes[i], strides[i][0]},
                .weights = {starts[i][1], sizes[i], strides[i][1]},
                .bias = biases[i],
                .function = functions[i],
                .first_value = values};
    if (functions[i] < known.size()) values += known[functions[i]].result_count();
  }
  return nodes;
}

}  // namespace

bool holds_architecture(const Safetensors& content) {
  return content.metadata.contains(kVersionKey);
}

Architecture read_binary_architecture(const Safetensors& content) {
  if (!holds_architecture(content)) {
    refuse("this safetensors file is a checkpoint, not an architecture. Give the architecture as ",
           "the model, and this file as its checkpoint");
  }
  const bool has_tensor_nodes =
      allows_tensor_nodes(content.metadata.at(kVersionKey), "binary architecture format");
  const std::vector<char> description = kDescription.load(content);
  Architecture::Data data = read_description({description.data(), description.size()});
  data.constants = kConstants.load(content);
  data.pool = kPool.load(content);
  data.outputs = kOutputs.load(content);
  if (data.description.classes) data.logits = kLogits.load(content);
  data.nodes = read_nodes(content, data.functions);
  if (has_tensor_nodes) TensorReader(content, data).read();
  return Architecture(std::move(data));
}

std::string write_binary_architecture(const Architecture& architecture) {
  const Architecture::Data& data = architecture.data();
  const auto column = [&](auto field_of) {
    std::vector<decltype(field_of(Node{}))> values(data.nodes.size());
    std::ranges::transform(data.nodes, values.begin(), field_of);
    return values;
  };
  const auto starts = column(
      [](const Node& node) { return Pair<std::uint64_t>{node.sources.start, node.weights.start}; });
  const auto strides = column([](const Node& node) {
    return Pair<std::int32_t>{node.sources.stride, node.weights.stride};
  });
  const auto sizes = column([](const Node& node) { return node.sources.size; });
  const auto biases = column([](const Node& node) { return node.bias; });
  const auto functions = column([](const Node& node) { return node.function; });
  const std::string description = write_description(architecture);
  Safetensors content{
      {{kVersionKey, std::to_string(version_for(architecture))}},
      {kConstants.store(data.constants), kStarts.store(starts), kStrides.store(strides),
       kSizes.store(sizes), kBiases.store(biases), kFunctions.store(functions),
       kPool.store(data.pool), kOutputs.store(data.outputs), kDescription.store(description)}};
  if (data.description.classes)
    content.tensors.insert(content.tensors.end() - 1, kLogits.store(data.logits));
  if (data.tensor_nodes.empty()) return write_safetensors(content);
  const TensorArrays arrays(data);
  // Wider types come first, so that each tensor is aligned.
  content.tensors.insert(content.tensors.begin(), kOperandPositions.store(arrays.positions));
  content.tensors.insert(content.tensors.end() - 1, kOperandRefs.store(arrays.refs));
  content.tensors.push_back(kTensorNodes.store(arrays.text));
  return write_safetensors(content);
}

}  // namespace dagmill::io
