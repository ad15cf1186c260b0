#include "host/io/models/architecture_binary.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "dagmill/limits.hpp"
#include "host/io/models/json_parts.hpp"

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
  check_version(content.metadata.at(kVersionKey), "binary architecture format");
  const std::vector<char> description = kDescription.load(content);
  Architecture::Data data = read_description({description.data(), description.size()});
  data.constants = kConstants.load(content);
  data.pool = kPool.load(content);
  data.outputs = kOutputs.load(content);
  if (data.description.classes) data.logits = kLogits.load(content);
  data.nodes = read_nodes(content, data.functions);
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
      {{kVersionKey, "1"}},
      {kConstants.store(data.constants), kStarts.store(starts), kStrides.store(strides),
       kSizes.store(sizes), kBiases.store(biases), kFunctions.store(functions),
       kPool.store(data.pool), kOutputs.store(data.outputs), kDescription.store(description)}};
  if (data.description.classes)
    content.tensors.insert(content.tensors.end() - 1, kLogits.store(data.logits));
  return write_safetensors(content);
}

}  // namespace dagmill::io
