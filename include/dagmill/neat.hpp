#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "dagmill/model.hpp"

namespace dagmill {

/// The releases of neat-python differ in what becomes of a node that no input reaches. A node that
/// is skipped skips all that read it, and as an output it is 0.
enum class NeatRelease : std::uint8_t {
  v0_92,  ///< It is skipped.
  v1_0,   ///< Its links are dropped; but if it is an output, it is skipped.
  v1_1,   ///< It is computed like any other. Later releases do the same.
};

/// A feed-forward network of neat-python. Nodes and links come in any order.
struct NeatGenome {
  /// Computes `activation(bias + response * aggregation(weight * value, ...))`.
  struct Node {
    std::int64_t key = 0;
    std::string activation = "sigmoid";  ///< The name of one of neat-python's built-in functions.
    std::string aggregation = "sum";
    double bias = 0;
    double response = 1;
  };

  /// An enabled connection. The order of the links into a node breaks ties in `maxabs`.
  struct Link {
    std::int64_t from = 0;
    std::int64_t to = 0;
    double weight = 0;
  };

  std::vector<std::int64_t> input_keys;
  std::vector<std::int64_t> output_keys;  ///< An output that is not among `nodes` reads 0.
  std::vector<Node> nodes;                ///< Without the inputs.
  std::vector<Link> links;
  Metadata metadata;
  NeatRelease release = NeatRelease::v1_1;
};

/// A float64 model with neat-python's formulas. Its parameters are `weight`, in the order of
/// `links`, then `bias` and `response`, in the order of `nodes`.
/// Throws InputError, naming the node, for an unknown function or key, or for a cycle.
Model from_neat(const NeatGenome& genome);

}  // namespace dagmill
