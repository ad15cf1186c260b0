#include <algorithm>
#include <string>

#include "dagmill/limits.hpp"
#include "dagmill/rows.hpp"
#include "host/graph/message.hpp"
#include "host/graph/nodes.hpp"

namespace dagmill {
namespace {

std::string element_name(const std::string& name, std::size_t index) {
  return name + "[" + std::to_string(index) + "]";
}

Shape shape_of(const std::vector<TensorInfo>& tensors) {
  return tensors.size() == 1 ? tensors[0].shape : Shape{};
}

std::vector<std::string> element_names(const std::vector<TensorInfo>& tensors) {
  std::vector<std::string> names;
  for (const TensorInfo& tensor : tensors) {
    const std::size_t count = element_count(tensor.shape);
    for (std::size_t index = 0; index < count; ++index) {
      names.push_back(count == 1 ? tensor.name : element_name(tensor.name, index));
    }
  }
  return names;
}

std::string output_name(const Architecture& architecture, std::size_t output) {
  const Architecture::Description& description = architecture.description();
  const Ref ref = architecture.outputs()[output];
  if (ref.kind() == Ref::Kind::input && !description.input_names.empty()) {
    return description.input_names[ref.index()];
  }
  const Node* node = scalar_node_of(architecture.data(), ref);
  if (node == nullptr || description.node_names.empty()) return element_name("y", output);
  const std::string& name = description.node_names[node - architecture.nodes().data()];
  if (name.empty()) return element_name("y", output);
  const bool is_scalar = architecture.function(*node).result_count() == 1;
  return is_scalar ? name : element_name(name, ref.index() - node->first_value);
}

}  // namespace

RowSchema input_schema(const Architecture& architecture) {
  const Architecture::Description& description = architecture.description();
  RowSchema schema{architecture.input_count(), description.input_names,
                   shape_of(description.input_tensors)};
  schema.integer_columns = description.integer_inputs;
  if (schema.names.empty() && schema.columns <= limits::kLineCells) {
    schema.names = element_names(description.input_tensors);
  }
  return schema;
}

RowSchema output_schema(const Architecture& architecture) {
  const std::vector<TensorInfo>& tensors = architecture.description().output_tensors;
  RowSchema schema{architecture.output_count(), element_names(tensors), shape_of(tensors)};
  for (std::size_t output = schema.names.size(); output < schema.columns; ++output) {
    schema.names.push_back(output_name(architecture, output));
  }
  return schema;
}

RowSchema class_schema(const Architecture& architecture) {
  RowSchema schema = output_schema(architecture);
  if (const std::optional<std::vector<double>>& classes = architecture.description().classes) {
    schema = {classes->size()};
    for (const double label : *classes) schema.names.push_back(spell_exactly(label));
  }
  schema.or_one_column = schema.columns > 1;
  return schema;
}

}  // namespace dagmill
