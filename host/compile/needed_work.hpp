#pragma once

#include <span>

#include "host/compile/program.hpp"

namespace dagmill {

/// About what a row would cost, in gathered edges, if the program were specialized for these bound
/// weights: without their zeros, and without the nodes that only zeros read. T is float or double.
template <typename T>
double needed_work(const Program& program, std::span<const T> weights);

}  // namespace dagmill
