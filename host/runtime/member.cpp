#include "host/runtime/member.hpp"

#include <algorithm>

#include "host/graph/classes.hpp"
#include "host/runtime/cpu/uniforms.hpp"
#include "host/runtime/thread_pool.hpp"

namespace dagmill {
namespace {

constexpr Services kServices = {uniform_values, [](std::size_t count, int threads,
                                                   const std::function<void(std::size_t)>& task) {
                                  parallel_for(count, threads, task);
                                }};

void summarize_stages(const Staged& staged, const CpuTape& tape, std::size_t weight_bytes,
                      Summary& summary) {
  for (std::size_t stage = 0; stage < staged.bodies.size(); ++stage) {
    const ScalarGraph& graph = staged.bodies[stage].graph;
    const std::uint64_t positions = staged.plan.stages[stage].positions;
    const Groups groups = group(graph, kMaxWidth);
    summary.nodes_kept += groups.nodes.size() * positions;
    for (std::uint32_t index = 0; index < groups.size(); ++index) {
      if (groups[index].size() == 1) continue;
      summary.edges_grouped +=
          groups[index].size() * groups.sources(graph, index).size() * positions;
    }
  }
  summary.edges_kept += staged.edge_count();
  summary.stages = std::max<std::uint64_t>(summary.stages, staged.bodies.size());
  summary.live_values =
      std::max<std::uint64_t>(summary.live_values, staged.plan.frame_size / staged.plan.slice_rows);
  summary.program_bytes += tape.stage_bytes(weight_bytes);
}

}  // namespace

Member compile(const Model& model, const Options& options, const Request& request) {
  auto [executable, weights] = run_pipeline(model, request, options, kServices);
  CpuTape cpu_tape;
  if ((!weights.empty() || executable.staged) && options.device.kind != Device::Kind::cuda) {
    cpu_tape = make_cpu_tape(executable, options);
  }
  auto loaded = std::make_shared<const LoadedExecutable>(
      LoadedExecutable{std::move(executable), std::move(cpu_tape)});
  return {model, std::move(loaded), std::move(weights)};
}

Member compile_for_any_checkpoint(const Architecture& architecture, std::size_t width,
                                  const Options& options) {
  return compile(
      Model(architecture), options,
      {.mode = Mode::any_checkpoint, .is_short = width < architecture.parameter_count()});
}

Member compile_gradient(const Model& model, const Objective& objective,
                        const std::vector<bool>& frozen, const Options& options) {
  const Request request{.mode = Mode::gradient, .objective = objective, .frozen = frozen};
  if (objective.loss != Loss::cross_entropy) return compile(model, options, request);
  return compile(Model(with_logits_as_outputs(model.architecture()), model.checkpoint()), options,
                 request);
}

std::optional<Member> rebind(std::shared_ptr<const LoadedExecutable> loaded, const Model& model,
                             const Options& options) {
  std::optional<Weights> weights = bind_weights(loaded->executable, model, options, kServices);
  if (!weights) return std::nullopt;
  return Member{model, std::move(loaded), std::move(*weights)};
}

void Member::summarize(Summary& summary, Precision precision) const {
  const std::size_t weight_bytes = precision == Precision::float64 ? sizeof(double) : sizeof(float);
  if (const std::optional<Staged>& staged = executable().staged) {
    return summarize_stages(*staged, loaded->cpu_tape, weight_bytes, summary);
  }
  summary.stages = std::max<std::uint64_t>(summary.stages, 1);
  summary.nodes_kept += program().node_count;
  summary.edges_kept += program().edge_count;
  summary.edges_grouped += program().grouped_edge_count;
  summary.waves = std::max<std::uint64_t>(summary.waves, program().wave_count());
  summary.live_values = std::max<std::uint64_t>(summary.live_values, program().slot_count);
  const auto bytes = [&](const Program& program) {
    return program.bytes() + (weights.empty() ? 0 : program.weight_refs.size() * weight_bytes);
  };
  const std::optional<Program>& blocked = loaded->cpu_tape.blocked;
  summary.program_bytes += bytes(program()) + (blocked ? bytes(*blocked) : 0);
}

}  // namespace dagmill
