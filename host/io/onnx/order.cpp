// The standard asks for sorted nodes, but not every exporter sorts them, and many leave dead ones.

#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "host/graph/message.hpp"
#include "host/io/onnx/proto.hpp"

namespace dagmill::onnx {
namespace {

using Names = std::vector<std::string_view>;

Names names_read(const Operation& operation) {
  Names names = operation.inputs;
  for (const auto& [key, attribute] : operation.attributes) {
    if (!attribute.graph) continue;
    names.insert(names.end(), attribute.graph->captures.begin(), attribute.graph->captures.end());
  }
  std::erase(names, "");
  return names;
}

}  // namespace

void put_in_order(Graph& graph) {
  std::unordered_set<std::string_view> given;
  for (const StoredTensor& tensor : graph.initializers) {
    if (!given.insert(tensor.name).second) {
      refuse("two initializers are called '", tensor.name, "'");
    }
  }
  std::erase_if(graph.inputs, [&](const Port& input) { return !given.insert(input.name).second; });

  std::unordered_map<std::string_view, std::size_t> makers;
  for (std::size_t i = 0; i < graph.operations.size(); ++i) {
    for (const std::string_view name : graph.operations[i].outputs) {
      if (!name.empty() && (given.contains(name) || !makers.emplace(name, i).second)) {
        refuse("the value '", name, "' is defined twice");
      }
    }
  }

  // A depth-first search from the outputs. The bottom frame stands for the graph itself.
  struct Frame {
    std::size_t operation;
    Names reads;
    std::size_t next = 0;
  };
  enum class State : std::uint8_t { unseen, open, done };
  std::vector<State> states(graph.operations.size());
  std::vector<Frame> stack(1);
  for (const Port& output : graph.outputs) stack[0].reads.push_back(output.name);
  std::vector<Operation> sorted;
  while (stack.size() > 1 || stack[0].next < stack[0].reads.size()) {
    Frame& frame = stack.back();
    if (frame.next == frame.reads.size()) {
      states[frame.operation] = State::done;
      sorted.push_back(std::move(graph.operations[frame.operation]));
      stack.pop_back();
      continue;
    }
    const std::string_view name = frame.reads[frame.next++];
    const auto maker = makers.find(name);
    if (maker == makers.end()) {
      if (given.insert(name).second) graph.captures.push_back(name);
    } else if (states[maker->second] == State::open) {
      refuse("the value '", name, "' depends on itself. Only feed-forward networks can be ",
             "evaluated");
    } else if (states[maker->second] == State::unseen) {
      states[maker->second] = State::open;
      stack.push_back({maker->second, names_read(graph.operations[maker->second])});
    }
  }
  graph.operations = std::move(sorted);
}

}  // namespace dagmill::onnx
