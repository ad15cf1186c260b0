#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "dagmill/architecture.hpp"

/// The messages of onnx.proto, cut down to what the importer reads. All views are into the file's
/// bytes.
namespace dagmill::onnx {

/// `TensorProto.DataType`. Numbers without a name here are types that cannot be read.
enum class Type : std::int32_t {
  undefined = 0,
  float32 = 1,
  uint8 = 2,
  int8 = 3,
  uint16 = 4,
  int16 = 5,
  int32 = 6,
  int64 = 7,
  string = 8,
  boolean = 9,
  float16 = 10,
  float64 = 11,
  uint32 = 12,
  uint64 = 13,
  bfloat16 = 16,
};

constexpr bool is_real(Type type) {
  return type == Type::float32 || type == Type::float64 || type == Type::float16 ||
         type == Type::bfloat16;
}

constexpr bool is_long_integer(Type type) {
  return type == Type::int32 || type == Type::int64 || type == Type::uint32 || type == Type::uint64;
}

/// A tensor whose numbers are still in the file.
struct StoredTensor {
  std::string_view name;
  Shape shape;
  Type type = Type::undefined;
  std::string_view message;  ///< The whole TensorProto.
  bool is_external = false;
  std::map<std::string_view, std::string_view> external;
  /// If the tensor is sparse, it has `dense_shape`, and `shape` is that of its values.
  std::shared_ptr<const StoredTensor> indices;
  Shape dense_shape;
  /// Whether it was a parameter or a buffer of its module, where the exporter says so.
  std::optional<bool> was_trained{};

  [[nodiscard]] const Shape& full_shape() const { return indices ? dense_shape : shape; }
};

struct Graph;

/// A single number or string is a list of one.
struct Attribute {
  std::vector<double> reals;
  std::vector<std::int64_t> integers;
  std::vector<std::string_view> texts;
  std::optional<StoredTensor> tensor;
  std::shared_ptr<const Graph> graph;
};

struct Operation {
  std::string_view name;
  std::string_view type;
  std::string_view domain;               ///< Empty for the standard's own.
  std::vector<std::string_view> inputs;  ///< An empty name stands for one that is left out.
  std::vector<std::string_view> outputs;
  std::map<std::string_view, Attribute> attributes;
};

/// An input or output of a graph.
struct Port {
  static constexpr std::int64_t kSymbolic = -1;

  std::string_view name;
  Type type = Type::undefined;  ///< Undefined for what is not a tensor.
  std::optional<Shape> shape;
  std::vector<std::string_view> symbols;  ///< For each axis, its name if it has one.
};

struct Graph {
  std::string_view name;
  /// Only those that an output needs, each after those that it reads.
  std::vector<Operation> operations;
  std::vector<StoredTensor> initializers;
  std::vector<Port> inputs;  ///< Without those that are initializers.
  std::vector<Port> outputs;
  std::vector<std::string_view> captures;  ///< Names that it reads and does not define.
};

struct File {
  Graph graph;
  std::map<std::string_view, std::int64_t> opsets;  ///< By domain.
  Metadata metadata;
};

/// Throws InputError if the bytes are not a whole ModelProto, or its graph has a cycle.
File parse_file(std::string_view bytes);

/// Establishes what Graph says of `operations`, `inputs` and `captures`.
void put_in_order(Graph& graph);

}  // namespace dagmill::onnx
