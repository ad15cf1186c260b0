#include "host/io/onnx/operators.hpp"

#include <algorithm>
#include <unordered_map>

#include "host/graph/message.hpp"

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
  static const Table kStandard = make_table(
      {activation_operators(), arithmetic_operators(), attention_operators(), constant_operators(),
       image_operators(), index_operators(), linear_operators(), logic_operators(),
       movement_operators(), reduction_operators(), resize_operators(), shape_operators()});
  static const Table kMl = make_table({ml_operators()});

  if (!operation.domain.empty() && operation.domain != "ai.onnx.ml") return nullptr;
  const Table& table = operation.domain.empty() ? kStandard : kMl;
  const auto entry = table.find(operation.type);
  return entry == table.end() ? nullptr : entry->second;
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

}  // namespace

void check_supported(const File& file) {
  std::vector<std::string> lines;
  list_unsupported(file, file.graph, lines);
  if (lines.empty()) return;
  std::string message = concat("the model has ", lines.size(), " unsupported node",
                               lines.size() == 1 ? "" : "s", "; use a tensor runtime for it:");
  for (const std::string& line : lines) (message += "\n  ") += line;
  refuse(message);
}

const Operator& operator_of(const Operation& operation) { return *find_operator(operation); }

bool works_on_elements(const Operation& operation) {
  for (const auto family : {activation_operators(), arithmetic_operators(), logic_operators()}) {
    if (std::ranges::count(family, operation.type, &Operator::name) > 0) return true;
  }
  return operation.type == "Identity" || operation.type == "Dropout";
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

}  // namespace dagmill::onnx
