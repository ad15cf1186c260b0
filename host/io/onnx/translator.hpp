#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "dagmill/tensor_builder.hpp"
#include "host/io/onnx/classes.hpp"
#include "host/io/onnx/proto.hpp"
#include "host/io/onnx/roles.hpp"
#include "host/io/onnx/storage.hpp"

namespace dagmill::onnx {

/// What a name in the graph stands for.
struct Value {
  Tensor tensor;
  Type type = Type::float32;
  /// In place of `tensor`, until its use shows whether it is a parameter, a mask or a constant.
  const StoredTensor* stored = nullptr;
  /// For an index that ArgMax or ArgMin has computed: what it is below.
  std::int64_t choices = 0;
  /// In place of `tensor`, for a sequence.
  std::shared_ptr<const std::vector<Value>> items;
  /// How many of its elements an earlier value holds too, and so are not counted again.
  std::int64_t counted = 0;
  /// For a concatenation: its axis, until a further one has grown from it.
  std::shared_ptr<std::optional<std::int64_t>> open_axis;

  [[nodiscard]] const Shape& shape() const {
    return stored ? stored->full_shape() : tensor.shape();
  }
};

enum class MaskValues : std::uint8_t {
  zeros_and_ones,
  zeros_or_ones,
  additive,  ///< Some are so far below zero that they hide a score.
  other,
};

/// A trainable parameter whose values are an attribute's.
struct AttributeParameter {
  TensorInfo tensor;
  const std::vector<double>* values;
};

/// A file being imported, and what each translation of it has found out for the next.
struct Source {
  File file;
  Storage storage;
  std::unordered_set<const StoredTensor*> parameters;  ///< The initializers that are used as such.
  std::vector<AttributeParameter> attribute_parameters;
  std::unordered_set<const StoredTensor*> fixed;
  std::unordered_map<const StoredTensor*, MaskValues> mask_values;  ///< Of those looked at.
  bool is_from_scikit_learn = false;
  bool is_pruned = false;
  bool needs_float64 = false;
  /// How many times larger a tensor would have had to be for the last Reshape that failed.
  std::int64_t reshape_shortfall = 0;
  /// If not 0, the stored shapes of Reshapes are taken to count so many rows, and are scaled.
  std::int64_t traced_rows = 0;
  /// By an operation's input: the axis from the end along which it repeats itself for those rows.
  std::unordered_map<const std::string_view*, std::int64_t> repeated_axes;
};

/// One run through a graph, which turns its operations into those of a TensorBuilder.
class Translator {
 public:
  /// Its inputs will hold `rows` rows. It may work on `allowance` times as many numbers as the
  /// limit says.
  Translator(Source& source, TensorBuilder::Mode mode, std::int64_t rows, double allowance = 1);

  /// Returns the outputs of the file's graph.
  std::vector<Tensor> translate(const std::vector<Tensor>& inputs);
  /// Returns the outputs of a graph that sees the values defined so far.
  std::vector<Value> run(const Graph& graph);

  // The steps of those two.
  void define_inputs(const std::vector<Tensor>& inputs);
  void define_initializers(const Graph& graph);
  void run(const Operation& operation);

  Source& source() { return source_; }
  [[nodiscard]] std::int64_t rows() const { return rows_; }
  TensorBuilder& net() { return net_; }
  const Value& find(std::string_view name) const;
  /// Null for an output that an operator has left out.
  const Value* find_if_defined(std::string_view name) const;
  void define(std::string_view name, Value value);

  /// Makes a real initializer a parameter, and any other stored tensor constants.
  Tensor tensor(const Value& value);
  /// Whether `tensor` would give constants.
  [[nodiscard]] bool is_constant(const Value& value) const;
  /// The elements of a constant or of any stored tensor.
  std::vector<double> numbers(const Value& value);
  /// The same, for numbers that have been charged for.
  std::vector<double> read(const Value& value);
  /// A trainable parameter whose values are an attribute's.
  Tensor add_parameter(std::string name, const Shape& shape, const std::vector<double>& values);
  /// A fixed parameter with these values as its defaults. It follows all that have none.
  Tensor add_fixed(std::string name, const Shape& shape, std::vector<double> values);
  /// A stored tensor of any kind as a fixed parameter. `name` serves if it is no initializer.
  Tensor mask(const StoredTensor& stored, std::string_view name);
  [[nodiscard]] bool is_initializer(const StoredTensor& stored) const;

  std::vector<Choice>& choices() { return choices_; }
  /// The digests of the tensors that have become structure; see host/graph/built_in.hpp.
  [[nodiscard]] const Metadata& built_in() const { return built_in_; }

  /// Counts numbers that are about to be worked on at import, and refuses more than the limit.
  void charge(std::int64_t numbers);
  [[nodiscard]] bool is_past_limit() const;
  /// Throws InputError if the network is too large to be built.
  void check_size() const;
  /// Reads the values of all parameters.
  [[nodiscard]] std::vector<double> theta();

 private:
  /// Where a parameter's values are: in one of the two, or else in its defaults.
  struct Origin {
    const StoredTensor* stored = nullptr;
    const std::vector<double>* values = nullptr;
  };

  [[nodiscard]] bool is_parameter(const StoredTensor& stored) const;
  Tensor instantiate(const StoredTensor& stored);
  void note_built_in(Call& call);

  Source& source_;
  TensorBuilder net_;
  std::unordered_map<std::string_view, Value> values_;
  std::unordered_map<const StoredTensor*, Tensor> tensors_;
  std::unordered_map<const StoredTensor*, Tensor> masks_;
  const StoredTensor* applied_mask_ = nullptr;  // By the operation at hand.
  std::unordered_map<const std::vector<double>*, Tensor> attributes_;
  std::unordered_set<std::string> fixed_names_;
  std::vector<Origin> origins_;
  std::vector<Choice> choices_;
  Metadata built_in_;
  RoleFinder roles_;
  TensorBuilder::Mode mode_;
  std::int64_t rows_;
  double allowance_;
  double charged_ = 0;
  double moved_ = 0;  // Elements of the tensors that may have to be listed one by one.
  // Of the operation at hand.
  bool is_viewing_ = false;
  double nodes_before_ = 0;
};

}  // namespace dagmill::onnx
