#include "host/train/gradient_program.hpp"

#include <numeric>
#include <utility>

#include "host/compile/elementary.hpp"
#include "host/compile/emit.hpp"
#include "host/compile/freeze.hpp"
#include "host/compile/levelize.hpp"
#include "host/compile/patches.hpp"
#include "host/compile/simplify.hpp"
#include "host/graph/classes.hpp"
#include "host/runtime/member.hpp"

namespace dagmill {
namespace {

constexpr std::uint32_t kAbsent = ~std::uint32_t{0};

// Emits a graph with the patches' operands as further outputs, which keeps them in their slots.
void emit_rows(ScalarGraph graph, const Patches& patches, const Tuning& tuning,
               GradientProgram& result) {
  const std::size_t output_count = graph.outputs.size();
  std::vector<std::uint32_t> output_of(graph.input_count + graph.nodes.size(), kAbsent);
  result.patch_operands.reserve(patches.operands.size());
  for (const Ref operand : patches.operands) {
    std::uint32_t& output = output_of[value_index(graph, operand)];
    if (output == kAbsent) {
      output = static_cast<std::uint32_t>(graph.outputs.size());
      graph.outputs.push_back(operand);
    }
    result.patch_operands.push_back(output);
  }
  drop_dead_nodes(graph);
  result.rows = emit(std::move(graph), {.group_width = tuning.group_width});
  for (std::uint32_t& operand : result.patch_operands) operand = result.rows.outputs[operand];
  result.rows.outputs.resize(output_count);
  result.patch_starts = patches.starts;
  result.dense_patch_count = patches.dense_count;
  result.square_count = patches.square_count;
}

// Gives everything that the rows and the patches name a place in the state.
class StateLayout {
 public:
  // `loss` stands for the loss in the patches, and is past every real parameter.
  StateLayout(GradientProgram& program, std::span<const double> theta, Ref loss)
      : program_(program), theta_(theta), loss_(loss), place_(loss.index() + 1, kAbsent) {}

  void lay_out(ScalarGraph uniforms, const Patches& patches) {
    // In the order of their first use, so that binding reads the state nearly in sequence.
    std::vector<std::uint32_t> used;
    std::vector<bool> is_used(place_.size());
    for (const std::vector<Ref>* refs :
         {&std::as_const(program_.rows.weight_refs), &patches.parameters}) {
      for (const Ref ref : *refs) {
        if (ref.kind() != Ref::Kind::parameter || ref == loss_ || is_used[ref.index()]) continue;
        is_used[ref.index()] = true;
        used.push_back(ref.index());
      }
    }

    uniforms.outputs.clear();
    for (const std::uint32_t index : used) {
      if (index >= theta_.size()) uniforms.outputs.push_back(Ref::value(index - theta_.size()));
    }
    drop_dead_nodes(uniforms);
    uniforms = make_elementary(std::move(uniforms));
    const std::vector<std::uint32_t> read = drop_unused_inputs(uniforms);

    // What the uniforms read comes first, so that their backward pass writes one range.
    for (const std::uint32_t index : read) add_parameter(index);
    for (const std::uint32_t index : used) add_parameter(index);
    program_.first_gradient = static_cast<std::uint32_t>(program_.parameters.size());
    for (const std::uint32_t index : used) {
      if (index >= theta_.size()) place_[index] = program_.first_gradient++;
    }
    place_[loss_.index()] = program_.first_gradient;

    program_.constants = program_.rows.constants;
    for (const Ref ref : program_.rows.weight_refs) {
      program_.weights.push_back(ref.kind() == Ref::Kind::constant ? constant(ref.index())
                                                                   : place_[ref.index()]);
    }
    list_shares(patches);
    if (!uniforms.outputs.empty()) add_uniform_passes(std::move(uniforms), read);
  }

 private:
  [[nodiscard]] std::uint32_t constant(std::size_t index) const {
    return static_cast<std::uint32_t>(program_.loss_index() + 1 + index);
  }

  void add_parameter(std::uint32_t index) {
    if (index >= theta_.size() || !program_.trainable[index] || place_[index] != kAbsent) return;
    place_[index] = static_cast<std::uint32_t>(program_.parameters.size());
    program_.parameters.push_back(index);
  }

  // A counting sort of the sums by their gradient.
  void list_shares(const Patches& patches) {
    std::vector<std::uint32_t>& starts = program_.share_starts;
    starts.assign(program_.first_gradient + 2, 0);
    for (const Ref ref : patches.parameters) {
      if (ref) ++starts[place_[ref.index()]];
    }
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    program_.shares.resize(starts.back());
    for (auto sum = static_cast<std::uint32_t>(patches.parameters.size()); sum-- > 0;) {
      if (const Ref ref = patches.parameters[sum]) {
        program_.shares[--starts[place_[ref.index()]]] = sum;
      }
    }
  }

  void add_uniform_passes(ScalarGraph graph, std::span<const std::uint32_t> read) {
    std::vector<std::uint32_t> inputs;
    std::vector<Ref> trained;
    for (std::uint32_t input = 0; input < read.size(); ++input) {
      if (program_.trainable[read[input]]) {
        inputs.push_back(place_[read[input]]);
        trained.push_back(Ref::input(input));
      } else {
        inputs.push_back(constant(program_.constants.size()));
        program_.constants.push_back(theta_[read[input]]);
      }
    }
    const auto first_uniform = static_cast<std::uint32_t>(program_.parameters.size());
    program_.compute_uniforms = StatePass{emit(graph), inputs, first_uniform};

    // As outputs too, the parameters are seeded with the gradients that they have from the rows.
    for (std::uint32_t i = 0; i < graph.outputs.size(); ++i) {
      inputs.push_back(program_.first_gradient + first_uniform + i);
    }
    for (std::uint32_t i = 0; i < trained.size(); ++i) {
      inputs.push_back(program_.first_gradient + i);
    }
    graph.outputs.insert(graph.outputs.end(), trained.begin(), trained.end());
    const Seeds seeds = add_seeds(graph, {});
    graph.outputs = differentiate(graph, seeds.gradients, trained).input_gradients;
    drop_dead_nodes(graph);
    program_.reverse_uniforms =
        StatePass{emit(std::move(graph)), std::move(inputs), program_.first_gradient};
  }

  GradientProgram& program_;
  std::span<const double> theta_;
  Ref loss_;
  std::vector<std::uint32_t> place_;  // By parameter of the graph of rows.
};

}  // namespace

std::vector<double> GradientProgram::select(std::span<const double> theta) const {
  std::vector<double> values;
  values.reserve(parameters.size());
  for (const std::uint32_t index : parameters) values.push_back(theta[index]);
  return values;
}

GradientProgram compile_gradient(const Model& model, const Objective& objective,
                                 const std::vector<bool>& frozen, const Options& options) {
  const Architecture architecture = objective.loss == Loss::cross_entropy
                                        ? with_logits_as_outputs(model.architecture())
                                        : model.architecture();
  GradientProgram result{.trainable = trainable_elements(architecture, frozen)};
  LoweredModel lowered =
      lower(architecture, options.precision.value_or(Precision::float32), {model.theta()});
  const std::vector<double> uniforms =
      uniform_values(compile_uniforms(lowered.uniforms), model.theta(), options);
  freeze(lowered, architecture, {.theta = model.theta(), .uniforms = uniforms}, result.trainable);

  ScalarGraph graph = simplify(std::move(lowered.rows));
  if (options.tuning.specialize) {
    const UniformValues<> constants{.constants = graph.constants};
    Assumptions none;
    graph = specialize(std::move(graph), constants, Reliance::constants, none);
  }
  graph = make_elementary(std::move(graph));

  std::vector<Ref> wanted(objective.for_inputs ? graph.input_count : 0);
  for (std::uint32_t input = 0; input < wanted.size(); ++input) wanted[input] = Ref::input(input);
  const Seeds seeds = add_seeds(graph, objective);
  Derivative derivative = differentiate(graph, seeds.gradients, wanted);
  graph.outputs = derivative.input_gradients;

  // The loss is summed over the rows as if it were the delta of one more bias.
  const Ref loss =
      Ref::parameter(static_cast<std::uint32_t>(model.theta().size() + uniforms.size()));
  if (seeds.loss) derivative.taps.push_back({.delta = seeds.loss, .bias = loss});
  const Patches patches = make_patches(graph, derivative);
  emit_rows(std::move(graph), patches, options.tuning, result);
  StateLayout(result, model.theta(), loss).lay_out(std::move(lowered.uniforms), patches);
  return result;
}

}  // namespace dagmill
