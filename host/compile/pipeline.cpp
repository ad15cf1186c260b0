#include "host/compile/pipeline.hpp"

#include "host/compile/backward.hpp"
#include "host/compile/emit.hpp"
#include "host/compile/freeze.hpp"
#include "host/compile/kinds.hpp"
#include "host/compile/lower.hpp"
#include "host/compile/simplify.hpp"
#include "host/compile/slots.hpp"

namespace dagmill {
namespace {

Known known_of(const Model& model, const Request& request, const Tuning& tuning) {
  if (request.mode == Mode::any_checkpoint) return {.is_short = request.is_short};
  if (request.mode == Mode::one_checkpoint && !tuning.specialize) return {};
  return {.theta = model.theta()};
}

std::optional<UniformProgram> compile_uniforms(ScalarGraph graph) {
  if (graph.nodes.empty()) return std::nullopt;
  std::vector<std::uint32_t> parameters = drop_unused_inputs(graph);
  return UniformProgram{schedule(std::move(graph)), std::move(parameters)};
}

}  // namespace

Compilation run_pipeline(const Model& model, const Request& request, const Options& options,
                         RunUniforms run_uniforms) {
  const Architecture& architecture = model.architecture();
  const Tuning& tuning = options.tuning;
  const Mode mode = request.mode;
  Executable executable;

  LoweredModel lowered = lower(architecture, options.precision.value_or(Precision::float32),
                               known_of(model, request, tuning));
  executable.uniforms =
      compile_uniforms(mode == Mode::gradient ? lowered.uniforms : std::move(lowered.uniforms));
  std::span<const double> theta;
  std::vector<double> uniforms;
  if (mode != Mode::any_checkpoint) {
    theta = model.theta();
    uniforms = run_uniforms(executable.uniforms, theta, options);
  }
  std::vector<bool> trainable;
  if (mode == Mode::gradient) {
    trainable = trainable_elements(architecture, request.frozen);
    freeze(lowered, architecture, {.theta = theta, .uniforms = uniforms}, trainable);
  }
  executable.assumptions = std::move(lowered.assumptions);

  ScalarGraph graph = simplify(std::move(lowered.rows));
  if (tuning.specialize) {
    const UniformValues<> values{graph.constants, theta, uniforms};
    graph = specialize(std::move(graph), values,
                       mode == Mode::one_checkpoint ? Reliance::values : Reliance::constants,
                       executable.assumptions);
  }
  Backward backward;
  if (mode == Mode::gradient) {
    backward = append_backward(graph, request.objective, theta.size() + uniforms.size());
  }
  executable.program =
      schedule(std::move(graph),
               {.group_width = tuning.group_width,
                .in_place_parameters = mode == Mode::any_checkpoint ? lowered.parameter_count : 0});

  Weights weights;
  if (mode == Mode::one_checkpoint) {
    weights = bind_weights(executable, theta, std::move(uniforms), options);
  } else if (mode == Mode::gradient) {
    executable.gradient = lay_out_gradient(
        executable.program, backward, std::move(lowered.uniforms), theta, std::move(trainable));
  }
  return {std::move(executable), std::move(weights)};
}

Program schedule(ScalarGraph graph, const ScheduleOptions& options) {
  const Groups groups = group(graph, options.group_width);
  const Waves waves = levelize(graph, groups, options.goal);
  const Kinds kinds = find_kinds(graph, groups, options.in_place_parameters);
  const std::vector<std::uint32_t> order = running_order(graph, groups, waves, kinds);
  const Slots slots = allocate_slots(graph, groups, waves, order);
  return emit(std::move(graph), {groups, waves, kinds, order, slots});
}

Weights bind_weights(const Executable& executable, std::span<const double> theta,
                     std::vector<double> uniforms, const Options& options) {
  Weights weights{.uniforms = std::move(uniforms)};
  if (options.precision == Precision::float64) weights.packed = std::vector<double>();
  std::visit(
      [&](auto& packed) {
        packed.resize(executable.program.weight_refs.size());
        executable.program.bind(theta, std::span<const double>(weights.uniforms), packed.data());
      },
      weights.packed);
  return weights;
}

}  // namespace dagmill
