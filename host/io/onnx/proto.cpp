#include "host/io/onnx/proto.hpp"

#include <algorithm>
#include <string>
#include <unordered_map>
#include <utility>

#include "dagmill/limits.hpp"
#include "host/graph/message.hpp"
#include "host/graph/shapes.hpp"
#include "host/io/onnx/wire.hpp"

namespace dagmill::onnx {
namespace {

// One message, whose fields are asked for by number. Each question reads through it once, which
// keeps the code below as plain as onnx.proto; a field's content is skipped in constant time.
class Message {
 public:
  explicit Message(std::string_view bytes) : bytes_(bytes) {}

  [[nodiscard]] std::string_view bytes() const { return bytes_; }

  [[nodiscard]] std::vector<std::string_view> texts(std::uint32_t number) const {
    std::vector<std::string_view> result;
    for_each_field(bytes_, [&](std::uint32_t field, Reader& reader) {
      if (field == bytes_field(number)) result.push_back(get_bytes(reader));
      return field == bytes_field(number);
    });
    return result;
  }

  [[nodiscard]] std::vector<std::int64_t> integers(std::uint32_t number) const {
    std::vector<std::int64_t> result;
    for_each_field(bytes_, [&](std::uint32_t field, Reader& reader) {
      if (field == varint_field(number)) result.push_back(reader.get_int64());
      if (field == bytes_field(number)) {
        for (const std::int64_t integer : reader.get_packed_int64()) result.push_back(integer);
      }
      return field == varint_field(number) || field == bytes_field(number);
    });
    return result;
  }

  [[nodiscard]] std::vector<double> floats(std::uint32_t number) const {
    std::vector<double> result;
    for_each_field(bytes_, [&](std::uint32_t field, Reader& reader) {
      if (field == float_field(number)) result.push_back(reader.get_float());
      if (field == bytes_field(number)) {
        for (const float real : reader.get_packed_float()) result.push_back(real);
      }
      return field == float_field(number) || field == bytes_field(number);
    });
    return result;
  }

  [[nodiscard]] std::vector<Message> messages(std::uint32_t number) const {
    std::vector<Message> result;
    for (const std::string_view bytes : texts(number)) result.emplace_back(bytes);
    return result;
  }

  [[nodiscard]] std::optional<Message> message(std::uint32_t number) const {
    const std::vector<Message> all = messages(number);
    return all.empty() ? std::nullopt : std::optional(all.back());
  }
  [[nodiscard]] std::string_view text(std::uint32_t number) const {
    return message(number).value_or(Message({})).bytes();
  }
  [[nodiscard]] std::int64_t integer(std::uint32_t number, std::int64_t absent = 0) const {
    const std::vector<std::int64_t> all = integers(number);
    return all.empty() ? absent : all.back();
  }

 private:
  std::string_view bytes_;
};

std::string_view plain_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

StoredTensor parse_tensor(const Message& message) {
  StoredTensor tensor{.name = message.text(8),
                      .shape = message.integers(1),
                      .type = static_cast<Type>(message.integer(2)),
                      .message = message.bytes(),
                      .is_external = message.integer(14) == 1};
  volume(tensor.shape);
  for (const Message& entry : message.messages(13)) tensor.external[entry.text(1)] = entry.text(2);
  return tensor;
}

StoredTensor parse_sparse_tensor(const Message& message) {
  StoredTensor tensor = parse_tensor(Message(message.text(1)));
  tensor.indices = std::make_shared<StoredTensor>(parse_tensor(Message(message.text(2))));
  tensor.dense_shape = message.integers(3);
  volume(tensor.dense_shape);
  return tensor;
}

Port parse_port(const Message& message) {
  Port port{.name = message.text(1)};
  const Message tensor_type(Message(message.text(2)).text(1));
  port.type = static_cast<Type>(tensor_type.integer(1));
  if (const std::optional<Message> shape = tensor_type.message(2)) {
    port.shape.emplace();
    for (const Message& dimension : shape->messages(1)) {
      port.shape->push_back(std::max(dimension.integer(1, Port::kSymbolic), Port::kSymbolic));
      port.symbols.push_back(dimension.text(2));
    }
  }
  return port;
}

Graph parse_graph(const Message& message, int depth);

Attribute parse_attribute(const Message& message, int depth) {
  Attribute attribute{message.floats(7), message.integers(8), message.texts(9)};
  // A writer may leave out a number that is 0, and give only the attribute's type.
  const std::int64_t type = message.integer(20);
  if (const std::vector<double> real = message.floats(2); type == 1 || !real.empty()) {
    attribute.reals.push_back(real.empty() ? 0 : real.back());
  }
  if (type == 2 || !message.integers(3).empty()) attribute.integers.push_back(message.integer(3));
  if (message.message(4)) attribute.texts.push_back(message.text(4));
  if (const auto tensor = message.message(5)) attribute.tensor = parse_tensor(*tensor);
  if (const auto tensor = message.message(22)) attribute.tensor = parse_sparse_tensor(*tensor);
  if (const auto graph = message.message(6)) {
    attribute.graph = std::make_shared<Graph>(parse_graph(*graph, depth + 1));
  }
  return attribute;
}

Operation parse_operation(const Message& message, int depth) {
  Operation operation{message.text(3), message.text(4), plain_domain(message.text(7)),
                      message.texts(1), message.texts(2)};
  for (const Message& attribute : message.messages(5)) {
    const std::string_view name = attribute.text(1);
    // The standard leaves such names to tools, for notes of their own.
    if (name.starts_with("__")) continue;
    if (!operation.attributes.emplace(name, parse_attribute(attribute, depth)).second) {
      refuse("node '", operation.name, "' (", operation.type, ") has the attribute '", name,
             "' twice");
    }
  }
  return operation;
}

// PyTorch's exporter notes each initializer's kind in its ValueInfoProto.
void read_kinds(const Message& message, Graph& graph) {
  std::unordered_map<std::string_view, bool> was_trained;
  for (const Message& value : message.messages(13)) {
    for (const Message& entry : value.messages(4)) {
      if (entry.text(1) != "pkg.torch.export.graph_signature.InputSpec.kind") continue;
      was_trained[value.text(1)] = entry.text(2) == "PARAMETER";
    }
  }
  for (StoredTensor& stored : graph.initializers) {
    const auto entry = was_trained.find(stored.name);
    if (entry != was_trained.end()) stored.was_trained = entry->second;
  }
}

Graph parse_graph(const Message& message, int depth) {
  if (depth > limits::kNesting) refuse("graphs nest more than ", limits::kNesting, " deep");
  Graph graph{.name = message.text(2)};
  for (const Message& node : message.messages(1)) {
    graph.operations.push_back(parse_operation(node, depth));
  }
  for (const Message& tensor : message.messages(5)) {
    graph.initializers.push_back(parse_tensor(tensor));
  }
  for (const Message& tensor : message.messages(15)) {
    graph.initializers.push_back(parse_sparse_tensor(tensor));
  }
  for (const Message& port : message.messages(11)) graph.inputs.push_back(parse_port(port));
  for (const Message& port : message.messages(12)) graph.outputs.push_back(parse_port(port));
  read_kinds(message, graph);
  put_in_order(graph);
  return graph;
}

Metadata parse_metadata(const Message& model, const Graph& graph) {
  std::string producer(model.text(2));
  if (!producer.empty() && !model.text(3).empty()) (producer += ' ') += model.text(3);
  Metadata metadata = {{"name", std::string(graph.name)},
                       {"producer", producer},
                       {"description", std::string(model.text(6))}};
  for (const Message& entry : model.messages(14)) {
    // The standard suggests these two keys.
    std::string_view key = entry.text(1);
    if (key == "model_license") key = "license";
    if (key == "model_author") key = "author";
    metadata[std::string(key)] = entry.text(2);
  }
  std::erase_if(metadata, [](const auto& entry) { return entry.second.empty(); });
  return metadata;
}

}  // namespace

File parse_file(std::string_view bytes) {
  const Message model(bytes);
  const std::optional<Message> graph = model.message(7);
  if (!graph) refuse("this is not an ONNX model: it holds no graph");
  File file{.graph = parse_graph(*graph, 0)};
  for (const Message& opset : model.messages(8)) {
    std::int64_t& version = file.opsets[plain_domain(opset.text(1))];
    version = std::max(version, opset.integer(2));
  }
  file.metadata = parse_metadata(model, file.graph);
  return file;
}

}  // namespace dagmill::onnx
