#include "dagmill/reference.hpp"

#include <vector>

#include "host/graph/nodes.hpp"
#include "host/reference/tensor_nodes.hpp"

namespace dagmill {
namespace {

template <typename Real>
void check_shapes(const Model& model, MatrixView<const Real> inputs, MatrixView<Real> outputs) {
  if (!inputs.memory.is_host() || !outputs.memory.is_host()) {
    refuse("the reference reads and writes only rows that lie on the host");
  }
  if (inputs.columns != model.input_count()) {
    refuse("the rows have ", inputs.columns, " columns, but the model has ", model.input_count(),
           " inputs");
  }
  if (outputs.rows != inputs.rows || outputs.columns != model.output_count()) {
    refuse("the outputs have the shape [", outputs.rows, ", ", outputs.columns, "], not [",
           inputs.rows, ", ", model.output_count(), "]");
  }
}

template <typename Real>
void evaluate(const Model& model, MatrixView<const Real> inputs, MatrixView<Real> outputs) {
  check_shapes(model, inputs, outputs);
  const Architecture& architecture = model.architecture();
  const std::span<const double> theta = model.theta();
  std::vector<Real> values;
  std::vector<Real> arguments;

  for (std::size_t row = 0; row < inputs.rows; ++row) {
    const auto read = [&](Ref ref) {
      if (ref.kind() == Ref::Kind::input) return inputs.row(row)[ref.index()];
      if (ref.kind() == Ref::Kind::value) return values[ref.index()];
      if (ref.kind() == Ref::Kind::parameter) return static_cast<Real>(theta[ref.index()]);
      return static_cast<Real>(architecture.data().constants[ref.index()]);
    };

    values.clear();
    values.reserve(architecture.value_count());
    for_each_node(
        architecture.data(),
        [&](const Node& node) {
          const RefSpan sources = architecture.refs(node.sources);
          const RefSpan weights = architecture.refs(node.weights);
          arguments.clear();
          if (node.bias) arguments.push_back(read(node.bias));
          for (std::size_t i = 0; i < sources.size(); ++i) {
            arguments.push_back(read(sources[i]) * read(weights[i]));
          }
          reference::apply(architecture.function(node), arguments, values);
        },
        [&](const TensorNode& node) {
          reference::TensorEvaluation<Real>(architecture, node, read, values).run();
        });

    for (std::size_t column = 0; column < outputs.columns; ++column) {
      outputs.row(row)[column] = read(architecture.outputs()[column]);
    }
  }
}

}  // namespace

void evaluate_reference(const Model& model, MatrixView<const double> inputs,
                        MatrixView<double> outputs) {
  evaluate(model, inputs, outputs);
}

void evaluate_reference(const Model& model, MatrixView<const float> inputs,
                        MatrixView<float> outputs) {
  evaluate(model, inputs, outputs);
}

}  // namespace dagmill
