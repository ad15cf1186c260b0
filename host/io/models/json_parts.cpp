#include "host/io/models/json_parts.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "dagmill/limits.hpp"

namespace dagmill::io {
namespace {

std::vector<double> read_numbers(JsonReader& json) {
  std::vector<double> numbers;
  json.list([&] { numbers.push_back(json.number()); });
  return numbers;
}

template <typename Number>
void write_numbers(JsonWriter& json, const std::vector<Number>& numbers) {
  json.raw("[").join(numbers, ", ", [&](Number number) {
    std::is_integral_v<Number> ? json.integer(static_cast<std::uint64_t>(number))
                               : json.number(number);
  });
  json.raw("]");
}

// Reads a list of parameters, or of tensors if `keys` has only "name" and "shape".
std::vector<Parameter> read_tensor_list(JsonReader& json, std::span<const std::string_view> keys) {
  std::vector<Parameter> tensors;
  json.list([&] {
    Parameter& tensor = tensors.emplace_back();
    bool has_name = false;
    json.record(keys, [&](std::string_view key) {
      has_name |= key == "name";
      if (key == "name") tensor.name = json.string();
      if (key == "shape") tensor.shape = read_shape(json);
      if (key == "trainable") tensor.trainable = json.boolean();
      if (key == "defaults") tensor.defaults = read_numbers(json);
    });
    if (!has_name) json.fail("the tensor that ends here has no 'name'");
  });
  return tensors;
}

constexpr auto kParameterKeys =
    std::to_array<std::string_view>({"name", "shape", "trainable", "defaults"});

std::vector<TensorInfo> read_row_tensors(JsonReader& json) {
  std::vector<TensorInfo> tensors;
  for (Parameter& tensor : read_tensor_list(json, std::span(kParameterKeys).first(2))) {
    tensors.push_back({std::move(tensor.name), std::move(tensor.shape)});
  }
  return tensors;
}

Precision read_precision(JsonReader& json) {
  const std::string name = json.string();
  const std::optional<Precision> precision = find_precision(name);
  if (!precision) json.fail("unknown precision '", name, "'; use float32 or float64");
  return *precision;
}

template <typename Tensor>
void write_tensor_list(JsonWriter& json, std::string_view key, const std::vector<Tensor>& tensors) {
  if (tensors.empty()) return;
  json.raw(",\n  ").key(key).raw("[").join(tensors, ",", [&](const Tensor& tensor) {
    json.raw("\n    {").key("name").string(tensor.name);
    if (!tensor.shape.empty()) json.raw(", ").key("shape").shape(tensor.shape);
    if constexpr (std::is_same_v<Tensor, Parameter>) {
      if (!tensor.trainable) json.raw(", ").key("trainable").raw("false");
      if (!tensor.defaults.empty()) write_numbers(json.raw(", ").key("defaults"), tensor.defaults);
    }
    json.raw("}");
  });
  json.raw("\n  ]");
}

}  // namespace

Metadata read_metadata(JsonReader& json) {
  Metadata metadata;
  json.object([&](const std::string& key) {
    if (metadata.contains(key)) json.fail("the key '", key, "' is repeated");
    metadata[key] = json.string();
  });
  return metadata;
}

Shape read_shape(JsonReader& json) {
  Shape shape;
  json.list([&] { shape.push_back(json.integer()); });
  json.placing_errors([&] { element_count(shape); });
  return shape;
}

std::vector<std::string> read_strings(JsonReader& json) {
  std::vector<std::string> strings;
  json.list([&] { strings.push_back(json.string()); });
  return strings;
}

bool allows_tensor_nodes(std::string_view version, std::string_view format) {
  if (version == "1" || version == "2") return version == "2";
  refuse("this is version ", version, " of the ", format, ", and this release of dagmill reads ",
         "only versions 1 and 2. If the file is newer, upgrade dagmill");
}

Preamble read_preamble(JsonReader& json, std::vector<std::string_view> other_keys,
                       const std::function<void(std::string_view key)>& read_other) {
  std::vector<std::string_view> keys = std::move(other_keys);
  keys.insert(keys.end(), {"parameters", "metadata", "precision", "keep_zeros", "input_tensors",
                           "output_tensors", "integer_inputs", "classes"});
  Preamble preamble;
  Architecture::Description& description = preamble.description;
  json.record(keys, [&](std::string_view key) {
    if (key == "parameters") {
      preamble.parameters = read_tensor_list(json, kParameterKeys);
    } else if (key == "metadata") {
      description.metadata = read_metadata(json);
    } else if (key == "precision") {
      description.precision = read_precision(json);
    } else if (key == "keep_zeros") {
      description.keep_zeros = json.boolean();
    } else if (key == "input_tensors") {
      description.input_tensors = read_row_tensors(json);
    } else if (key == "output_tensors") {
      description.output_tensors = read_row_tensors(json);
    } else if (key == "integer_inputs") {
      json.list([&] {  // One that is too large stays so, for the Architecture to refuse.
        description.integer_inputs.push_back(
            static_cast<std::uint32_t>(std::min(json.count(), limits::kValues)));
      });
    } else if (key == "classes") {
      description.classes = read_numbers(json);
    } else {
      read_other(key);
    }
  });
  json.finish();
  return preamble;
}

void write_preamble(JsonWriter& json, const Architecture& architecture) {
  const Architecture::Description& description = architecture.description();
  if (!description.metadata.empty()) {
    json.raw(",\n  ").key("metadata").metadata(description.metadata);
  }
  if (description.precision != Precision::float32) {
    json.raw(",\n  ").key("precision").string(to_string(description.precision));
  }
  if (description.keep_zeros) json.raw(",\n  ").key("keep_zeros").raw("true");
  write_tensor_list(json, "input_tensors", description.input_tensors);
  write_tensor_list(json, "output_tensors", description.output_tensors);
  if (!description.integer_inputs.empty()) {
    write_numbers(json.raw(",\n  ").key("integer_inputs"), description.integer_inputs);
  }
  if (description.classes) write_numbers(json.raw(",\n  ").key("classes"), *description.classes);
  write_tensor_list(json, "parameters", architecture.data().parameters);
}

FunctionText FunctionText::of(const Function& function) {
  FunctionText text;
  if (const std::optional<Reduce> reduce = function.reduce()) {
    const std::string& activation = function.expressions().front().text();
    if (reduce != Reduce::sum) text.reduce = to_string(*reduce);
    if (activation != to_string(Activation::identity)) text.activation = activation;
  } else {
    std::vector<std::string>& texts = text.expressions.emplace();
    for (const Expression& expression : function.expressions()) texts.push_back(expression.text());
  }
  return text;
}

void FunctionText::read(JsonReader& json, std::string_view key) {
  if (key == "reduce") {
    reduce = json.string();
  } else if (key == "activation") {
    activation = json.string();
  } else if (json.peek() == JsonReader::Type::list) {
    expressions = read_strings(json);
  } else {
    expressions = std::vector{json.string()};
  }
}

void FunctionText::write(JsonWriter& json, std::string_view before) const {
  if (reduce) json.raw(std::exchange(before, ", ")).key("reduce").string(*reduce);
  if (activation) json.raw(before).key("activation").string(*activation);
  if (!expressions) return;
  json.raw(before).key("function");
  if (expressions->size() == 1) {
    json.string(expressions->front());
  } else {
    json.strings(*expressions);
  }
}

Function FunctionText::parse() const {
  if (expressions) {
    if (reduce || activation) refuse("give either 'function', or 'reduce' and 'activation'");
    return Function::of_arguments(*expressions);
  }
  const std::optional<Reduce> found = reduce ? find_reduce(*reduce) : Reduce::sum;
  if (!found) {
    refuse("unknown reduction '", *reduce, "'. The reductions are sum, product, max, min, mean, ",
           "median, maxabs and logsumexp");
  }
  return activation ? Function(*found, *activation) : Function(*found);
}

}  // namespace dagmill::io
