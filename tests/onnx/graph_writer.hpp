#pragma once

// Writes small ONNX files, so that a test can state its graph in a few lines.

#include <protozero/pbf_writer.hpp>

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "host/io/onnx/onnx.hpp"
#include "host/io/onnx/proto.hpp"

namespace dagmill::onnx {

class GraphWriter {
 public:
  using Names = std::vector<std::string>;
  using Setting = std::variant<int, float, const char*, Shape>;
  /// As an extent, the symbolic one.
  static constexpr std::int64_t kRows = -1;

  explicit GraphWriter(int opset = 25) : opset_(opset) {}

  std::string input(const Shape& shape, Type type = Type::float32) {
    std::string name = new_name();
    Writer graph(graph_);
    Writer port(graph, 11);
    port.add_string(1, name);
    Writer kind(port, 2);
    Writer tensor(kind, 1);
    tensor.add_int32(1, static_cast<std::int32_t>(type));
    Writer extents(tensor, 2);
    for (const std::int64_t extent : shape) {
      Writer dimension(extents, 1);
      extent == kRows ? dimension.add_string(2, "rows") : dimension.add_int64(1, extent);
    }
    return name;
  }

  std::string reals(const Shape& shape, const std::vector<float>& numbers) {
    return initializer(shape, Type::float32, [&](Writer& tensor) {
      tensor.add_packed_float(4, numbers.begin(), numbers.end());
    });
  }

  std::string integers(const Shape& numbers) {
    return initializer({std::ssize(numbers)}, Type::int64, [&](Writer& tensor) {
      tensor.add_packed_int64(7, numbers.begin(), numbers.end());
    });
  }

  /// Adds a node, and returns the name of its one output.
  std::string node(const std::string& type, const Names& inputs,
                   const std::map<std::string, Setting>& attributes = {}) {
    std::string name = new_name();
    Writer graph(graph_);
    Writer node(graph, 1);
    for (const std::string& input : inputs) node.add_string(1, input);
    node.add_string(2, name);
    node.add_string(4, type);
    for (const auto& [key, setting] : attributes) {
      Writer attribute(node, 5);
      attribute.add_string(1, key);
      if (const auto* real = std::get_if<float>(&setting)) attribute.add_float(2, *real);
      if (const auto* integer = std::get_if<int>(&setting)) attribute.add_int64(3, *integer);
      if (const auto* text = std::get_if<const char*>(&setting)) attribute.add_string(4, *text);
      if (const auto* list = std::get_if<Shape>(&setting)) {
        attribute.add_packed_int64(8, list->begin(), list->end());
      }
    }
    return name;
  }

  /// Imports the graph, with this one output.
  [[nodiscard]] Model import(const std::string& output, const LoadOptions& options = {}) const {
    std::string graph = graph_;
    {
      Writer writer(graph);
      Writer(writer, 12).add_string(1, output);
    }
    std::string file;
    Writer model(file);
    model.add_message(7, graph);
    Writer(model, 8).add_int64(2, opset_);
    return io::read_onnx(file, std::nullopt, options);
  }

 private:
  using Writer = protozero::pbf_writer;

  std::string new_name() { return "v" + std::to_string(name_count_++); }

  template <typename Fill>
  std::string initializer(const Shape& shape, Type type, Fill fill) {
    std::string name = new_name();
    Writer graph(graph_);
    Writer tensor(graph, 5);
    tensor.add_packed_int64(1, shape.begin(), shape.end());
    tensor.add_int32(2, static_cast<std::int32_t>(type));
    tensor.add_string(8, name);
    fill(tensor);
    return name;
  }

  int opset_;
  std::string graph_;  // A GraphProto, with the field numbers of onnx.proto.
  int name_count_ = 0;
};

}  // namespace dagmill::onnx
