#include "host/compile/validate.hpp"

#include <bit>

#include "host/graph/message.hpp"

namespace dagmill {
namespace {

template <typename... Parts>
void require(bool holds, const Parts&... parts) {
  if (!holds) throw Error(concat(parts...));
}

bool is_uniform(Ref ref, std::size_t constant_count) {
  return ref.kind() == Ref::Kind::parameter ||
         (ref.kind() == Ref::Kind::constant && ref.index() < constant_count);
}

bool takes(Op op, std::size_t sources) {
  switch (op) {
    case Op::sum:
      return sources <= kMaxTerms;
    case Op::dot:
    case Op::chain:
      return sources % 2 == 0 && sources <= 2 * std::size_t{kMaxTerms};
    case Op::product:
    case Op::max:
    case Op::min:
    case Op::maxabs:
      return sources >= 1 && sources <= kMaxTerms;
    case Op::divide:
    case Op::power:
    case Op::less:
    case Op::equal:
    case Op::gate:
      return sources == 2;
    case Op::select:
    case Op::slope:
      return sources == 3;
  }
  return false;
}

// Whether `ref` is an input, or a live node before `end`.
bool is_computed(const ScalarGraph& graph, Ref ref, std::size_t end) {
  if (ref.kind() == Ref::Kind::input) return ref.index() < graph.input_count;
  return ref.kind() == Ref::Kind::value && ref.index() < end && !graph.nodes[ref.index()].dead;
}

void validate_node(const ScalarGraph& graph, std::size_t index) {
  const ScalarNode& node = graph.nodes[index];
  const auto promise = [&](bool holds, const char* flaw) { require(holds, "node ", index, flaw); };
  for (const RefList list : {node.sources, node.weights}) {
    promise(!list.pooled() || list.start + list.size <= graph.pool.size(),
            " has a list outside the pool");
  }
  promise(takes(node.op, node.sources.size), " has the wrong number of sources for its op");
  promise(node.weights.size == (takes_weights(node.op) ? node.sources.size : 0),
          " has the wrong number of weights");
  for (const Ref source : graph.refs(node.sources)) {
    promise(is_computed(graph, source, index), " reads neither an input nor an earlier live node");
  }
  for (const Ref weight : graph.refs(node.weights)) {
    promise(is_uniform(weight, graph.constants.size()), " has a weight that is not uniform");
  }
  const Epilogue& epilogue = node.epilogue;
  for (const Ref ref : {node.bias, epilogue.scale, epilogue.shift, epilogue.gain}) {
    promise(is_uniform(ref, graph.constants.size()), " has a bias or factor that is not uniform");
  }
  promise(epilogue.activation != Activation::relu, " has relu in place of a clamp");
}

// That the arrays can be walked as the kernels walk them.
void validate_groups(const Program& program) {
  std::uint32_t nodes = 0;
  for (std::size_t index = 0; index < program.groups.size(); ++index) {
    const Group& group = program.groups[index];
    const auto promise = [&](bool holds, const char* flaw) {
      require(holds, "group ", index, flaw);
    };
    promise(group.kind < program.kinds.size(), " has no kind");
    const Kind& kind = program.kinds[group.kind];
    promise(std::has_single_bit(kind.width) && kind.width <= (kind.op == Op::sum ? kMaxWidth : 1),
            " has a width that no kernel takes");
    promise(takes(kind.op, group.fan_in), " has the wrong number of sources for its op");
    promise(group.first_node == nodes, " does not follow the nodes of the group before");
    nodes += kind.width;
    promise(group.sources % kEdgeAlignment == 0 &&
                std::size_t{group.sources} + group.fan_in + kOverread <= program.sources.size(),
            " has sources out of place");
    const std::size_t weights = takes_weights(kind.op) ? group.fan_in * kind.width : 0;
    promise(
        kind.in_theta != 0 || (group.weights % kEdgeAlignment == 0 &&
                               group.weights + weights + kOverread <= program.weight_refs.size()),
        " has weights out of place");
  }
  require(nodes == program.node_count && nodes + kOverread <= program.targets.size(),
          "the nodes are not those of the groups");
  for (const Ref ref : program.weight_refs) {
    require(is_uniform(ref, program.constants.size()), "a weight is not uniform");
  }
}

void validate_waves_and_runs(const Program& program) {
  require(!program.waves.empty() && program.waves[0].first_group == 0 &&
              program.waves.back().first_group == program.groups.size(),
          "the waves do not cover the groups");
  std::size_t run = 0;
  for (std::uint32_t wave = 0; wave < program.wave_count(); ++wave) {
    const std::uint32_t end = program.waves[wave + 1].first_group;
    std::uint32_t next = program.waves[wave].first_group;
    require(next < end && end <= program.groups.size(), "wave ", wave + 1, " has no groups");
    for (; next < end; ++run) {
      require(run < program.runs.size() && program.runs[run].first_group == next &&
                  program.runs[run].group_count <= end - next,
              "the runs do not cover wave ", wave + 1);
      const std::span groups(&program.groups[next], program.runs[run].group_count);
      for (std::size_t i = 1; i < groups.size(); ++i) {
        require(groups[i].kind == groups[0].kind && groups[i].fan_in <= groups[i - 1].fan_in,
                "run ", run, " is not of one kind by falling fan-in");
      }
      next += program.runs[run].group_count;
    }
  }
  require(run == program.runs.size(), "a run lies past the last wave");
}

void validate_slots(const Program& program) {
  constexpr std::uint32_t kNever = ~std::uint32_t{0};
  require(program.input_count <= program.slot_count, "the inputs have too few slots");
  std::vector<std::uint32_t> written_in(program.input_count, 0);
  written_in.resize(program.slot_count, kNever);
  const auto is_ready = [&](std::uint32_t slot, std::uint32_t wave) {
    return slot < program.slot_count && written_in[slot] < wave;
  };
  for (std::uint32_t wave = 1; wave <= program.wave_count(); ++wave) {
    for (const Group& group : program.groups_of(wave - 1)) {
      for (std::uint32_t node = 0; node < program.kinds[group.kind].width; ++node) {
        const std::uint32_t slot = program.targets[group.first_node + node];
        require(slot < program.slot_count && written_in[slot] != wave, "wave ", wave,
                " writes slot ", slot, " twice, or there is no such slot");
        written_in[slot] = wave;
      }
    }
    for (const Group& group : program.groups_of(wave - 1)) {
      for (const std::uint32_t slot : program.sources_of(group)) {
        require(is_ready(slot, wave), "wave ", wave, " reads slot ", slot,
                ", which it also writes or which holds nothing");
      }
    }
  }
  for (const std::uint32_t slot : program.outputs) {
    require(is_ready(slot, kNever), "the output in slot ", slot, " is never written");
  }
}

}  // namespace

void validate(const ScalarGraph& graph) {
  require(graph.constants.size() >= 2 && graph.constants[0] == 0 && graph.constants[1] == 1,
          "the first constants are not 0 and 1");
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    if (!graph.nodes[index].dead) validate_node(graph, index);
  }
  for (const Ref output : graph.outputs) {
    require(is_computed(graph, output, graph.nodes.size()),
            "an output is neither an input nor a live node");
  }
}

void validate(const Program& program) {
  validate_groups(program);
  validate_waves_and_runs(program);
  validate_slots(program);
}

}  // namespace dagmill
