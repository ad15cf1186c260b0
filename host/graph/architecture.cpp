#include "dagmill/architecture.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <unordered_set>
#include <utility>

#include "dagmill/limits.hpp"
#include "host/graph/message.hpp"
#include "host/graph/nodes.hpp"

namespace dagmill {
namespace {

void check_count(std::uint64_t count, const char* what) {
  if (count > limits::kValues) {
    refuse("the network has more than ", limits::kValues, " ", what, ", which is the limit");
  }
}

std::size_t count_parameters(std::span<const Parameter> parameters) {
  std::unordered_set<std::string_view> names(parameters.size());
  std::size_t count = 0;
  for (const Parameter& parameter : parameters) {
    if (!names.insert(parameter.name).second) {
      refuse("two parameters are called '", parameter.name, "'; rename one");
    }
    const std::size_t size = element_count(parameter.shape);
    if (!parameter.defaults.empty() && parameter.defaults.size() != size) {
      refuse("'", parameter.name, "' has ", parameter.defaults.size(), " defaults for ", size,
             " elements");
    }
    count += size;
    check_count(count, "parameters");
  }
  return count;
}

void check_tensors(std::span<const TensorInfo> tensors, std::size_t columns, const char* side) {
  std::uint64_t count = 0;
  for (const TensorInfo& tensor : tensors) count += element_count(tensor.shape);
  if (!tensors.empty() && count != columns) {
    refuse("the ", side, " tensors hold ", count, " values, but a row has ", columns);
  }
}

void check_classes(std::vector<double> labels, std::size_t logits) {
  if (labels.size() != logits) refuse(logits, " logits are given for ", labels.size(), " classes");
  if (std::ranges::any_of(labels, [](double label) { return std::isnan(label); })) {
    refuse("the label of a class is NaN");
  }
  std::ranges::sort(labels);
  if (const auto twin = std::ranges::adjacent_find(labels); twin != labels.end()) {
    refuse("two classes have the label ", *twin);
  }
}

void check_description(const Architecture::Data& data) {
  const Architecture::Description& description = data.description;
  if (description.precision > Precision::float64) {
    refuse("there is no precision with the number ", static_cast<int>(description.precision));
  }
  check_tensors(description.input_tensors, data.input_count, "input");
  check_tensors(description.output_tensors, data.outputs.size(), "output");
  check_classes(description.classes.value_or(std::vector<double>()), data.logits.size());
  const std::vector<std::uint32_t>& integers = description.integer_inputs;
  if (std::ranges::adjacent_find(integers, std::greater_equal()) != integers.end() ||
      (!integers.empty() && integers.back() >= data.input_count)) {
    refuse("the integer inputs must be in rising order, and below ", data.input_count);
  }

  std::unordered_set<std::string_view> taken(description.input_names.size() +
                                             description.node_names.size());
  const auto check_names = [&](std::span<const std::string> names, std::size_t count,
                               const char* what) {
    if (!names.empty() && names.size() != count) {
      refuse(names.size(), " names are given for ", count, " ", what, "; name all or none");
    }
    for (const std::string& name : names) {
      if (!name.empty() && !taken.insert(name).second) {
        refuse("the name '", name, "' is used twice. Inputs and nodes share one namespace; ",
               "rename one");
      }
    }
  };
  check_names(description.input_names, data.input_count, "inputs");
  check_names(description.node_names, data.nodes.size(), "nodes");
}

// Walks the nodes in order, and checks each Ref against what exists by then.
class GraphCheck {
 public:
  GraphCheck(const Architecture::Data& data, std::size_t parameter_count)
      : data_(data), counts_{data.input_count, 0, parameter_count, data.constants.size()} {
    for_each_node(
        data, [&](const Node& node) { check_node(*(scalar_ = &node)); },
        [&](const TensorNode& node) { check_node(*(tensor_ = &node)); });
    for (const Ref output : data.outputs) check_ref(output);
    for (const Ref logit : data.logits) check_ref(logit);
    check_pool_up_to(data.pool.size());
  }

  [[nodiscard]] std::size_t value_count() const { return counts_[kValue]; }
  [[nodiscard]] std::size_t node_count() const { return node_count_; }
  [[nodiscard]] std::uint64_t edge_count() const {
    return edge_count_ + static_cast<std::uint64_t>(tensor_edges_);
  }

 private:
  static constexpr auto kValue = static_cast<std::size_t>(Ref::Kind::value);
  static constexpr std::uint64_t kAllTaps = 4 * limits::kWindowTaps;

  const Function& check_function(std::uint32_t index, std::uint64_t arguments, bool has_bias) {
    if (index >= data_.functions.size()) {
      fail("has function ", index, ", but there are ", data_.functions.size());
    }
    const Function& function = data_.functions[index];
    if (arguments < function.argument_count()) {
      fail("reads a[", function.argument_count() - 1, "], but has ", arguments,
           arguments == 1 ? " argument" : " arguments");
    }
    if (arguments > limits::kValues) {
      fail("has ", arguments, " arguments; the limit is ", limits::kValues);
    }
    if (function.reduce() == Reduce::median && arguments > limits::kMedianTerms) {
      fail("is a median of ", arguments, " terms; the limit is ", limits::kMedianTerms);
    }
    if (has_bias && function.reduce() != Reduce::sum) fail("has a bias, but is not a sum");
    return function;
  }

  void add_values(std::uint32_t first_value, std::size_t count) {
    if (first_value != value_count()) {
      fail("numbers its values from ", first_value, ", not from ", value_count());
    }
    counts_[kValue] += count;
    check_count(value_count(), "node values");
    scalar_ = nullptr;
    tensor_ = nullptr;
  }

  void check_node(const Node& node) {
    const std::uint32_t arguments = node.sources.size;
    if (node.weights.size != arguments) {
      fail("has ", arguments, " sources but ", node.weights.size, " weights");
    }
    const Function& function =
        check_function(node.function, arguments, static_cast<bool>(node.bias));
    check_list(node.sources);
    check_list(node.weights);
    if (node.bias) check_ref(node.bias);

    edge_count_ += arguments;
    if (edge_count_ > limits::kEdges) {
      refuse("the network has more than ", limits::kEdges, " edges, which is the limit");
    }
    ++node_count_;
    add_values(node.first_value, function.result_count());
  }

  void check_node(const TensorNode& node) {
    const std::size_t results = element_count(node.shape);
    try {
      check_shapes(node);
    } catch (const InputError& error) {
      fail("is malformed: ", error.what());
    }
    for (const Tensor& operand : node.operands) check_operand(operand);
    // Counting a window's edges takes a step for each tap.
    if (node.has_window()) taps_ += element_count(node.window.kernel);
    if (taps_ > kAllTaps) {
      refuse("the network's windows have more than ", kAllTaps, " taps, which is the limit");
    }
    if (node.has_function()) {
      const bool needs_sum =
          node.is_convolution() ||
          (node.is_weighted() && (node.operands[1].is_sparse() || !is_zero(node.operands[2])));
      const std::uint64_t arguments =
          node.is_weighted() ? node.operands[1].extent(-1) : node.operands.size();
      if (check_function(node.function, arguments, needs_sum).result_count() != 1) {
        fail("has a function that returns several values");
      }
    }

    tensor_edges_ += dagmill::edge_count(node);
    if (tensor_edges_ > limits::kTensorEdges) {
      refuse("the network has more than ", limits::kTensorEdges, " edges, which is the limit");
    }
    node_count_ += dagmill::node_count(node);
    add_values(node.first_value, results);
  }

  static bool is_zero(const Tensor& bias) {
    return bias.without_broadcast().size() == 1 && bias.at(0) == Ref::zero();
  }

  void check_operand(const Tensor& operand) const {
    if (operand.is_placeholder()) fail("reads a placeholder");
    if (operand.size() == 0) return;
    if (operand.is_sparse()) {
      for (const Tensor::Entry& entry : operand.entries()) check_ref(entry.ref);
    } else if (!operand.is_strided()) {
      for (const Ref ref : operand.without_broadcast().refs()) check_ref(ref);
    } else {
      const Ref first = operand.at(0);
      check_ref(first);
      std::array<std::int64_t, 2> ends = {first.index(), first.index()};
      for (std::size_t axis = 0; axis < operand.shape().size(); ++axis) {
        const std::int64_t stride = operand.strides()[axis];
        std::int64_t& end = ends[stride < 0 ? 0 : 1];
        end += std::min<std::int64_t>(operand.shape()[axis] - 1, limits::kValues) * stride;
        check_index(first.kind(), end);
      }
    }
  }

  void check_list(RefList list) {
    if (list.pooled()) {
      if (list.start > data_.pool.size() || list.size > data_.pool.size() - list.start) {
        fail("has a list that ends outside the pool of ", data_.pool.size());
      }
      check_pool_up_to(list.start + list.size);
    } else if (list.size > 0) {
      const Ref first = Ref::from_bits(static_cast<std::uint32_t>(list.start));
      if (first.bits() != list.start) fail("has a run that starts at no Ref");
      check_ref(first);
      check_index(first.kind(), first.index() + (std::int64_t{list.size} - 1) * list.stride);
    }
  }

  // What was sound for an earlier node is sound for a later one, so no entry is read twice.
  void check_pool_up_to(std::size_t end) {
    for (; pool_checked_ < end; ++pool_checked_) check_ref(data_.pool[pool_checked_]);
  }

  void check_ref(Ref ref) const {
    if (!ref) fail("reads a Ref that names nothing");
    check_index(ref.kind(), ref.index());
  }

  void check_index(Ref::Kind kind, std::int64_t index) const {
    constexpr std::array kKinds = {"input", "node value", "parameter", "constant"};
    const auto position = static_cast<std::size_t>(kind);
    if (index >= 0 && std::cmp_less(index, counts_[position])) return;
    fail("reads ", kKinds[position], " ", index, ", but there are only ", counts_[position],
         position == kValue && (scalar_ != nullptr || tensor_ != nullptr) ? " before it" : "");
  }

  template <typename... Parts>
  [[noreturn]] void fail(const Parts&... cause) const {
    if (tensor_ != nullptr) {
      refuse("tensor node ", tensor_ - data_.tensor_nodes.data(),
             tensor_->name.empty() ? " " : " ('" + tensor_->name + "') ", cause...);
    }
    if (scalar_ == nullptr) refuse("an output or an unused list ", cause...);
    const std::vector<std::string>& names = data_.description.node_names;
    const std::ptrdiff_t index = scalar_ - data_.nodes.data();
    if (names.empty()) refuse("node ", index, " ", cause...);
    refuse("node '", names[index], "' ", cause...);
  }

  const Architecture::Data& data_;
  std::array<std::size_t, 4> counts_;  // By Ref::Kind.
  // The node at hand, if any.
  const Node* scalar_ = nullptr;
  const TensorNode* tensor_ = nullptr;
  std::size_t node_count_ = 0;
  double tensor_edges_ = 0;
  std::uint64_t taps_ = 0;
  std::size_t pool_checked_ = 0;
  std::uint64_t edge_count_ = 0;
};

}  // namespace

std::string_view to_string(Precision precision) {
  return precision == Precision::float32 ? "float32" : "float64";
}

std::optional<Precision> find_precision(std::string_view name) {
  for (const Precision precision : {Precision::float32, Precision::float64}) {
    if (name == to_string(precision)) return precision;
  }
  return std::nullopt;
}

// An extent of 0 excuses none of the others, so that no product of some of them can overflow.
std::size_t element_count(std::span<const std::int64_t> shape) {
  std::size_t count = 1;
  for (const std::int64_t extent : shape) {
    if (extent < 0) refuse("the shape ", to_string(shape), " has a negative extent");
    if (std::cmp_greater(extent, limits::kValues / count)) {
      refuse("the shape ", to_string(shape), " is past the limit of ", limits::kValues,
             " elements");
    }
    count *= std::max<std::size_t>(static_cast<std::size_t>(extent), 1);
  }
  return std::ranges::find(shape, 0) == shape.end() ? count : 0;
}

std::string to_string(std::span<const std::int64_t> shape) {
  std::string text = "[";
  for (const std::int64_t extent : shape) {
    if (text.size() > 1) text += ", ";
    text += std::to_string(extent);
  }
  return text + "]";
}

std::span<const Parameter> Architecture::optional_parameters() const {
  std::size_t first = parameters().size();
  while (first > 0 && !parameters()[first - 1].defaults.empty()) --first;
  return parameters().subspan(first);
}

Architecture::Architecture(Data data) : data_(std::make_shared<const Data>(std::move(data))) {
  const std::vector<double>& constants = data_->constants;
  if (constants.size() < 2 || std::bit_cast<std::uint64_t>(constants[0]) != 0 ||
      constants[1] != 1) {
    refuse("an architecture's constants must begin with 0 and 1");
  }
  check_count(constants.size(), "constants");
  check_count(input_count(), "inputs");
  check_count(output_count(), "outputs");
  check_description(*data_);
  parameter_count_ = count_parameters(parameters());
  short_parameter_count_ = parameter_count_ - count_parameters(optional_parameters());
  const GraphCheck graph(*data_, parameter_count_);
  node_count_ = graph.node_count();
  value_count_ = graph.value_count();
  edge_count_ = graph.edge_count();
}

}  // namespace dagmill
