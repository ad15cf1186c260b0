#include "host/compile/print.hpp"

#include "host/graph/message.hpp"

#include <array>
#include <charconv>

#include "dagmill/function.hpp"

namespace dagmill {
namespace {

const char* name_of(Op op) {
  static constexpr std::array kNames = {
#define DAGMILL_NAME(name) #name,
      "sum", DAGMILL_OPS_BESIDE_SUM(DAGMILL_NAME) DAGMILL_BACKWARD_OPS(DAGMILL_NAME) "slope"
#undef DAGMILL_NAME
  };
  return kNames[static_cast<std::size_t>(op)];
}

std::string spell(double number) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr};
}

std::string numbered(std::string prefix, std::size_t index) {
  return prefix += std::to_string(index);
}

std::string spell(Ref ref, std::span<const double> constants) {
  if (ref.kind() == Ref::Kind::constant) return spell(constants[ref.index()]);
  if (ref.kind() == Ref::Kind::parameter) return numbered("p", ref.index());
  return numbered(ref.kind() == Ref::Kind::input ? "x" : "v", ref.index());
}

// `term(i)` spells source i with its weight.
template <typename Term>
std::string spell_node(Op op, std::size_t fan_in, Term term, Ref bias, const Epilogue& epilogue,
                       std::span<const double> constants) {
  std::string text = std::string(" = ") + name_of(op) + '(';
  for (std::size_t i = 0; i < fan_in; ++i) (text += i > 0 ? ", " : "") += term(i);
  text += ')';
  const auto add = [&](const char* label, Ref ref, Ref neutral) {
    if (ref != neutral) (text += label) += spell(ref, constants);
  };
  add(" + ", bias, Ref::zero());
  add(", scale ", epilogue.scale, Ref::one());
  add(", shift ", epilogue.shift, Ref::zero());
  add(", gain ", epilogue.gain, Ref::one());
  if (epilogue.clamps()) {
    text += ", clamp [" + spell(epilogue.low) + ", " + spell(epilogue.high) + ']';
  }
  if (epilogue.activation != Activation::identity) (text += ", ") += to_string(epilogue.activation);
  return text + '\n';
}

std::string spell_node(const Program& program, const Group& group, std::uint32_t node) {
  const Kind& kind = program.kinds[group.kind];
  const auto term = [&](std::size_t edge) {
    std::string source = numbered("s", program.sources_of(group)[edge]);
    if (!takes_weights(kind.op)) return source;
    const Ref weight = program.weight_ref(group, node, static_cast<std::uint32_t>(edge));
    return (kind.in_theta != 0 ? numbered("theta[", weight.index()) + ']'
                               : spell(weight, program.constants)) +
           ' ' + source;
  };
  return numbered("s", program.targets[group.first_node + node]) +
         spell_node(kind.op, group.fan_in, term,
                    program.field_ref(NodeField::bias, group.first_node + node),
                    program.epilogue(group, node), program.constants);
}

}  // namespace

std::string to_string(const ScalarGraph& graph) {
  std::string text = numbered("inputs ", graph.input_count) + '\n';
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const ScalarNode& node = graph.nodes[index];
    if (node.dead) continue;
    const auto term = [&](std::size_t edge) {
      std::string source = spell(graph.refs(node.sources)[edge], graph.constants);
      if (node.weights.size == 0) return source;
      return spell(graph.refs(node.weights)[edge], graph.constants) + ' ' + source;
    };
    text += numbered("v", index) +
            spell_node(node.op, node.sources.size, term, node.bias, node.epilogue, graph.constants);
  }
  text += "outputs";
  for (const Ref output : graph.outputs) (text += ' ') += spell(output, graph.constants);
  return text + '\n';
}

std::string to_string(const Program& program) {
  std::string text =
      numbered("inputs ", program.input_count) + numbered(", slots ", program.slot_count) + '\n';
  for (std::uint32_t wave = 0; wave < program.wave_count(); ++wave) {
    text += numbered("wave ", wave + 1) + '\n';
    for (const Group& group : program.groups_of(wave)) {
      const std::uint32_t width = program.kinds[group.kind].width;
      if (width > 1) text += "  group\n";
      for (std::uint32_t node = 0; node < width; ++node) {
        (text += width > 1 ? "    " : "  ") += spell_node(program, group, node);
      }
    }
  }
  text += "outputs";
  for (const std::uint32_t slot : program.outputs) text += numbered(" s", slot);
  return text + '\n';
}

std::string print_plan(const Executable& executable) {
  if (executable.staged) return to_string(executable.staged->plan);
  const Program& program = executable.program;
  return concat("unrolled: ", program.input_count, " inputs, ", program.edge_count, " edges, ",
                program.outputs.size(), " outputs\n");
}

std::string print_programs(const Executable& executable) {
  if (!executable.staged) return to_string(executable.program);
  std::string text;
  for (std::size_t index = 0; const Body& body : executable.staged->bodies) {
    text += concat("stage ", index++, "\n", to_string(body.graph));
  }
  return text;
}

}  // namespace dagmill
