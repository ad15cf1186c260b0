#pragma once

#include <optional>
#include <span>
#include <vector>

#include "host/compile/executable.hpp"

namespace dagmill {

/// Runs the graph of uniforms on the calling thread. It uses that thread's scratch.
template <typename T, typename Theta>
std::vector<T> compute_uniforms(const std::optional<UniformProgram>& uniforms,
                                std::span<const Theta> theta, const Tuning& tuning);

/// Computed in the precision of `options`, as the kernels would, and then widened.
std::vector<double> uniform_values(const std::optional<UniformProgram>& uniforms,
                                   std::span<const double> theta, const Options& options);

}  // namespace dagmill
