#include "host/io/onnx/translator.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <ranges>
#include <utility>

#include "host/graph/built_in.hpp"
#include "host/graph/shapes.hpp"
#include "host/io/onnx/call.hpp"
#include "host/io/onnx/operators.hpp"
#include "host/io/onnx/precision.hpp"
#include "host/io/onnx/repeats.hpp"

namespace dagmill::onnx {
namespace {

// The operators whose results never copy the references that they are given.
constexpr auto kViews = std::to_array<std::string_view>(
    {"Dropout", "Expand", "Identity", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"});

}  // namespace

Translator::Translator(Source& source, TensorBuilder::Mode mode, std::int64_t rows,
                       double allowance)
    : source_(source), net_(mode), mode_(mode), rows_(rows), allowance_(allowance) {}

std::vector<Tensor> Translator::translate(const std::vector<Tensor>& inputs) {
  define_inputs(inputs);
  std::vector<Tensor> outputs;
  for (const Value& value : run(source_.file.graph)) {
    note_precision(*this, value);
    outputs.push_back(tensor(value));
  }
  return outputs;
}

void Translator::define_inputs(const std::vector<Tensor>& inputs) {
  const Graph& graph = source_.file.graph;
  // Those that an earlier translation found come first, so that θ is in the file's order.
  for (const StoredTensor& stored : graph.initializers) {
    if (source_.parameters.contains(&stored)) tensor({.stored = &stored});
  }
  for (const auto& [info, values] : source_.attribute_parameters) {
    add_parameter(info.name, info.shape, *values);
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    define(graph.inputs[i].name, {inputs[i], graph.inputs[i].type});
  }
}

void Translator::define_initializers(const Graph& graph) {
  for (const StoredTensor& stored : graph.initializers) {
    define(stored.name, {.type = stored.type, .stored = &stored});
  }
}

void Translator::run(const Operation& operation) {
  try {
    const bool is_named = !operation.name.empty() || operation.outputs.empty();
    net_.set_layer_name(std::string(is_named ? operation.name : operation.outputs[0]));
    is_viewing_ = std::ranges::count(kViews, operation.type) > 0;
    nodes_before_ = net_.size().nodes;
    auto others = without_repeats(*this, operation);
    for (auto& [name, value] : others) std::swap(values_[name], value);
    Call call(*this, operation);
    operator_of(operation).translate(call);
    call.check_all_read();
    note_precision(call);
    if (mode_ == TensorBuilder::Mode::build) {
      note_built_in(call);
    } else {
      roles_.note(call);
    }
    for (auto& [name, value] : std::views::reverse(others)) std::swap(values_[name], value);
  } catch (const InputError& error) {
    refuse(describe(source_.file, operation), ": ", error.what());
  }
}

// Scalars are the model's code, and shapes differ between exports of one model.
void Translator::note_built_in(Call& call) {
  const Operation& operation = call.operation();
  const std::string_view type = operation.type;
  const bool takes_indices =
      type.starts_with("Gather") || type.starts_with("Scatter") || type == "ArrayFeatureExtractor";
  const StoredTensor* applied_mask = std::exchange(applied_mask_, nullptr);
  const Value* result = call.wants(0) ? find_if_defined(operation.outputs[0]) : nullptr;
  for (std::size_t i = 0; i < call.input_count(); ++i) {
    const StoredTensor* stored = call.has(i) ? call.value(i).stored : nullptr;
    if (stored == nullptr || stored == applied_mask ||
        (result != nullptr && result->stored == stored))
      continue;
    const std::string_view name = is_initializer(*stored) ? stored->name : operation.inputs[i];
    const bool may_be_shape = call.is_setting(i)
                                  ? !takes_indices
                                  : is_long_integer(stored->type) && has_made_up_name(name);
    if (stored->indices) {
      built_in_[built_in::key(concat(name, ".indices"), stored->indices->shape)] =
          built_in::digest(source_.storage.read(*stored->indices));
    } else if (!is_parameter(*stored) && !may_be_shape && volume(stored->shape) > 1) {
      std::string& digest = built_in_[built_in::key(name, stored->shape)];
      if (digest.empty()) digest = built_in::digest(source_.storage.read(*stored));
    }
  }
}

std::vector<Value> Translator::run(const Graph& graph) {
  define_initializers(graph);
  for (const Operation& operation : graph.operations) run(operation);
  std::vector<Value> outputs;
  for (const Port& output : graph.outputs) outputs.push_back(find(output.name));
  return outputs;
}

const Value& Translator::find(std::string_view name) const {
  const Value* value = find_if_defined(name);
  if (value == nullptr) refuse("nothing supported gives the value '", name, "'");
  return *value;
}

const Value* Translator::find_if_defined(std::string_view name) const {
  const auto entry = values_.find(name);
  return entry == values_.end() ? nullptr : &entry->second;
}

void Translator::define(std::string_view name, Value value) {
  if (value.tensor.dependence() != Dependence::constants) {
    // Results are counted as nodes, and views cost nothing.
    const bool is_free = is_viewing_ || net_.size().nodes > nodes_before_;
    if (!is_free) moved_ += static_cast<double>(value.tensor.entry_count() - value.counted);
  } else if (!value.tensor.as_run()) {
    charge(value.tensor.size() - value.counted);
  }
  value.counted = value.tensor.entry_count();
  values_[name] = std::move(value);
}

bool Translator::is_initializer(const StoredTensor& stored) const {
  const std::vector<StoredTensor>& initializers = source_.file.graph.initializers;
  const std::less<> before;
  return !before(&stored, initializers.data()) &&
         before(&stored, initializers.data() + initializers.size());
}

bool Translator::is_parameter(const StoredTensor& stored) const {
  return is_real(stored.type) && is_initializer(stored);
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
                                mode_ == TensorBuilder::Mode::count || !is_fixed(source_, stored));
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
  return read(value);
}

std::vector<double> Translator::read(const Value& value) {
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
  const auto [entry, is_new] = attributes_.try_emplace(&values);
  if (is_new) {
    if (std::ranges::count(source_.attribute_parameters, &values, &AttributeParameter::values) ==
        0) {
      source_.attribute_parameters.push_back({{name, shape}, &values});
    }
    origins_.push_back({.values = &values});
    entry->second = net_.add_parameter(std::move(name), shape);
  }
  return entry->second;
}

Tensor Translator::add_fixed(std::string name, const Shape& shape, std::vector<double> values) {
  while (!fixed_names_.insert(name).second) name += '_';  // Nodes may share a name.
  origins_.emplace_back();
  return net_.add_parameter(std::move(name), shape, false, std::move(values));
}

Tensor Translator::mask(const StoredTensor& stored, std::string_view name) {
  applied_mask_ = &stored;
  source_.fixed.insert(&stored);
  if (source_.parameters.contains(&stored)) return tensor({.stored = &stored});
  const auto [entry, is_new] = masks_.try_emplace(&stored);
  if (is_new) {
    const bool is_counted = mode_ == TensorBuilder::Mode::count;
    entry->second =
        add_fixed(std::string(is_initializer(stored) ? stored.name : name), stored.shape,
                  is_counted ? std::vector<double>() : source_.storage.read(stored));
  }
  return entry->second;
}

bool Translator::is_past_limit() const { return charged_ > allowance_ * limits::kImportNumbers; }

void Translator::charge(std::int64_t numbers) {
  charged_ += static_cast<double>(numbers);
  if (is_past_limit()) {
    refuse("the graph's constants and indices pass the limit of ", limits::kImportNumbers,
           " numbers; use a tensor runtime for networks of this size");
  }
}

void Translator::check_size() const {
  net_.size().check();
  if (moved_ > limits::kValues) {
    refuse("the graph joins, gathers or reshapes more than ", limits::kValues,
           " elements, which is the ", "limit; use a tensor runtime for networks of this size");
  }
}

std::vector<double> Translator::theta() {
  std::vector<double> result;
  result.reserve(static_cast<std::size_t>(net_.size().parameters));
  const auto append = [&](std::span<const double> piece) {
    result.insert(result.end(), piece.begin(), piece.end());
  };
  for (std::size_t i = 0; i < origins_.size(); ++i) {
    const Origin& origin = origins_[i];
    if (origin.stored) {
      source_.storage.scan(*origin.stored, append);
    } else {
      append(origin.values != nullptr ? *origin.values
                                      : net_.builder().data().parameters[i].defaults);
    }
  }
  return result;
}

}  // namespace dagmill::onnx
