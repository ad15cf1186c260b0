#include "host/runtime/member.hpp"

#include <algorithm>

#include "host/graph/classes.hpp"
#include "host/runtime/cpu/uniforms.hpp"

namespace dagmill {

Member compile(const Model& model, const Options& options, const Request& request) {
  auto [executable, weights] = run_pipeline(model, request, options, uniform_values);
  CpuTape cpu_tape;
  if (!weights.empty() && options.device.kind != Device::Kind::cuda) {
    cpu_tape = make_cpu_tape(executable.program);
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
  const Executable& executable = loaded->executable;
  std::vector<double> uniforms = uniform_values(executable.uniforms, model.theta(), options);
  if (!executable.assumptions.hold_for({executable.program.constants, model.theta(), uniforms})) {
    return std::nullopt;
  }
  Weights weights = bind_weights(executable, model.theta(), std::move(uniforms), options);
  return Member{model, std::move(loaded), std::move(weights)};
}

void Member::summarize(Summary& summary) const {
  summary.nodes_kept += program().node_count;
  summary.edges_kept += program().edge_count;
  summary.edges_grouped += program().grouped_edge_count;
  summary.waves = std::max<std::uint64_t>(summary.waves, program().wave_count());
  summary.live_values = std::max<std::uint64_t>(summary.live_values, program().slot_count);
  const std::size_t weight_bytes =
      std::visit([](const auto& packed) { return sizeof(packed[0]); }, weights.packed);
  const auto bytes = [&](const Program& program) {
    return program.bytes() + (weights.empty() ? 0 : program.weight_refs.size() * weight_bytes);
  };
  const std::optional<Program>& blocked = loaded->cpu_tape.blocked;
  summary.program_bytes += bytes(program()) + (blocked ? bytes(*blocked) : 0);
}

}  // namespace dagmill
