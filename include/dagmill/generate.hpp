#pragma once

// Seeded networks and rows, for tests and benchmarks. A seed gives the same bits on every platform.
// Sizes that make no network, or one past a limit, throw InputError.

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "dagmill/matrix.hpp"
#include "dagmill/model.hpp"

namespace dagmill {

/// Uniform in [-1, 1). `T` is float or double, and both get the same numbers.
template <typename T>
Matrix<T> random_rows(std::size_t rows, std::size_t columns, std::uint64_t seed = 0);

struct RandomDagOptions {
  std::size_t inputs = 8;
  std::size_t nodes = 200;  ///< At least as many. From 200 on, every feature appears.
  std::size_t outputs = 16;
  std::size_t fan_in = 6;  ///< The mean, for nodes outside layers.
  bool smooth = false;     ///< Leaves out every function with a kink or a jump.
  std::uint64_t seed = 0;
};

/// A network that uses every feature of the model. It is well conditioned for inputs in [-1, 1],
/// also under another checkpoint of about the same size.
Model random_dag(const RandomDagOptions& options = {});

// The networks below have He-scaled weights and ReLU nodes, and each node reaches an output.

struct RadixOptions {
  std::size_t width = 1024;  ///< A power of two, from 32.
  std::size_t layers = 24;
  /// Takes the Sparse DNN Graph Challenge's weight (1/16), its bias for the width and its cap (32).
  bool official = false;
  std::uint64_t seed = 0;
};

/// RadiX-Net wiring: each layer is `width / 16` dense blocks of 16 nodes that share 32 sources.
Model radix_net(const RadixOptions& options = {});

struct ScatteredOptions {
  std::size_t width = 1024;
  std::size_t layers = 24;
  std::size_t fan_in = 32;
  std::uint64_t seed = 0;
};

/// Layers in which each node has its own random sources.
Model scattered_net(const ScatteredOptions& options = {});

struct MlpOptions {
  std::vector<std::size_t> widths = {784, 1024, 1024, 10};  ///< The inputs, then each layer.
  /// The share of weights that are not zero. Each row and column of a layer keeps at least one.
  double density = 1;
  std::uint64_t seed = 0;
};

/// An MLP as an exporter writes it: θ holds `<layer>.weight` [out, in], zeros included, and
/// `<layer>.bias`. The last layer has no activation.
Model pruned_mlp(const MlpOptions& options = {});

struct IrregularOptions {
  std::size_t inputs = 64;
  std::size_t nodes = 2000;
  std::size_t edges = 20000;  ///< At least `inputs + 2 * nodes`.
  std::size_t outputs = 16;   ///< The last nodes, which have no activation.
  std::size_t window = 1000;  ///< A node's sources are among this many values before it.
  std::uint64_t seed = 0;
};

/// A graph without layers.
Model irregular_net(const IrregularOptions& options = {});

/// `radix`, `wide`, `scattered`, `pruned90`, `pruned98`, `irregular`, `tiny` and `dense`.
std::span<const std::string_view> workload_names();
/// One of the benchmarks' networks. Throws InputError, listing the names, for any other name.
Model generate(std::string_view name, std::uint64_t seed = 0);

}  // namespace dagmill
