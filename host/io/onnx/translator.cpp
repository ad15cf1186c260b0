#include "host/io/onnx/translator.hpp"

#include <functional>
#include <utility>

#include "host/io/onnx/call.hpp"
#include "host/io/onnx/operators.hpp"
#include "host/layers/shapes.hpp"

namespace dagmill::onnx {
namespace {

constexpr std::int64_t kOldestOpset = 7;

const Operator* find_operator(const Operation& operation) {
  using Table = std::unordered_map<std::string_view, const Operator*>;
  const auto make_table = [](std::initializer_list<std::span<const Operator>> families) {
    Table table;
    for (const std::span<const Operator> family : families) {
      for (const Operator& entry : family) table[entry.name] = &entry;
    }
    return table;
  };
  static const Table kStandard =
      make_table({activation_operators(), arithmetic_operators(), attention_operators(),
                  constant_operators(), image_operators(), index_operators(), linear_operators(),
                  movement_operators(), reduction_operators()});
  static const Table kMl = make_table({ml_operators()});

  if (!operation.domain.empty() && operation.domain != "ai.onnx.ml") return nullptr;
  const Table& table = operation.domain.empty() ? kStandard : kMl;
  const auto entry = table.find(operation.type);
  return entry == table.end() ? nullptr : entry->second;
}

std::int64_t opset_of(const File& file, const Operation& operation) {
  const auto entry = file.opsets.find(operation.domain);
  return entry == file.opsets.end() ? 0 : entry->second;
}

std::string describe(const File& file, const Operation& operation) {
  const bool is_unnamed = operation.name.empty() && !operation.outputs.empty();
  return concat("node '", is_unnamed ? operation.outputs[0] : operation.name, "' (",
                operation.domain, operation.domain.empty() ? "" : ".", operation.type, ", opset ",
                opset_of(file, operation), ")");
}

void list_unsupported(const File& file, const Graph& graph, std::vector<std::string>& lines) {
  for (const Operation& operation : graph.operations) {
    const std::string_view type = operation.type;
    if (type == "LSTM" || type == "GRU" || type == "RNN" || type == "Loop" || type == "Scan") {
      lines.push_back(describe(file, operation) +
                      " is recurrent, and only feed-forward networks can be evaluated");
    } else if (find_operator(operation) == nullptr) {
      lines.push_back(describe(file, operation));
    } else if (operation.domain.empty() && opset_of(file, operation) < kOldestOpset) {
      refuse("the model has opset ", opset_of(file, operation), ", and the oldest that can be ",
             "read is ", kOldestOpset, "; export it again or use onnx.version_converter");
    }
    for (const auto& [key, attribute] : operation.attributes) {
      if (attribute.graph) list_unsupported(file, *attribute.graph, lines);
    }
  }
}

// Not every exporter puts running statistics and masks where their use shows what they are.
bool looks_fixed(const StoredTensor& stored) {
  const std::string_view name = stored.name;
  return looks_literal(stored) || name.ends_with("running_mean") || name.ends_with("running_var") ||
         name.ends_with("mask");
}

}  // namespace

bool looks_literal(const StoredTensor& stored) {
  const std::string_view name = stored.name;
  if (name.starts_with("val_")) return volume(stored.full_shape()) == 1;
  const auto has = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
  return stored.full_shape().empty() && (has("scalar_tensor") || has("_default") || has("_cast") ||
                                         has("const") || has("__") || has(":") || has("/"));
}

void check_supported(const File& file) {
  std::vector<std::string> lines;
  list_unsupported(file, file.graph, lines);
  if (lines.empty()) return;
  std::string message = concat("the model has ", lines.size(), " unsupported node",
                               lines.size() == 1 ? "" : "s", "; use a tensor runtime for it:");
  for (const std::string& line : lines) (message += "\n  ") += line;
  refuse(message);
}

Translator::Translator(Source& source, TensorBuilder::Mode mode) : source_(source), net_(mode) {}

std::vector<Tensor> Translator::translate(const std::vector<Tensor>& inputs) {
  const Graph& graph = source_.file.graph;
  // Those that an earlier translation found come first, so that θ is in the file's order.
  for (const StoredTensor& stored : graph.initializers) {
    if (source_.parameters.contains(&stored)) tensor({.stored = &stored});
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    define(graph.inputs[i].name, {inputs[i], graph.inputs[i].type});
  }
  std::vector<Tensor> outputs;
  for (const Value& value : run(graph)) outputs.push_back(tensor(value));
  return outputs;
}

std::vector<Value> Translator::run(const Graph& graph) {
  for (const StoredTensor& stored : graph.initializers) {
    define(stored.name, {.type = stored.type, .stored = &stored});
  }
  for (const Operation& operation : graph.operations) {
    try {
      Call call(*this, operation, opset_of(source_.file, operation));
      find_operator(operation)->translate(call);
    } catch (const InputError& error) {
      refuse(describe(source_.file, operation), ": ", error.what());
    }
  }
  std::vector<Value> outputs;
  for (const Port& output : graph.outputs) outputs.push_back(find(output.name));
  return outputs;
}

const Value& Translator::find(std::string_view name) const {
  const auto entry = values_.find(name);
  if (entry == values_.end()) refuse("nothing supported gives the value '", name, "'");
  return entry->second;
}

void Translator::define(std::string_view name, Value value) {
  if (value.tensor.dependence() != Dependence::constants) {
    moved_ += static_cast<double>(value.tensor.entry_count());
  } else if (!value.tensor.as_run()) {
    charge(value.tensor.size());
  }
  values_[name] = std::move(value);
}

bool Translator::is_parameter(const StoredTensor& stored) const {
  const std::vector<StoredTensor>& initializers = source_.file.graph.initializers;
  const std::less<> before;
  return is_real(stored.type) && !before(&stored, initializers.data()) &&
         before(&stored, initializers.data() + initializers.size());
}

bool Translator::is_constant(const Value& value) const {
  if (value.stored) return !is_parameter(*value.stored);
  return !value.items && value.tensor.dependence() == Dependence::constants;
}

Tensor Translator::instantiate(const StoredTensor& stored) {
  Tensor values;
  if (is_parameter(stored)) {
    source_.parameters.insert(&stored);
    origins_.push_back({.stored = &stored});
    values = net_.add_parameter(std::string(stored.name), stored.shape,
                                !source_.fixed.contains(&stored) && !looks_fixed(stored));
  } else {
    charge(volume(stored.shape));
    values = net_.constant(stored.shape, source_.storage.read(stored));
  }
  if (!stored.indices) return values;
  source_.is_pruned = true;
  return Tensor::sparse(stored.dense_shape, source_.storage.positions(stored), values);
}

Tensor Translator::tensor(const Value& value) {
  if (value.items) refuse("a sequence stands where a tensor is needed");
  if (!value.stored) return value.tensor;
  if (!tensors_.contains(value.stored)) tensors_[value.stored] = instantiate(*value.stored);
  return tensors_[value.stored];
}

std::vector<double> Translator::numbers(const Value& value) {
  charge(volume(value.shape()));
  if (value.stored && !value.stored->indices) return source_.storage.read(*value.stored);
  const Tensor constants = tensor(value);
  if (constants.dependence() != Dependence::constants) {
    refuse("a shape, index or setting is computed from the ",
           constants.dependence() == Dependence::inputs ? "input" : "weights",
           ", but the network's structure must be known at import");
  }
  std::vector<double> result;
  for (const Ref ref : constants.refs()) {
    result.push_back(net_.builder().data().constants[ref.index()]);
  }
  return result;
}

Tensor Translator::add_parameter(std::string name, const Shape& shape,
                                 const std::vector<double>& values) {
  if (std::ssize(values) != volume(shape)) {
    refuse("'", name, "' has ", values.size(), " numbers, which do not fill ", to_string(shape));
  }
  origins_.push_back({.values = &values});
  return net_.add_parameter(std::move(name), shape);
}

void Translator::charge(std::int64_t numbers) {
  charged_ += static_cast<double>(numbers);
  if (charged_ > limits::kImportNumbers) {
    refuse("the graph's constants and indices pass the limit of ", limits::kImportNumbers,
           " numbers; use a tensor runtime for networks of this size");
  }
}

void Translator::check_size() const {
  net_.size().check();
  if (moved_ > limits::kValues) {
    refuse("the graph's tensors hold more than ", limits::kValues, " elements, which is the ",
           "limit; use a tensor runtime for networks of this size");
  }
}

std::vector<double> Translator::theta() const {
  std::vector<double> result;
  result.reserve(static_cast<std::size_t>(net_.size().parameters));
  const auto append = [&](std::span<const double> piece) {
    result.insert(result.end(), piece.begin(), piece.end());
  };
  for (const Origin& origin : origins_) {
    if (origin.stored) {
      source_.storage.scan(*origin.stored, append);
    } else {
      append(*origin.values);
    }
  }
  return result;
}

}  // namespace dagmill::onnx
