#include "host/io/models/checkpoint_formats.hpp"

#include <cmath>
#include <utility>

#include "dagmill/limits.hpp"
#include "host/io/models/architecture_binary.hpp"
#include "host/io/models/json_parts.hpp"
#include "host/io/npy.hpp"

namespace dagmill::io {
namespace {

using Type = JsonReader::Type;

// The name under which a checkpoint that is one plain vector is stored.
constexpr std::string_view kThetaName = "__theta__";

Checkpoint make_checkpoint(std::vector<TensorInfo> tensors, std::vector<double> values,
                           Metadata metadata) {
  if (tensors.size() == 1 && tensors.front().name == kThetaName) {
    return Checkpoint(std::move(values), std::move(metadata));
  }
  return {std::move(tensors), std::move(values), std::move(metadata)};
}

std::vector<TensorInfo> tensors_to_store(const Checkpoint& checkpoint) {
  if (checkpoint.tensors().empty() && !checkpoint.values().empty()) {
    return {{std::string(kThetaName), {std::ssize(checkpoint.values())}}};
  }
  for (const TensorInfo& tensor : checkpoint.tensors()) {
    if (tensor.name == kMetadataKey) refuse("a stored tensor cannot be called ", kMetadataKey);
  }
  return {checkpoint.tensors().begin(), checkpoint.tensors().end()};
}

// The values in the narrowest precision that loses nothing.
class PackedValues {
 public:
  explicit PackedValues(std::span<const double> values) : wide_(values) {
    const auto fits = [](double value) {
      return static_cast<float>(value) == value || std::isnan(value);
    };
    if (std::ranges::all_of(values, fits)) narrow_.assign(values.begin(), values.end());
  }

  [[nodiscard]] bool is_narrow() const { return narrow_.size() == wide_.size(); }
  [[nodiscard]] std::string_view bytes() const {
    return is_narrow() ? bytes_of<float>(narrow_) : bytes_of(wide_);
  }

 private:
  std::span<const double> wide_;
  std::vector<float> narrow_;
};

// Reads a number or a nested list. The first element of each list decides the shape.
class NestedList {
 public:
  NestedList(JsonReader& json, std::string_view name, std::vector<double>& values)
      : json_(json), name_(name), values_(values) {
    read(0, true);
  }

  Shape shape() && { return std::move(shape_); }

 private:
  void read(std::size_t depth, bool is_first) {
    const bool is_list = json_.peek() == Type::list;
    if (is_first && is_list) shape_.push_back(0);
    if (is_list != (depth < shape_.size())) ragged();
    if (!is_list) {
      values_.push_back(json_.number());
      return;
    }
    std::int64_t extent = 0;
    json_.list([&] { read(depth + 1, extent++ == 0 && is_first); });
    if (is_first) shape_[depth] = extent;
    if (extent != shape_[depth]) ragged();
  }

  [[noreturn]] void ragged() const {
    json_.fail("the lists of '", name_, "' differ in length or in depth");
  }

  JsonReader& json_;
  std::string_view name_;
  std::vector<double>& values_;
  Shape shape_;
};

void write_nested(JsonWriter& json, std::span<const std::int64_t> shape,
                  std::span<const double> values) {
  if (shape.empty()) {
    json.number(values.front()).check_size();
    return;
  }
  const std::size_t step = element_count(shape.subspan(1));
  json.raw("[");
  for (std::size_t first = 0; first < values.size(); first += step) {
    write_nested(json.raw(first == 0 ? "" : ", "), shape.subspan(1), values.subspan(first, step));
  }
  json.raw("]");
}

}  // namespace

Checkpoint read_safetensors_checkpoint(const Safetensors& content) {
  if (holds_architecture(content)) refuse("this is an architecture, not a checkpoint");
  std::size_t count = 0;
  for (const StoredTensor& tensor : content.tensors) count += element_count(tensor.shape);
  if (count > limits::kValues) {
    refuse("the checkpoint has ", count, " values; the limit is ", limits::kValues);
  }
  std::vector<TensorInfo> tensors;
  std::vector<double> values(count);
  std::span<double> rest = values;
  for (const StoredTensor& tensor : content.tensors) {
    const std::size_t size = element_count(tensor.shape);
    decode(tensor.dtype, tensor.bytes.data(), rest.first(size));
    rest = rest.subspan(size);
    tensors.push_back({tensor.name, tensor.shape});
  }
  return make_checkpoint(std::move(tensors), std::move(values), content.metadata);
}

Checkpoint read_json_checkpoint(JsonReader json) {
  std::vector<TensorInfo> tensors;
  std::vector<double> values;
  Metadata metadata;
  if (json.peek() == Type::list) {
    json.list([&] { values.push_back(json.number()); });
  } else {
    if (json.find({"dagmill"}) && json.find({"outputs"})) {
      refuse("this is an architecture, not a checkpoint");
    }
    json.object([&](const std::string& name) {
      if (name == kMetadataKey) {
        metadata = read_metadata(json);
      } else {
        tensors.push_back({name, NestedList(json, name, values).shape()});
      }
    });
  }
  json.finish();
  if (tensors.empty()) return Checkpoint(std::move(values), std::move(metadata));
  return make_checkpoint(std::move(tensors), std::move(values), std::move(metadata));
}

std::string write_safetensors_checkpoint(const Checkpoint& checkpoint) {
  const PackedValues values(checkpoint.values());
  const Dtype dtype = values.is_narrow() ? Dtype::float32 : Dtype::float64;
  Safetensors content{checkpoint.metadata()};
  if (holds_architecture(content)) refuse("this metadata would mark the file as an architecture");
  std::string_view rest = values.bytes();
  for (TensorInfo& tensor : tensors_to_store(checkpoint)) {
    const std::string_view bytes = rest.substr(0, element_count(tensor.shape) * size_of(dtype));
    rest.remove_prefix(bytes.size());
    content.tensors.push_back({std::move(tensor.name), dtype, std::move(tensor.shape), bytes});
  }
  return write_safetensors(content);
}

std::string write_json_checkpoint(const Checkpoint& checkpoint) {
  const std::vector<TensorInfo> tensors = tensors_to_store(checkpoint);
  JsonWriter json;
  json.raw("{\n  ");
  if (!checkpoint.metadata().empty()) {
    json.key(kMetadataKey).metadata(checkpoint.metadata()).raw(tensors.empty() ? "" : ",\n  ");
  }
  std::span<const double> rest = checkpoint.values();
  json.join(tensors, ",\n  ", [&](const TensorInfo& tensor) {
    if (tensor.shape.size() >= limits::kNesting) {
      refuse("'", tensor.name, "' has too many axes for JSON; save it as .safetensors");
    }
    const std::size_t size = element_count(tensor.shape);
    write_nested(json.key(tensor.name), tensor.shape, rest.first(size));
    rest = rest.subspan(size);
  });
  return json.raw("\n}\n").take();
}

std::string write_npy_checkpoint(const Checkpoint& checkpoint) {
  const PackedValues values(checkpoint.values());
  const Precision precision = values.is_narrow() ? Precision::float32 : Precision::float64;
  return npy_header(precision, Shape{std::ssize(checkpoint.values())}).append(values.bytes());
}

}  // namespace dagmill::io
