#include "host/compile/pipeline.hpp"

#include <atomic>

#include "dagmill/reference.hpp"
#include "host/compile/backward.hpp"
#include "host/compile/emit.hpp"
#include "host/compile/freeze.hpp"
#include "host/compile/kinds.hpp"
#include "host/compile/lower.hpp"
#include "host/compile/simplify.hpp"
#include "host/compile/slots.hpp"
#include "host/graph/message.hpp"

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

Weights pack_weights(const Executable& executable, std::span<const double> theta,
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

Architecture unroll_for(Mode mode, const Architecture& architecture) {
  try {
    return unroll(architecture);
  } catch (const InputError& error) {
    if (mode != Mode::gradient) throw;
    refuse("gradients need a node for every position of every layer, but ", error.what(),
           ". Train the network in its own tool, and load the weights as a checkpoint");
  }
}

Compilation compile_unrolled(const Model& model, const Request& request, const Options& options,
                             const Services& services) {
  const Architecture architecture = unroll_for(request.mode, model.architecture());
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
    uniforms = services.run_uniforms(executable.uniforms, theta, options);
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
    weights = pack_weights(executable, theta, std::move(uniforms), options);
  } else if (mode == Mode::gradient) {
    executable.gradient = lay_out_gradient(
        executable.program, backward, std::move(lowered.uniforms), theta, std::move(trainable));
  }
  return {std::move(executable), std::move(weights)};
}

// They are arrays that are computed once for each checkpoint, for which plain loops do.
template <typename T>
std::vector<double> derive(const Model& model) {
  Matrix<T> values(1, model.output_count());
  evaluate_reference(model, MatrixView<const T>{nullptr, 1, 0}, values.view());
  return {values.values().begin(), values.values().end()};
}

// With room for what each stage adds.
StageWeights start_weights(const Plan& plan, const Model& model, const Options& options) {
  StageWeights weights;
  weights.uniforms.resize(plan.stages.size());
  weights.nonzeros.resize(plan.stages.size());
  if (plan.derived) {
    const Model arrays(*plan.derived, model.checkpoint());
    weights.derived =
        options.precision == Precision::float64 ? derive<double>(arrays) : derive<float>(arrays);
  }
  return weights;
}

// Returns the stage's θ.
std::vector<double> weigh_stage(const Staged& staged, std::size_t stage, const Model& model,
                                const Options& options, const Services& services,
                                StageWeights& weights) {
  std::vector<double> theta =
      PlanValues{model.theta(), weights.derived}.of(staged.plan.stages[stage]);
  weights.uniforms[stage] = services.run_uniforms(staged.bodies[stage].uniforms, theta, options);
  weights.nonzeros[stage] = theta.size() - std::ranges::count(theta, 0.0);
  return theta;
}

Compilation compile_stages(Plan plan, const Model& model, Mode mode, const Options& options,
                           const Services& services) {
  Staged staged{std::move(plan)};
  staged.bodies.resize(staged.plan.stages.size());
  Weights weights;
  if (mode == Mode::one_checkpoint) weights.stages = start_weights(staged.plan, model, options);

  services.for_each(staged.bodies.size(), options.threads, [&](std::size_t index) {
    const Stage& stage = staged.plan.stages[index];
    Body& body = staged.bodies[index];
    LoweredModel lowered =
        lower(unroll(stage.body), options.precision.value_or(Precision::float32));
    body.uniforms = compile_uniforms(std::move(lowered.uniforms));
    body.graph = simplify(std::move(lowered.rows));
    if (stage.weight_stride) body.in_place_parameters = lowered.parameter_count;
    if (weights.stages) {
      const std::vector<double> theta =
          weigh_stage(staged, index, model, options, services, *weights.stages);
      if (options.tuning.specialize && !stage.weight_stride) {
        const UniformValues<> values{body.graph.constants, theta, weights.stages->uniforms[index]};
        body.graph = specialize(std::move(body.graph), values, Reliance::values, body.assumptions);
      }
    }
    for (const ScalarNode& node : body.graph.nodes) {
      if (!node.dead) body.edge_count += node.sources.size / (node.op == Op::dot ? 2 : 1);
    }
  });
  return {{.program = schedule({}), .staged = std::move(staged)}, std::move(weights)};
}

std::optional<Weights> bind_stages(const Staged& staged, const Model& model, const Options& options,
                                   const Services& services) {
  StageWeights weights = start_weights(staged.plan, model, options);
  std::atomic<bool> is_served{true};
  services.for_each(staged.bodies.size(), options.threads, [&](std::size_t index) {
    if (!is_served) return;
    const Body& body = staged.bodies[index];
    const std::vector<double> theta = weigh_stage(staged, index, model, options, services, weights);
    if (!body.assumptions.hold_for({body.graph.constants, theta, weights.uniforms[index]})) {
      is_served = false;
    }
  });
  if (!is_served) return std::nullopt;
  return Weights{.stages = std::move(weights)};
}

}  // namespace

Compilation run_pipeline(const Model& model, const Request& request, const Options& options,
                         const Services& services) {
  const Staging staging =
      request.mode == Mode::gradient ? Staging::unrolled : options.tuning.staging;
  if (std::optional<Plan> plan = partition(model.architecture(), staging)) {
    return compile_stages(std::move(*plan), model, request.mode, options, services);
  }
  return compile_unrolled(model, request, options, services);
}

Program schedule(ScalarGraph graph, const ScheduleOptions& options) {
  const Groups groups = group(graph, options.group_width, options.needs_grids);
  const Waves waves = levelize(graph, groups, options.goal);
  const Kinds kinds = find_kinds(graph, groups, options.in_place_parameters);
  const std::vector<std::uint32_t> order = running_order(graph, groups, waves, kinds);
  const Slots slots = allocate_slots(graph, groups, waves, order);
  return emit(std::move(graph), {groups, waves, kinds, order, slots});
}

std::optional<Weights> bind_weights(const Executable& executable, const Model& model,
                                    const Options& options, const Services& services) {
  if (executable.staged) return bind_stages(*executable.staged, model, options, services);
  std::vector<double> uniforms = services.run_uniforms(executable.uniforms, model.theta(), options);
  if (!executable.assumptions.hold_for({executable.program.constants, model.theta(), uniforms})) {
    return std::nullopt;
  }
  return pack_weights(executable, model.theta(), std::move(uniforms), options);
}

}  // namespace dagmill
