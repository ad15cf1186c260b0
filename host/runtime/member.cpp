#include "host/runtime/member.hpp"

#include <algorithm>

#include "host/compile/blocking.hpp"
#include "host/compile/emit.hpp"
#include "host/compile/lower.hpp"
#include "host/compile/simplify.hpp"
#include "host/runtime/cpu_tiles.hpp"
#include "host/runtime/machine.hpp"

namespace dagmill {
namespace {

template <typename T>
void bind_weights(Member& member, std::span<const double> uniforms) {
  auto& weights = member.weights.emplace<std::vector<T>>(member.program().weight_refs.size());
  member.program().bind(member.model.theta(), uniforms, weights.data());
  if (const std::optional<Program>& blocked = member.compiled->blocked) {
    auto& copy = member.blocked_weights.emplace<std::vector<T>>(blocked->weight_refs.size());
    blocked->bind(std::span<const T>(weights), std::span<const T>(), copy.data());
  }
}

Member make_member(const Model& model, std::shared_ptr<const Compiled> compiled,
                   std::span<const double> uniforms, const Options& options) {
  Member member{.model = model,
                .compiled = std::move(compiled),
                .uniforms = {uniforms.begin(), uniforms.end()}};
  (options.precision == Precision::float64 ? bind_weights<double> : bind_weights<float>)(member,
                                                                                         uniforms);
  return member;
}

// The compiler's pipeline. `uniforms` is null for a program that serves any checkpoint, and
// otherwise receives the model's uniforms, which specializing needs.
std::shared_ptr<const Compiled> run_passes(const Model& model, const Options& options,
                                           std::vector<double>* uniforms, bool is_short = false) {
  auto compiled = std::make_shared<Compiled>();
  Known known{.is_short = is_short};
  if (uniforms != nullptr && options.tuning.specialize) known.theta = model.theta();
  LoweredModel lowered =
      lower(model.architecture(), options.precision.value_or(Precision::float32), known);
  compiled->assumptions = std::move(lowered.assumptions);
  compiled->uniforms = compile_uniforms(std::move(lowered.uniforms));
  ScalarGraph graph = simplify(std::move(lowered.rows));

  EmitOptions layout{.group_width = options.tuning.group_width};
  UniformValues<> values{.constants = graph.constants};
  if (uniforms != nullptr) {
    *uniforms = uniform_values(compiled->uniforms, model.theta(), options);
    values.theta = model.theta();
    values.uniforms = *uniforms;
  } else {
    layout.in_place_parameters = lowered.parameter_count;
  }
  if (options.tuning.specialize) {
    graph = specialize(std::move(graph), values,
                       uniforms != nullptr ? Reliance::values : Reliance::constants,
                       compiled->assumptions);
  }
  compiled->program = emit(std::move(graph), layout);
  if (uniforms != nullptr && options.device.kind != Device::Kind::cuda) {
    // A fifth of the cache is left to the edges and the sums that stream through it.
    const std::size_t block_slots = l1_cache_bytes() * 4 / 5 / cpu::kWideTileBytes;
    compiled->blocked = block_for_cache(compiled->program, static_cast<std::uint32_t>(block_slots));
  }
  return compiled;
}

}  // namespace

template <typename T, typename Theta>
std::vector<T> compute_uniforms(const std::optional<UniformProgram>& uniforms,
                                std::span<const Theta> theta, const Tuning& tuning) {
  if (!uniforms) return {};
  const Program& program = uniforms->program;
  std::vector<T> inputs;
  inputs.reserve(program.input_count);
  for (const std::uint32_t parameter : uniforms->parameters) {
    inputs.push_back(static_cast<T>(theta[parameter]));
  }
  std::vector<T> outputs(program.outputs.size());
  const std::vector<T> weights = constant_weights<T>(program);
  T* values = reinterpret_cast<T*>(thread_scratch(program.slot_count * sizeof(T)));
  cpu_kernels<T>(tuning).single_row({program.view(), weights.data(), nullptr},
                                    {inputs.data(), 1, inputs.size()},
                                    {outputs.data(), 1, outputs.size()}, values);
  return outputs;
}

template std::vector<float> compute_uniforms(const std::optional<UniformProgram>&,
                                             std::span<const float>, const Tuning&);
template std::vector<double> compute_uniforms(const std::optional<UniformProgram>&,
                                              std::span<const double>, const Tuning&);

std::optional<UniformProgram> compile_uniforms(ScalarGraph graph) {
  if (graph.nodes.empty()) return std::nullopt;
  std::vector<std::uint32_t> parameters = drop_unused_inputs(graph);
  return UniformProgram{emit(std::move(graph)), std::move(parameters)};
}

std::vector<double> uniform_values(const std::optional<UniformProgram>& uniforms,
                                   std::span<const double> theta, const Options& options) {
  if (options.precision == Precision::float64) {
    return compute_uniforms<double>(uniforms, theta, options.tuning);
  }
  const std::vector<float> values = compute_uniforms<float>(uniforms, theta, options.tuning);
  return {values.begin(), values.end()};
}

Member compile(const Model& model, const Options& options) {
  std::vector<double> uniforms;
  std::shared_ptr<const Compiled> compiled = run_passes(model, options, &uniforms);
  return make_member(model, std::move(compiled), uniforms, options);
}

Member compile_for_any_checkpoint(const Architecture& architecture, std::size_t width,
                                  const Options& options) {
  const Model model(architecture);
  return {model, run_passes(model, options, nullptr, width < architecture.parameter_count()), {}};
}

std::optional<Member> rebind(std::shared_ptr<const Compiled> compiled, const Model& model,
                             const Options& options) {
  const std::vector<double> uniforms = uniform_values(compiled->uniforms, model.theta(), options);
  if (!compiled->assumptions.hold_for({compiled->program.constants, model.theta(), uniforms})) {
    return std::nullopt;
  }
  return make_member(model, std::move(compiled), uniforms, options);
}

void Member::summarize(Summary& summary) const {
  summary.nodes_kept += program().node_count;
  summary.edges_kept += program().edge_count;
  summary.edges_grouped += program().grouped_edge_count;
  summary.waves = std::max<std::uint64_t>(summary.waves, program().wave_count());
  summary.live_values = std::max<std::uint64_t>(summary.live_values, program().slot_count);
  const auto bytes = [](const auto& array) { return std::span(array).size_bytes(); };
  summary.program_bytes += program().bytes() + std::visit(bytes, weights);
  if (compiled->blocked) {
    summary.program_bytes += compiled->blocked->bytes() + std::visit(bytes, blocked_weights);
  }
}

}  // namespace dagmill
