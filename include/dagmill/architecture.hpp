#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dagmill/function.hpp"
#include "dagmill/ref.hpp"
#include "dagmill/tensor_node.hpp"

namespace dagmill {

enum class Precision : std::uint8_t { float32, float64 };

std::string_view to_string(Precision precision);
std::optional<Precision> find_precision(std::string_view name);

using Metadata = std::map<std::string, std::string>;

/// A named stretch of a flat vector: of θ, or of a row of inputs or outputs.
struct TensorInfo {
  std::string name;
  Shape shape;
  friend bool operator==(const TensorInfo&, const TensorInfo&) = default;
};

/// A tensor of θ.
struct Parameter {
  std::string name;
  Shape shape;
  bool trainable = true;
  /// Its values under a checkpoint that lacks it, or none if every checkpoint must give them.
  std::vector<double> defaults{};
};

/// A node's arguments are the products `sources[i] * weights[i]`.
///
/// A weight is usually a parameter or a constant. It may also be another node's value, which makes
/// a sum a dot product, or lets a weight be computed from θ.
struct Node {
  RefList sources;
  RefList weights;
  Ref bias;                       ///< Optional, and for sums only: one more term, the first.
  std::uint32_t function = 0;     ///< An index into `functions`.
  std::uint32_t first_value = 0;  ///< Values are numbered through the nodes, in order.
};

/// The structure of a network, without the values of its parameters. Immutable and cheap to copy.
class Architecture {
 public:
  /// What an architecture says about itself, beside its graph.
  struct Description {
    Metadata metadata;
    Precision precision = Precision::float32;
    /// Whether training leaves a weight that is exactly zero at zero.
    bool keep_zeros = false;
    /// One for each input, or none: then they are called `x[0]`, `x[1]`, ...
    std::vector<std::string> input_names;
    /// One for each of `nodes`, or none.
    std::vector<std::string> node_names;
    /// How a row divides into tensors, in order, or none for a plain vector.
    std::vector<TensorInfo> input_tensors;
    std::vector<TensorInfo> output_tensors;
    /// The inputs that hold integers, in rising order. A value that would be rounded is refused.
    std::vector<std::uint32_t> integer_inputs;
    /// Present if the outputs hold a label, and so are not logits: the label of each of `logits`.
    /// It is empty if they hold labels that are not one choice among classes.
    std::optional<std::vector<double>> classes;
  };

  /// The flat arrays. Builder is the convenient way to fill them.
  struct Data {
    Description description;
    std::uint32_t input_count = 0;
    std::vector<Parameter> parameters;       ///< θ is their concatenation.
    std::vector<double> constants = {0, 1};  ///< Begins with 0 and 1.
    std::vector<Function> functions;
    /// The pooled lists. Up to the end of any list of a node, it names only earlier nodes' values.
    std::vector<Ref> pool;
    /// The two kinds together, in the order of their values, are in topological order.
    std::vector<Node> nodes;
    std::vector<TensorNode> tensor_nodes;
    std::vector<Ref> outputs;
    /// One for each of `classes`. Cross-entropy and accuracy take them in place of the outputs.
    std::vector<Ref> logits;
  };

  /// Checks every invariant, in time linear in the arrays. Throws InputError.
  explicit Architecture(Data data);

  [[nodiscard]] const Data& data() const { return *data_; }
  [[nodiscard]] const Description& description() const { return data_->description; }
  /// The scalar nodes. They are the whole graph if there are no tensor nodes, as after `unroll`.
  [[nodiscard]] std::span<const Node> nodes() const { return data_->nodes; }
  [[nodiscard]] std::span<const TensorNode> tensor_nodes() const { return data_->tensor_nodes; }
  [[nodiscard]] std::span<const Parameter> parameters() const { return data_->parameters; }
  [[nodiscard]] std::span<const Ref> outputs() const { return data_->outputs; }
  [[nodiscard]] const Function& function(const Node& node) const {
    return data_->functions[node.function];
  }
  [[nodiscard]] RefSpan refs(RefList list) const { return {list, data_->pool}; }

  [[nodiscard]] std::size_t input_count() const { return data_->input_count; }
  [[nodiscard]] std::size_t output_count() const { return data_->outputs.size(); }
  /// With the scalar nodes that tensor nodes stand for.
  [[nodiscard]] std::size_t node_count() const { return node_count_; }
  /// The return values of all nodes.
  [[nodiscard]] std::size_t value_count() const { return value_count_; }
  /// The length of θ.
  [[nodiscard]] std::size_t parameter_count() const { return parameter_count_; }
  /// The same without the parameters at its end that have defaults. θ may be given this short.
  [[nodiscard]] std::size_t short_parameter_count() const { return short_parameter_count_; }
  /// Those parameters.
  [[nodiscard]] std::span<const Parameter> optional_parameters() const;
  /// The arguments of all nodes, biases aside.
  [[nodiscard]] std::uint64_t edge_count() const { return edge_count_; }

 private:
  std::shared_ptr<const Data> data_;
  std::size_t node_count_ = 0;
  std::size_t value_count_ = 0;
  std::size_t parameter_count_ = 0;
  std::size_t short_parameter_count_ = 0;
  std::uint64_t edge_count_ = 0;
};

/// The same network, with the same numbers for its values, in scalar nodes alone. Throws InputError
/// if they would pass a limit or the machine's memory.
Architecture unroll(const Architecture& architecture);

}  // namespace dagmill
