#include "host/runtime/cpu/uniforms.hpp"

#include "host/runtime/cpu/tiles.hpp"
#include "host/runtime/machine.hpp"

namespace dagmill {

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

std::vector<double> uniform_values(const std::optional<UniformProgram>& uniforms,
                                   std::span<const double> theta, const Options& options) {
  if (options.precision == Precision::float64) {
    return compute_uniforms<double>(uniforms, theta, options.tuning);
  }
  const std::vector<float> values = compute_uniforms<float>(uniforms, theta, options.tuning);
  return {values.begin(), values.end()};
}

}  // namespace dagmill
