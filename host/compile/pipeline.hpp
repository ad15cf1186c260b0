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

/// What takes kernels or threads, and so is supplied by the runtime.
struct Services {
  /// Computes the uniforms of one θ.
  std::vector<double> (*run_uniforms)(const std::optional<UniformProgram>& uniforms,
                                      std::span<const double> theta, const Options& options);
  /// Runs `task(0)` to `task(count - 1)`, in any order or at once.
  void (*for_each)(std::size_t count, int threads, const std::function<void(std::size_t)>& task);
};

struct Compilation {
  Executable executable;
  Weights weights;  ///< Only for one checkpoint.
};

/// The compiler. `options` has its precision filled in.
Compilation run_pipeline(const Model& model, const Request& request, const Options& options,
                         const Services& services);

struct ScheduleOptions {
  int group_width = kMaxWidth;
  /// Groups whose weights are evenly spaced within this many parameters read them from θ itself.
  /// That is for many checkpoints, where packing each one can cost more than evaluating it.
  std::uint32_t in_place_parameters = 0;
  ScheduleGoal goal{};
  bool needs_grids = false;  ///< Whether that is the only way, as for a stage that runs by row.
};

/// The passes from a graph to a Program. Throws InputError if it is too large for the kernels.
Program schedule(ScalarGraph graph, const ScheduleOptions& options = {});

/// The weights of a model's θ, unless it breaks what the executable assumes.
std::optional<Weights> bind_weights(const Executable& executable, const Model& model,
                                    const Options& options, const Services& services);

}  // namespace dagmill
