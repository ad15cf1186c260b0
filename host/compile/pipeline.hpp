#pragma once

#include <span>
#include <vector>

#include "dagmill/model.hpp"
#include "dagmill/options.hpp"
#include "host/compile/executable.hpp"
#include "host/compile/levelize.hpp"
#include "host/compile/seeds.hpp"

namespace dagmill {

/// What an Executable is for.
enum class Mode : std::uint8_t {
  one_checkpoint,  ///< The model's θ, and any other with the same zeros and equal weights.
  any_checkpoint,  ///< A θ that comes with each call, and is read in place where it can be.
  gradient,        ///< Forward and backward, for any values of what is trained.
};

struct Request {
  Mode mode = Mode::one_checkpoint;
  bool is_short = false;       ///< For any checkpoint: whether θ has its short length.
  Objective objective{};       ///< For gradients.
  std::vector<bool> frozen{};  ///< For gradients: an entry for each parameter tensor, or none.
};

/// Computes the uniforms of one θ. That takes kernels, so the runtime supplies it.
using RunUniforms = std::vector<double> (*)(const std::optional<UniformProgram>& uniforms,
                                            std::span<const double> theta, const Options& options);

struct Compilation {
  Executable executable;
  Weights weights;  ///< Only for one checkpoint.
};

/// The compiler. `options` has its precision filled in.
Compilation run_pipeline(const Model& model, const Request& request, const Options& options,
                         RunUniforms run_uniforms);

struct ScheduleOptions {
  int group_width = kMaxWidth;
  /// Groups whose weights are evenly spaced within this many parameters read them from θ itself.
  /// That is for many checkpoints, where packing each one can cost more than evaluating it.
  std::uint32_t in_place_parameters = 0;
  ScheduleGoal goal{};
};

/// The passes from a graph to a Program. Throws InputError if it is too large for the kernels.
Program schedule(ScalarGraph graph, const ScheduleOptions& options = {});

/// The weights of one θ, whose uniforms have been computed.
Weights bind_weights(const Executable& executable, std::span<const double> theta,
                     std::vector<double> uniforms, const Options& options);

}  // namespace dagmill
