#include <cmath>

#include "dagmill/training.hpp"
#include "host/compile/lower.hpp"
#include "host/generate/draft.hpp"

namespace dagmill {
namespace {

// How a parameter is drawn: from [-bound, bound), or as 1 if it scales a single value, as the gain
// of a layer norm does.
constexpr float kUnseen = 0;
constexpr float kOne = -1;

// He's variance for weights, which keeps the size of the signal from layer to layer.
std::vector<float> find_bounds(const LoweredModel& model) {
  std::vector<float> bounds(model.parameter_count + model.uniforms.nodes.size(), kUnseen);
  const auto offer = [&](Ref ref, float bound) {
    if (ref.kind() == Ref::Kind::parameter && bounds[ref.index()] == kUnseen) {
      bounds[ref.index()] = bound;
    }
  };
  for (const ScalarNode& node : model.rows.nodes) {
    std::uint32_t edges = node.sources.size;
    for (const Ref weight : model.rows.refs(node.weights)) edges -= weight == Ref::zero() ? 1 : 0;
    const auto fan_in = static_cast<float>(std::max(1U, edges));
    const bool is_gain = node.sources.size == 1 && node.epilogue == Epilogue{} &&
                         model.rows.refs(node.sources)[0].kind() == Ref::Kind::value;
    const float bound = is_gain ? kOne : std::sqrt((node.epilogue.clamps() ? 6.0F : 3.0F) / fan_in);
    for (const Ref weight : model.rows.refs(node.weights)) offer(weight, bound);
    offer(node.bias, is_gain ? 0.01F : 1 / std::sqrt(fan_in));
  }
  for (std::size_t index = model.uniforms.nodes.size(); index-- > 0;) {
    for (const Ref source : model.uniforms.refs(model.uniforms.nodes[index].sources)) {
      offer(model.as_parameter(source), bounds[model.parameter_count + index]);
    }
  }
  return bounds;
}

// A fixed parameter that only serves to compute a weight is a mask or a variance, so it starts
// as 1.
std::vector<bool> find_factors(const LoweredModel& model) {
  std::vector<bool> is_factor(model.parameter_count);
  for (const ScalarNode& node : model.uniforms.nodes) {
    for (const Ref source : model.uniforms.refs(node.sources)) {
      if (source.kind() == Ref::Kind::input) is_factor[source.index()] = true;
    }
  }
  return is_factor;
}

}  // namespace

Checkpoint initial_checkpoint(const Architecture& architecture, std::uint64_t seed) {
  std::vector<double> theta;  // NaN until it is drawn.
  for (const Parameter& parameter : architecture.parameters()) {
    theta.insert(theta.end(), parameter.defaults.begin(), parameter.defaults.end());
    if (parameter.defaults.empty()) theta.insert(theta.end(), element_count(parameter.shape), NAN);
  }
  const LoweredModel model = lower(unroll(architecture), Precision::float64, {theta});
  const std::vector<float> bounds = find_bounds(model);
  const std::vector<bool> is_factor = find_factors(model);
  Random random(seed);
  std::size_t index = 0;
  for (const Parameter& parameter : architecture.parameters()) {
    index += parameter.defaults.size();
    for (std::size_t left = element_count(parameter.shape) - parameter.defaults.size(); left > 0;
         --left, ++index) {
      const float bound = bounds[index];
      // Never 0, which a model that keeps zeros would keep for good.
      const float draw = random.symmetric() + 0x1p-24F;
      const bool is_one = bound == kOne || (!parameter.trainable && is_factor[index]);
      theta[index] = is_one ? 1 : draw * (bound == kUnseen ? 1 : bound);
    }
  }
  return Checkpoint(std::move(theta)).fitted_to(architecture);
}

}  // namespace dagmill
